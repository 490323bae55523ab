/* What the commands share. They see only the public header. */
#pragma once
#include <sideband.h>

enum { CLI_DONE = 0, CLI_FAILED = 1, CLI_USAGE = 2 };
enum { CLI_MOST_OWN = 48 };

/* A command line, parsed. */
typedef struct {
    int argc; /* the whole line, as typed */
    char **argv;
    const char **words; /* what is not an option, ending with NULL */
    int word_count;
    sb_options *options;             /* the library's options */
    sb_option own[CLI_MOST_OWN + 1]; /* the command's own, and for each its value: NULL if absent, "" for a switch */
    const char *own_values[CLI_MOST_OWN];
} cli_call;

typedef struct {
    const char *name, *arguments, *summary;
    const char *examples;
    int least_words, most_words;
    unsigned uses;                              /* which of the library's options it takes: SB_FOR_... */
    const sb_option *own;                       /* ends with a row that has no name; "output" is also -o */
    const sb_option *(*more_own)(size_t index); /* NULL, or further rows in turn */
    sb_status (*run)(const cli_call *call, sb_error *err);
} cli_command;

/* The value of one of the command's own options. */
const char *cli_value(const cli_call *call, const char *name);
/* The same as a number from `low` to `high`. *number stays as it is if the option is absent. */
sb_status cli_number(const cli_call *call, const char *name, double low, double high, double *number, sb_error *err);
/* A callback that draws a progress bar on a terminal and stops at Ctrl-C, and a context that has it. */
sb_progress cli_progress(void);
sb_status cli_context(const cli_call *call, sb_context **context, sb_error *err);
/* Wipes the progress bar, before printing. */
void cli_clear_progress(void);
/* Tells on stderr of a guessed shape, and of frames or values in the file that were left out. */
void cli_print_notes(const sb_scan *scan);
/* Tells on stderr of values in the file that the options replace, for commands that make no result to say so. */
void cli_print_overrides(const sb_scan *scan, const sb_options *options);
/* A `tell` for a queue, which prints a line for each scan. */
void cli_print_news(void *user, const sb_queue_item *item, const char *facts);
typedef sb_status cli_result_maker(const cli_call *call, sb_context *context, sb_result **result, sb_error *err);
/* Checks the folder of -o, makes the result, saves it there and prints its summary. */
sb_status cli_make_result(const cli_call *call, cli_result_maker *make, sb_error *err);
typedef sb_status cli_queue_work(const cli_call *call, sb_queue *queue, sb_context *context, sb_error *err);
/* Runs `work` with a context, and a queue that prints a line for each scan. */
sb_status cli_with_queue(const cli_call *call, sb_queue_plan plan, cli_queue_work *work, sb_error *err);
bool cli_interrupted(void);
