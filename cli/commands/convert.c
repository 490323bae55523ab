#include "cli.h"

static sb_status run(const cli_call *call, sb_error *err)
{
    const char *repair = cli_value(call, "bad-pixels");
    sb_context *context = NULL;
    sb_scan *scan = NULL;
    sb_status status = repair ? sb_options_set(call->options, "bad-pixels", repair, err) : SB_OK;
    if (status == SB_OK)
        status = cli_context(call, &context, err);
    if (status == SB_OK)
        status = sb_scan_open(context, call->words[0], call->options, &scan, err);
    if (status == SB_OK) {
        cli_print_notes(scan);
        cli_print_overrides(scan, call->options);
        status = sb_scan_convert(scan, call->options, repair, call->words[1], cli_value(call, "overwrite"), err);
    }
    sb_scan_close(scan);
    sb_context_destroy(context);
    return status;
}

const cli_command cli_convert = {
    .name = "convert",
    .arguments = "FILE OUT",
    .summary = "Write a scan's values as OUT.npy, or compressed as an Arina's OUT_master.h5.\n"
               "They stay exactly as stored, unless they are binned or repaired. An Arina set keeps the calibration.",
    .examples = "  sideband convert scan_master.h5 scan.npy\n"
                "  sideband convert scan.mib small_master.h5 --region 0:128,0:128 --crop 64:192,64:192 --bin 2\n",
    .least_words = 2,
    .most_words = 2,
    .uses = SB_FOR_CONVERT | SB_FOR_READING | SB_FOR_CONTEXT,
    .own = (const sb_option[]){{"bad-pixels", "median|zero|none", "what replaces bad pixels (default none)", 0},
                               {"overwrite", NULL, "replace an existing output", 0},
                               {0}},
    .run = run,
};
