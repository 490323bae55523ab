/* Finds the command, parses its line, and turns its status into an exit code. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cli.h"

#define COMMAND(name) extern const cli_command cli_##name;
#include "commands.inc"
#undef COMMAND
#define COMMAND(name) &cli_##name,
static const cli_command *const COMMANDS[] = {
#include "commands.inc"
    NULL};

static int own_index(const sb_option *own, const char *name)
{
    for (int i = 0; own[i].name; i++)
        if (strcmp(own[i].name, name) == 0)
            return i;
    return -1;
}

const char *cli_value(const cli_call *call, const char *name)
{
    const int index = own_index(call->own, name);
    return index < 0 ? NULL : call->own_values[index];
}

sb_status cli_number(const cli_call *call, const char *name, double low, double high, double *number, sb_error *err)
{
    const char *text = cli_value(call, name);
    char *end = NULL;
    if (!text)
        return SB_OK;
    *number = strtod(text, &end);
    if (end == text || *end || !(*number >= low && *number <= high))
        return sb_fail(err, SB_BAD_OPTION, "--%s %s: give a number from %g to %g, with a point before any fraction",
                       name, text, low, high);
    return SB_OK;
}

static const sb_option *library_option(const cli_command *command, const char *name)
{
    const sb_option *option = NULL;
    for (size_t i = 0; (option = sb_option_at(i)); i++)
        if (option->uses & command->uses && strcmp(option->name, name) == 0)
            break;
    return option;
}

static void print_option(const sb_option *option)
{
    char left[96];
    snprintf(left, sizeof left, "%s--%s %s", strcmp(option->name, "output") == 0 ? "-o, " : "", option->name,
             option->value ? option->value : "");
    printf("  %-34s %s\n", left, option->help);
}

static void print_help(const cli_command *command, const cli_call *call)
{
    printf("usage: sideband %s %s [options]\n\n%s\n\nOptions:\n", command->name, command->arguments, command->summary);
    for (const sb_option *option = call->own; option->name; option++)
        print_option(option);
    const sb_option *option = NULL;
    for (size_t i = 0; (option = sb_option_at(i)); i++)
        if (option->uses & command->uses && own_index(call->own, option->name) < 0)
            print_option(option);
    printf("\nExamples:\n%s", command->examples);
}

static void print_commands(FILE *stream)
{
    fputs("sideband turns a 4D-STEM scan into a phase image, and finds the microscope's aberrations by itself.\n\n"
          "usage: sideband COMMAND [options]\n\n",
          stream);
    for (const cli_command *const *command = COMMANDS; *command; command++)
        fprintf(stream, "  %-12s %.*s\n", (*command)->name, (int)strcspn((*command)->summary, "\n"),
                (*command)->summary);
    fputs("\nExample:\n  sideband reconstruct scan_master.h5 --kv 300 --semiangle 30 --step 0.373 -o out\n\n"
          "`sideband COMMAND --help` lists a command's options.\n",
          stream);
}

static bool is_yes_or_no(const char *word)
{
    static const char *const WORDS[] = {"true", "false", "yes", "no", "on", "off", "1", "0", NULL};
    const char *const *known = WORDS;
    while (*known && strcasecmp(word, *known) != 0)
        known++;
    return *known;
}

/* Takes the option at argv[*at], as --name, --name=value or --name value. */
static sb_status take_option(const cli_command *command, cli_call *call, int *at, sb_error *err)
{
    const char *word = strcmp(call->argv[*at], "-o") == 0 ? "--output" : call->argv[*at];
    const char *value = strchr(word, '=') ? strchr(word, '=') + 1 : NULL;
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word + 2, "="), word + 2);
    const int own = own_index(call->own, name);
    const sb_option *option = own >= 0 ? &call->own[own] : library_option(command, name);
    if (!option || word[1] != '-')
        return sb_fail(err, SB_BAD_OPTION, "%s has no option %s; see `sideband %s --help`", command->name, word,
                       command->name);
    if (option->value && !value) {
        if (*at + 1 == call->argc || strncmp(call->argv[*at + 1], "--", 2) == 0)
            return sb_fail(err, SB_BAD_OPTION, "--%s needs a value: %s", name, option->value);
        value = call->argv[++*at];
    }
    const char *next = call->argv[*at + 1];
    if (!value && next && is_yes_or_no(next))
        return sb_fail(err, SB_BAD_OPTION, "--%s %s: give --%s alone, or %s%s%s. For a file called %s, write ./%s",
                       name, next, name, own < 0 ? "--" : "leave it out", own < 0 ? name : "", own < 0 ? "=false" : "",
                       next, next);
    if (own < 0)
        return sb_options_set(call->options, name, value, err);
    if (value && !option->value)
        return sb_fail(err, SB_BAD_OPTION, "--%s takes no value; give it alone or leave it out", name);
    call->own_values[own] = value ? value : "";
    return SB_OK;
}

static sb_status parse_and_run(const cli_command *command, cli_call *call, sb_error *err)
{
    bool only_words = false;
    for (int at = 2; at < call->argc; at++) {
        const char *word = call->argv[at];
        sb_status status = SB_OK;
        if (only_words || word[0] != '-' || !word[1]) {
            call->words[call->word_count++] = word;
        } else if (strcmp(word, "--") == 0) {
            only_words = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            print_help(command, call);
            return SB_OK;
        } else if ((status = take_option(command, call, &at, err)) != SB_OK) {
            return status;
        }
    }
    if (call->word_count < command->least_words)
        return sb_fail(err, SB_BAD_OPTION, "too few arguments; the usage is `sideband %s %s [options]`", command->name,
                       command->arguments);
    if (call->word_count > command->most_words)
        return sb_fail(err, SB_BAD_OPTION, "too many arguments, from %s on; the usage is `sideband %s %s [options]`",
                       call->words[command->most_words], command->name, command->arguments);
    return command->run(call, err);
}

static void list_own(const cli_command *command, cli_call *call)
{
    size_t count = 0;
    for (const sb_option *option = command->own; option && option->name && count < CLI_MOST_OWN; option++)
        call->own[count++] = *option;
    for (size_t i = 0; command->more_own && command->more_own(i) && count < CLI_MOST_OWN; i++)
        call->own[count++] = *command->more_own(i);
}

static int run(const cli_command *command, int argc, char **argv)
{
    sb_error err = {"no memory is left; close other programs"};
    cli_call call = {.argc = argc, .argv = argv, .words = calloc((size_t)argc, sizeof(char *))};
    list_own(command, &call);
    sb_status status = call.words ? sb_options_create(NULL, &call.options, &err) : SB_NO_MEMORY;
    if (status == SB_OK)
        status = parse_and_run(command, &call, &err);
    sb_options_destroy(call.options);
    free(call.words);
    cli_clear_progress();
    if (status == SB_OK)
        return CLI_DONE;
    fprintf(stderr, "sideband: %s\n", err.message);
    return status == SB_BAD_OPTION ? CLI_USAGE : CLI_FAILED;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_commands(stderr);
        return CLI_USAGE;
    }
    for (const cli_command *const *command = COMMANDS; *command; command++)
        if (strcmp((*command)->name, argv[1]) == 0)
            return run(*command, argc, argv);
    if (strcmp(argv[1], "--version") == 0) {
        printf("sideband %s\n", sb_version());
    } else if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0) {
        print_commands(stdout);
    } else {
        fprintf(stderr, "sideband: there is no command %s; `sideband --help` lists them\n", argv[1]);
        return CLI_USAGE;
    }
    return CLI_DONE;
}

/* A file that we open would take a closed stream's number, and with it whatever is printed. */
static void fill_closed_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
}

int main(int argc, char **argv)
{
    fill_closed_streams();
    signal(SIGXFSZ, SIG_IGN); /* a write past the limit then fails, and is cleaned up like any other */
    const int code = dispatch(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return code;
    fputs("sideband: cannot write to the standard output; free some space, or send it elsewhere\n", stderr);
    return code == CLI_DONE ? CLI_FAILED : code;
}
