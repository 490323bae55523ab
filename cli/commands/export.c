#include <limits.h>
#include <stdio.h>
#include <string.h>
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

/* Only result.h5 records the scan's format. NULL if the calibration is not in a result's folder. */
static sb_result *load_source(const char *calibration)
{
    char path[PATH_MAX + sizeof "result.h5"];
    const char *name = strrchr(calibration, '/') ? strrchr(calibration, '/') + 1 : calibration;
    sb_result *result = NULL;
    sb_error absent;
    snprintf(path, sizeof path, "%.*sresult.h5", (int)(name - calibration), calibration);
    if (strcmp(name, "calibration.json") == 0)
        sb_result_load(path, &result, &absent);
    return result;
}

static sb_status run(const cli_call *call, sb_error *err)
{
    const char *program = cli_value(call, "for"), *given = call->words[0];
    if (!program)
        return sb_fail(err, SB_BAD_OPTION, "name the program with --for quantem, py4dstem, abtem or ptyrad");
    char path[PATH_MAX];
    struct stat about;
    snprintf(path, sizeof path, stat(given, &about) == 0 && S_ISDIR(about.st_mode) ? "%s/calibration.json" : "%s",
             given);
    sb_optics optics;
    sb_bytes text = {0};
    sb_error note;
    const bool as_stored = cli_value(call, "as-stored");
    sb_result *source = as_stored ? NULL : load_source(path);
    sb_status status = sb_calibration_load(path, &optics, err);
    if (status == SB_OK)
        status = sb_optics_export_for(&optics, source, program, &note, &text, err);
    if (status == SB_OK) {
        if (note.message[0])
            fprintf(stderr, "note: %s%s\n", note.message,
                    source || as_stored ? "" : ". For an Arina's or a Merlin's files, export from the result's folder");
        warn_if_untrusted(path);
        fputs(text.data, stdout);
    }
    sb_bytes_free(&text);
    sb_result_destroy(source);
    return status;
}

static const sb_option OWN[] = {
    {"for", "quantem|py4dstem|abtem|ptyrad", "the program that is to read them", 0},
    {"as-stored", NULL, "suit the array as sideband read it, not as that program's reader gives it", 0},
    {0},
};

const cli_command cli_export = {
    .name = "export",
    .arguments = "DIR --for PROGRAM",
    .summary = "Print a result's optics in another program's names, units and signs.\n\n"
               "DIR is a result's folder or a calibration.json. The output is JSON: each object in it holds the\n"
               "keywords of the call that it is named after. For ptyrad it is a whole parameter file.",
    .examples = "  sideband export out --for py4dstem > optics.json\n"
                "  sideband export out --for ptyrad > params.json && ptyrad run params.json\n",
    .least_words = 1,
    .most_words = 1,
    .own = OWN,
    .run = run,
};
