/* The frame of the commands that make one result. */
#include <stdio.h>

#include "cli.h"

static sb_status save_and_tell(sb_context *context, const sb_result *result, const sb_target *folder, sb_error *err)
{
    const double start_s = sb_now_s();
    sb_bytes summary = {0};
    sb_status status = sb_result_summary(result, &summary, err);
    if (status == SB_OK)
        status = sb_result_save_in(context, result, folder->path, folder->overwrite, err);
    cli_clear_progress();
    if (status == SB_OK) {
        printf("%sSaved to %s in %.2f s; open report.html there to see it all.\n", summary.data, folder->path,
               sb_now_s() - start_s);
        fflush(stdout);
        for (size_t i = 0; sb_result_warning(result, i).code; i++)
            fprintf(stderr, "warning (%s): %s\n", sb_result_warning(result, i).code,
                    sb_result_warning(result, i).message);
        if (!sb_result_trusted(result))
            fputs("warning: this result is not trusted\n", stderr);
    }
    sb_bytes_free(&summary);
    return status;
}

sb_status cli_make_result(const cli_call *call, cli_result_maker *make, sb_error *err)
{
    const char *calibration = cli_value(call, "calibration");
    const sb_target folder = {.path = cli_value(call, "output"),
                              .overwrite = cli_value(call, "overwrite") != NULL,
                              .inputs = (const char *[]){call->words[0], calibration, NULL}};
    if (!folder.path)
        return sb_fail(err, SB_BAD_OPTION, "name a folder for the result with -o DIR");
    if (calibration)
        SB_TRY(sb_options_set(call->options, "calibration", calibration, err));
    sb_context *context = NULL;
    sb_result *result = NULL;
    SB_TRY(sb_result_check_folder(&folder, err));
    SB_TRY(cli_context(call, &context, err));
    sb_status status = make(call, context, &result, err);
    cli_clear_progress();
    if (status == SB_OK) {
        fprintf(stderr, "device: %s\n", sb_context_device_note(context));
        status =
            cli_interrupted() ? sb_fail(err, SB_CANCELLED, "cancelled") : save_and_tell(context, result, &folder, err);
    }
    sb_result_destroy(result);
    sb_context_destroy(context);
    return status;
}
