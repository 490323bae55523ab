#define _GNU_SOURCE /* NOLINT: for nftw */
#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/reports.h"
#include "stages/benchmark.h"

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    return remove(path);
}

static sb_status simulate(const cli_call *call, const char *path, sb_error *err)
{
    const char *preset = cli_value(call, "preset");
    sb_simulation simulation;
    sb_context *context = NULL;
    sb_status status = sb_simulation_preset(preset ? preset : "medium", &simulation, err);
    if (status == SB_OK)
        status = cli_context(call, &context, err);
    if (status == SB_OK)
        status = sb_simulate_file(context, &simulation, &(sb_target){.path = path}, err);
    sb_context_destroy(context);
    return status;
}

static sb_status measure(const cli_call *call, const char *folder, json_t **report, sb_error *err)
{
    char scan[PATH_MAX + 32], result[PATH_MAX + 32], *end = NULL;
    snprintf(scan, sizeof scan, "%s/scan_master.h5", folder);
    snprintf(result, sizeof result, "%s/result", folder);
    const char *repeats = cli_value(call, "repeats");
    const long count = strtol(repeats ? repeats : "5", &end, 10);
    if (*end || count < 1 || count > 100)
        return sb_fail(err, SB_BAD_OPTION, "--repeats %s: give a whole number from 1 to 100", repeats);
    const sb_bench_plan plan = {call->word_count > 1 ? call->words[1] : scan, cli_value(call, "only"), result,
                                (int)count};
    sb_status status = call->word_count > 1 ? SB_OK : simulate(call, scan, err);
    const bench_usage start = bench_usage_now();
    sb_bytes text;
    if (status != SB_OK || (status = sb_benchmark(&plan, call->options, cli_progress(), NULL, &text, err)) != SB_OK)
        return status;
    *report = json_loads(text.data, 0, NULL);
    sb_bytes_free(&text);
    bench_describe_machine(*report, start);
    return SB_OK;
}

static sb_status run_stages(const cli_call *call, json_t **report, sb_error *err)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/sideband-bench-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    if (!mkdtemp(folder))
        return sb_fail(err, SB_IO, "cannot make %s: %s; set TMPDIR to a folder with room", folder, strerror(errno));
    const sb_status status = measure(call, folder, report, err);
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return status;
}

/* The path itself, or for a folder this hardware's baseline in it. */
static void find_baseline(const char *given, const json_t *report, char path[PATH_MAX + 256])
{
    char name[200];
    struct stat about;
    bench_baseline_name(report, name, sizeof name);
    snprintf(path, PATH_MAX + 256, stat(given, &about) == 0 && S_ISDIR(about.st_mode) ? "%s/%s" : "%s", given, name);
}

/* --tolerance may be given many times, so each is taken from the line itself. */
static sb_status allow(const cli_call *call, const json_t *baseline, sb_error *err)
{
    static const char JOINED[] = "--tolerance=";
    sb_status status = SB_OK;
    for (char **word = call->argv; *word && status == SB_OK; word++)
        if (strcmp(*word, "--tolerance") == 0)
            status = bench_allow(baseline, word[1], err);
        else if (strncmp(*word, JOINED, strlen(JOINED)) == 0)
            status = bench_allow(baseline, *word + strlen(JOINED), err);
    return status;
}

static sb_status compare(const cli_call *call, json_t **reports, sb_error *err)
{
    char path[PATH_MAX + 256];
    sb_status status = bench_load(call->words[1], &reports[0], err);
    if (status != SB_OK)
        return status;
    find_baseline(call->words[2], reports[0], path);
    if (strcmp(path, call->words[2]) != 0 && access(path, F_OK) != 0)
        return sb_fail(err, SB_BAD_INPUT,
                       "this hardware has no baseline %s yet; record one with `make bench BENCH_FLAGS=--save-baseline`",
                       path);
    if ((status = bench_load(path, &reports[1], err)) == SB_OK)
        status = allow(call, reports[1], err);
    return status == SB_OK ? bench_compare(reports[0], reports[1], err) : status;
}

static sb_status merge(const cli_call *call, json_t **reports, sb_error *err)
{
    sb_status status = SB_OK;
    for (int i = 1; i < call->word_count && status == SB_OK; i++)
        status = bench_load(call->words[i], &reports[i - 1], err);
    return status == SB_OK ? bench_merge(reports, (size_t)call->word_count - 1, err) : status;
}

/* Only a report is replaced, which keeps a scan's other files and a calibration safe. */
static sb_status check_output(const sb_target *out, sb_error *err)
{
    struct stat about;
    json_t *earlier = NULL;
    const sb_status status = sb_target_check(out, err);
    if (status != SB_OK || stat(out->path, &about) != 0 || about.st_size == 0)
        return status;
    if (bench_load(out->path, &earlier, err) != SB_OK)
        return sb_fail(err, SB_BAD_INPUT, "%s is not an earlier report, so it stays; move it, or give another --out",
                       out->path);
    json_decref(earlier);
    return SB_OK;
}

static sb_status make_report(const cli_call *call, bool merging, json_t **reports, sb_error *err)
{
    const char *baselines = cli_value(call, "save-baseline") ? "bench/baselines" : NULL;
    const sb_target out = {cli_value(call, "out"), cli_value(call, "overwrite") != NULL, call->words + 1};
    struct stat about;
    if (baselines && stat(baselines, &about) != 0)
        return sb_fail(err, SB_BAD_OPTION, "--save-baseline writes into %s; run it in the project's root", baselines);
    sb_status status = out.path ? check_output(&out, err) : SB_OK;
    if (status != SB_OK || (status = (merging ? merge : run_stages)(call, reports, err)) != SB_OK)
        return status;
    cli_clear_progress();
    bench_print(reports[0]);
    if (out.path)
        status = bench_save(reports[0], &out, err);
    if (status != SB_OK || !baselines)
        return status;
    char path[PATH_MAX + 256];
    find_baseline(baselines, reports[0], path);
    const sb_target baseline = {.path = path, .overwrite = out.overwrite, .inputs = out.inputs};
    status = check_output(&baseline, err);
    return status == SB_OK ? bench_save(reports[0], &baseline, err) : status;
}

enum { MOST_WORDS = 65 };

static sb_status run(const cli_call *call, sb_error *err)
{
    json_t *reports[MOST_WORDS] = {0};
    const char *action = call->words[0];
    sb_status status = SB_OK;
    if (strcmp(action, "run") == 0 && call->word_count <= 2)
        status = make_report(call, false, reports, err);
    else if (strcmp(action, "merge") == 0 && call->word_count >= 2)
        status = make_report(call, true, reports, err);
    else if (strcmp(action, "compare") == 0 && call->word_count == 3)
        status = compare(call, reports, err);
    else
        status = sb_fail(err, SB_BAD_OPTION,
                         "give `run [FILE]`, `compare REPORT BASELINE` or `merge REPORT...` after bench");
    for (int i = 0; i < MOST_WORDS; i++)
        json_decref(reports[i]);
    return status;
}

static const sb_option OWN[] = {
    {"out", "FILE.json", "where to save the report", 0},
    {"preset", "small|medium|standard", "the scan to simulate when no FILE is given (default medium)", 0},
    {"only", "NAME,...", "time only the stages whose names begin so; job runs only if named", 0},
    {"repeats", "N", "timed runs of each stage (default 5)", 0},
    {"tolerance", "NAME=SHARE,...", "how much slower a stage may be in compare", 0},
    {"save-baseline", NULL, "also save the report in bench/baselines, named after the hardware", 0},
    {"overwrite", NULL, "replace an earlier report or baseline", 0},
    {0}};

const cli_command cli_bench = {
    .name = "bench",
    .arguments = "run [FILE] | compare REPORT BASELINE | merge REPORT...",
    .summary = "Time every stage, and compare with earlier runs.\n\n"
               "`compare` exits with 1 if a stage got slower or took more memory. BASELINE may be a folder of them.",
    .examples = "  sideband bench run --out now.json\n"
                "  sideband bench run scan_master.h5 --kv 300 --semiangle 30 --step 0.373 --only load,image\n"
                "  sideband bench merge a.json b.json c.json --out now.json\n"
                "  sideband bench compare now.json bench/baselines\n",
    .least_words = 1,
    .most_words = MOST_WORDS,
    .uses = SB_FOR_CONTEXT | SB_FOR_READING | SB_FOR_OPTICS,
    .own = OWN,
    .run = run,
};
