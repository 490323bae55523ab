#include <stdio.h>

#include "cli.h"

static sb_status run(const cli_call *call, sb_error *err)
{
    sb_context *context = NULL;
    sb_scan *scan = NULL;
    sb_bytes summary = {0};
    sb_status status = cli_context(call, &context, err);
    if (status == SB_OK)
        status = sb_scan_open(context, call->words[0], call->options, &scan, err);
    if (status == SB_OK)
        status = sb_scan_budget(scan, call->options, 0, 0, err);
    cli_clear_progress();
    if (status == SB_OK && cli_value(call, "json"))
        puts(sb_scan_json(scan));
    else if (status == SB_OK && (status = sb_scan_summary(scan, &summary, err)) == SB_OK)
        fputs(summary.data, stdout);
    sb_bytes_free(&summary);
    sb_scan_close(scan);
    sb_context_destroy(context);
    return status;
}

const cli_command cli_info = {
    .name = "info",
    .arguments = "FILE",
    .summary = "Show a scan's shape and calibration, and where each value came from.",
    .examples = "  sideband info scan_master.h5\n"
                "  sideband info scan.mib --scan 256x256 --flyback 1 --json\n",
    .least_words = 1,
    .most_words = 1,
    .uses = SB_FOR_READING | SB_FOR_CONTEXT,
    .own = (const sb_option[]){{"json", NULL, "print JSON", 0}, {0}},
    .run = run,
};
