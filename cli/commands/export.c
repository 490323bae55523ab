#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli.h"

static void warn_if_untrusted(const char *path)
{
    sb_result *result = NULL;
    sb_error no_verdict; /* a calibration that was written by hand has none */
    if (sb_result_load_calibration(path, &result, &no_verdict) == SB_OK && !sb_result_trusted(result))
        fprintf(stderr, "warning: these optics are not trusted; see the warnings in %s\n", path);
    sb_result_destroy(result);
}

static sb_status run(const cli_call *call, sb_error *err)
{
    const char *program = cli_value(call, "for"), *given = call->words[0];
    if (!program)
        return sb_fail(err, SB_BAD_OPTION, "name the program with --for quantem, --for py4dstem or --for abtem");
    char path[PATH_MAX];
    struct stat about;
    snprintf(path, sizeof path, stat(given, &about) == 0 && S_ISDIR(about.st_mode) ? "%s/calibration.json" : "%s",
             given);
    sb_optics optics;
    sb_bytes text;
    sb_status status = sb_calibration_load(path, &optics, err);
    if (status == SB_OK)
        status = sb_optics_export(&optics, program, &text, err);
    if (status != SB_OK)
        return status;
    warn_if_untrusted(path);
    const bool written = fputs(text.data, stdout) >= 0 && fflush(stdout) == 0;
    sb_bytes_free(&text);
    return written ? SB_OK : sb_fail(err, SB_IO, "cannot write to the standard output; free some space");
}

static const sb_option OWN[] = {{"for", "quantem|py4dstem|abtem", "the program that is to read them", 0}, {0}};

const cli_command cli_export = {
    .name = "export",
    .arguments = "DIR --for PROGRAM",
    .summary = "Print a result's optics in another program's names, units and signs.\n\n"
               "DIR is a result's folder or a calibration.json. The output is JSON: each object in it holds the\n"
               "keywords of the call that it is named after.",
    .examples = "  sideband export out --for py4dstem > optics.json\n",
    .least_words = 1,
    .most_words = 1,
    .own = OWN,
    .run = run,
};
