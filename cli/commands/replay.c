#include <math.h>
#include <stdio.h>

#include "cli.h"

static void print_address(void *user, const char *address)
{
    printf("%s\n", address);
    fflush(stdout);
    fputs("Waiting for `sideband live` to connect to that address. Ctrl-C stops.\n", stderr);
}

static sb_status read_plan(const cli_call *call, sb_replay_plan *plan, sb_error *err)
{
    double port = 31001, times = 1;
    *plan = (sb_replay_plan){.host = cli_value(call, "listen"), .frames_per_s = 30000, .bound = print_address};
    SB_TRY(cli_number(call, "port", 0, 65535, &port, err));
    SB_TRY(cli_number(call, "times", 1, 1e9, &times, err));
    SB_TRY(cli_number(call, "rate", 0, 1e9, &plan->frames_per_s, err));
    if (port != floor(port) || times != floor(times))
        return sb_fail(err, SB_BAD_OPTION, "--port and --times take whole numbers; leave out the fraction");
    plan->port = (int)port;
    plan->series = (size_t)times;
    return SB_OK;
}

static sb_status run(const cli_call *call, sb_error *err)
{
    sb_replay_plan plan;
    sb_replay_outcome sent;
    sb_context *context = NULL;
    sb_scan *scan = NULL;
    SB_TRY(read_plan(call, &plan, err));
    sb_status status = cli_context(call, &context, err);
    if (status == SB_OK)
        status = sb_scan_open(context, call->words[0], call->options, &scan, err);
    if (status == SB_OK) {
        cli_print_notes(scan);
        status = sb_replay(scan, &plan, &sent, err);
    }
    cli_clear_progress();
    if (status == SB_OK)
        printf("Sent %zu frames in %.3f s: %.0f frames and %.0f MB a second, at most %.3f s late.\n", sent.frames,
               sent.took_s, (double)sent.frames / sent.took_s, sent.bytes / 1e6 / sent.took_s, sent.most_late_s);
    sb_scan_close(scan);
    sb_context_destroy(context);
    return status;
}

const cli_command cli_replay = {
    .name = "replay",
    .arguments = "FILE",
    .summary = "Send a scan as a DECTRIS detector would, to try `sideband live`.\n\n"
               "It speaks Stream V2, prints its address, and waits for a listener. A slow listener holds it up.",
    .examples = "  sideband replay scan_master.h5 --rate 5000 --times 10\n"
                "  sideband live tcp://127.0.0.1:31001 --semiangle 30 --step 0.373 -o trial\n",
    .least_words = 1,
    .most_words = 1,
    .uses = SB_FOR_READING,
    .own =
        (const sb_option[]){
            {"rate", "N", "frames a second, or 0 for as many as the listener takes (default 30000)", 0},
            {"times", "N", "how often to send the scan, each time as a series (default 1)", 0},
            {"port", "N", "port to send from, or 0 for any free one (default 31001)", 0},
            {"listen", "ADDRESS", "IPv4 address to send from, to anyone who connects (default 127.0.0.1)", 0},
            {0},
        },
    .run = run,
};
