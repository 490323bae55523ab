/* The progress bar, and stopping at Ctrl-C. */
#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

static atomic_bool interrupted;
static const char *shown_stage;
static int shown_percent, shown_left_s;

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

/* From the pace since the stage began, which need not have been at zero. 0 until that has had time to settle. */
static int seconds_left(const char *stage, double fraction)
{
    static double start_s, start_fraction;
    const double settling_s = 3, now_s = sb_now_s();
    if (stage != shown_stage) {
        start_s = now_s;
        start_fraction = fraction;
    }
    if (now_s - start_s < settling_s || fraction <= start_fraction)
        return 0;
    return (int)fmin(1e8, ceil((now_s - start_s) * (1 - fraction) / (fraction - start_fraction)));
}

static bool draw_bar(void *user, const char *stage, double fraction)
{
    const int percent = (int)(100 * fraction), filled = percent / 4;
    note_compiling(stage);
    const int left_s = seconds_left(stage, fraction);
    char left[32] = "";
    if (left_s > 0)
        snprintf(left, sizeof left, ", about %d:%02d left", left_s / 60, left_s % 60);
    if (stage != shown_stage || percent != shown_percent || left_s != shown_left_s)
        fprintf(stderr, "\r%-12s [%-25.*s] %3d%%%s\033[K", stage, filled, "#########################", percent, left);
    shown_left_s = left_s;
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
