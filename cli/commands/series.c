#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli.h"

static sb_status reconstruct(const cli_call *call, sb_context *context, sb_result **result, sb_error *err)
{
    sb_series_input *inputs = calloc((size_t)call->word_count, sizeof *inputs);
    if (!inputs)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left; close other programs");
    for (int i = 0; i < call->word_count; i++)
        inputs[i].path = call->words[i];
    const sb_status status =
        sb_reconstruct_series(context, inputs, (size_t)call->word_count, call->options, result, err);
    free(inputs);
    return status;
}

static sb_status run(const cli_call *call, sb_error *err)
{
    return cli_make_result(call, reconstruct, err);
}

static const sb_option OWN[] = {
    {"output", "DIR", "folder for the result; it is made if need be", 0},
    {"overwrite", NULL, "replace an earlier result in that folder", 0},
    {"calibration", "FILE", "optics to start from: an earlier calibration.json", 0},
    {0},
};

const cli_command cli_series = {
    .name = "series",
    .arguments = "FILE... -o DIR",
    .summary = "Align many scans of one place, and sum their phase images.\n\n"
               "Give the scans in the order of recording, or a folder, or a 5-D file. The optics are fitted to all\n"
               "together, and each scan may have its own focus or be turned by 90 degrees. The drift's shear is taken\n"
               "out, and spoilt or damaged scans are left out.\n\n"
               "DIR gets what reconstruct writes, with the aligned mean as phase.tif. It also gets the aligned scans\n"
               "as phase_series.tif, and their shifts in series.json.",
    .examples = "  sideband series run7 --kv 80 --semiangle 30 --step 0.3 -o out\n\n"
                "  Three scans of 2 s each, with 3 s between them:\n"
                "  sideband series a_master.h5 b_master.h5 c_master.h5 --pause 1.5 -o out\n",
    .least_words = 1,
    .most_words = INT_MAX,
    .uses = SB_FOR_CONTEXT | SB_FOR_READING | SB_FOR_COUNTS | SB_FOR_OPTICS | SB_FOR_RECONSTRUCT | SB_FOR_SERIES,
    .own = OWN,
    .run = run,
};
