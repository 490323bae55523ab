#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "cli.h"

static sb_status reconstruct(const cli_call *call, sb_context *context, sb_result **result, sb_error *err)
{
    sb_scan *scan = NULL;
    sb_status status = sb_scan_open(context, call->words[0], call->options, &scan, err);
    if (status == SB_OK) {
        cli_print_notes(scan);
        status = sb_reconstruct(scan, call->options, result, err);
    }
    sb_scan_close(scan);
    return status;
}

static sb_status count_outcomes(sb_queue *queue, const char *out, sb_error *err)
{
    size_t done = 0, failed = 0;
    sb_queue_item item;
    for (size_t id = 0; sb_queue_item_at(queue, id, &item); id++) {
        done += item.state == SB_QUEUE_DONE;
        failed += item.state == SB_QUEUE_FAILED;
    }
    if (done + failed == 0)
        return sb_fail(err, SB_BAD_INPUT, "found no scan; name scans' files, or folders that hold them");
    if (failed)
        return sb_fail(err, SB_BAD_INPUT, "%zu of %zu scans failed; %s/summary.csv gives each reason", failed,
                       done + failed, out);
    printf("%zu done. See %s/summary.csv and contact_sheet.html.\n", done, out);
    return SB_OK;
}

static sb_status run_batch(const cli_call *call, sb_queue *queue, sb_context *context, sb_error *err)
{
    const sb_status status = sb_queue_work(queue, context, err);
    cli_clear_progress();
    return status == SB_OK ? count_outcomes(queue, cli_value(call, "output"), err) : status;
}

/* A folder may be one scan, as a Zarr store is. */
static bool is_batch(const cli_call *call)
{
    struct stat about;
    return call->word_count > 1 || (stat(call->words[0], &about) == 0 && S_ISDIR(about.st_mode) &&
                                    sb_file_role_of(call->words[0]) == SB_FILE_OTHER);
}

/* The rest of a value, as in `--step 0.4 0.5` or `--kv 300 kV`, would turn one scan into a batch with wrong options. */
static sb_status refuse_stray_words(const cli_call *call, sb_error *err)
{
    struct stat about;
    for (const char **word = call->words; call->word_count > 1 && *word; word++) {
        const char *dot = strrchr(*word, '.');
        const bool like_path = strchr(*word, '/') || (dot && isalpha((unsigned char)dot[1]));
        if (!like_path && lstat(*word, &about) != 0)
            return sb_fail(err, SB_BAD_OPTION,
                           "%s is neither a file nor an option; write each value as one word, as in --step 0.4,0.5",
                           *word);
    }
    return SB_OK;
}

/* Beside the folder, since that appears only whole. */
static sb_status name_checkpoint(const cli_call *call, const char *folder, sb_error *err)
{
    char path[PATH_MAX];
    int length = (int)strlen(folder);
    if (cli_value(call, "checkpoint"))
        return sb_options_set(call->options, "checkpoint", cli_value(call, "checkpoint"), err);
    while (length > 1 && folder[length - 1] == '/')
        length--;
    snprintf(path, sizeof path, "%.*s.checkpoint", length, folder);
    return sb_options_set(call->options, "checkpoint", path, err);
}

static sb_status run(const cli_call *call, sb_error *err)
{
    const char *calibration = cli_value(call, "calibration"), *out = cli_value(call, "output");
    if (out && refuse_stray_words(call, err) != SB_OK)
        return SB_BAD_OPTION;
    if (out)
        SB_TRY(name_checkpoint(call, out, err));
    if (!out || !is_batch(call))
        return cli_make_result(call, reconstruct, err);
    if (cli_value(call, "overwrite"))
        fputs("note: a batch ignores --overwrite: it skips finished scans, and sets aside a result that it redoes\n",
              stderr);
    if (calibration)
        SB_TRY(sb_options_set(call->options, "calibration", calibration, err));
    return cli_with_queue(call, (sb_queue_plan){.paths = call->words, .out = out}, run_batch, err);
}

static const sb_option OWN[] = {
    {"output", "DIR", "folder for the result; it is made if need be", 0},
    {"overwrite", NULL, "replace an earlier result in that folder", 0},
    {"calibration", "FILE", "optics to start from: an earlier calibration.json", 0},
    {"checkpoint", "FILE", "multislice: where Ctrl-C keeps the run (default: DIR.checkpoint)", 0},
    {0},
};

const cli_command cli_reconstruct = {
    .name = "reconstruct",
    .arguments = "FILE... -o DIR",
    .summary =
        "Fit the optics to a scan and save its phase image.\n\n"
        "Give the voltage, semiangle and scan step, unless the file records them; the rest is measured.\n"
        "DIR gets phase.tif, phase.png, calibration.json, result.h5, report.html, and the bright-field,\n"
        "dark-field and integrated centre-of-mass images. A fit that is not trusted is saved too, and says so.\n\n"
        "Several files, or a folder, are a batch: DIR gets a folder for each scan, summary.csv and "
        "contact_sheet.html.\n"
        "Finished scans are skipped, and --step and --scan fill only what a file lacks.",
    .examples = "  sideband reconstruct scan_master.h5 --kv 300 --semiangle 30 --step 0.373 -o out\n\n"
                "  The next scan of a series, starting from those optics:\n"
                "  sideband reconstruct next_master.h5 --calibration out/calibration.json -o next\n\n"
                "  The first scan again, in true radians and with no new fit:\n"
                "  sideband reconstruct scan_master.h5 --calibration out/calibration.json --no-fit --method phase -o "
                "radians\n\n"
                "  Every scan in a folder and below it:\n"
                "  sideband reconstruct today --kv 300 --semiangle 30 --step 0.373 -o results\n\n"
                "  A corner of the scan, with a known spherical aberration:\n"
                "  sideband reconstruct scan.npy --kv 200 --semiangle 10 --step 1 --region 0:128,0:128 --hold "
                "C30=1.2mm -o corner\n",
    .least_words = 1,
    .most_words = INT_MAX,
    .uses = SB_FOR_CONTEXT | SB_FOR_READING | SB_FOR_COUNTS | SB_FOR_OPTICS | SB_FOR_RECONSTRUCT,
    .own = OWN,
    .run = run,
};
