/* The progress bar, and stopping at Ctrl-C. */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

static atomic_bool interrupted;
static const char *shown_stage;
static int shown_percent;

static void note_interrupt(int signal_number)
{
    interrupted = true;
}

bool cli_interrupted(void)
{
    return interrupted;
}

void cli_clear_progress(void)
{
    if (shown_stage)
        fputs("\r\033[K", stderr);
    shown_stage = NULL;
}

/* The wait would look like a hang, so a log gets this line too. */
static void note_compiling(const char *stage)
{
    static atomic_flag noted = ATOMIC_FLAG_INIT;
    if (strcmp(stage, SB_STAGE_COMPILING) != 0 || atomic_flag_test_and_set(&noted))
        return;
    cli_clear_progress();
    fputs("note: compiling OpenCL kernels, which takes some seconds the first time\n", stderr);
}

static bool stay_silent(void *user, const char *stage, double fraction)
{
    note_compiling(stage);
    return !interrupted;
}

static bool draw_bar(void *user, const char *stage, double fraction)
{
    const int percent = (int)(100 * fraction), filled = percent / 4;
    note_compiling(stage);
    if (stage != shown_stage || percent != shown_percent)
        fprintf(stderr, "\r%-12s [%-25.*s] %3d%%\033[K", stage, filled, "#########################", percent);
    shown_stage = stage;
    shown_percent = percent;
    return !interrupted;
}

sb_progress cli_progress(void)
{
    const struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGXCPU, &action, NULL);
    struct sigaction inherited;
    if (sigaction(SIGHUP, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN) /* as nohup leaves it */
        sigaction(SIGHUP, &action, NULL);
    return isatty(STDERR_FILENO) ? draw_bar : stay_silent;
}

sb_status cli_context(const cli_call *call, sb_context **context, sb_error *err)
{
    const sb_status status = sb_context_create(call->options, context, err);
    if (status == SB_OK)
        sb_context_on_progress(*context, cli_progress(), NULL);
    return status;
}
