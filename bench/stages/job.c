/* Whole jobs, and the stages that start from the file. */
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "result/result.h"
#include "stages/stages.h"

enum { SERIES_SCANS = 3, SLICED_SIDE = 32 };

static sb_status close_scan(sb_bench *bench, void *state, int step, sb_error *err)
{
    sb_scan_close(bench->scan);
    bench->scan = NULL;
    return SB_OK;
}

static sb_status open_scan(sb_bench *bench, sb_error *err)
{
    return sb_scan_open(bench->context, bench->plan->path, &bench->options, &bench->scan, err);
}

static sb_status reconstruct(sb_bench *bench, const sb_options *options, sb_result **result, sb_error *err)
{
    SB_TRY(sb_reconstruct(bench->scan, options, result, err));
    bench->optics = *sb_result_optics(*result);
    return SB_OK;
}

/* Takes the result. */
static sb_status save(sb_bench *bench, sb_result *result, sb_error *err)
{
    const sb_status status = sb_result_save_in(bench->context, result, bench->plan->scratch, true, err);
    sb_result_destroy(result);
    return status;
}

static sb_status whole_job(sb_bench *bench, void *options, int step, sb_error *err)
{
    sb_result *result = NULL;
    SB_TRY(open_scan(bench, err));
    SB_TRY(reconstruct(bench, options, &result, err));
    return save(bench, result, err);
}

static sb_status load(sb_bench *bench, void *whole, int step, sb_error *err)
{
    SB_TRY(open_scan(bench, err));
    return sb_scan_need(bench->scan, *(bool *)whole, NULL, err);
}

/* The fitted optics and the mean counts tell one scan from another without naming its file. */
static void identify_scan(sb_bench *bench)
{
    const sb_count_totals *totals = sb_counts_totals(bench->scan->counts);
    double counts = 0;
    for (size_t i = 0; i < sb_area(totals->detector); i++)
        counts += totals->mean_pattern[i];
    json_object_set_new(json_object_get(bench->report, "scan"), "counts_per_pattern", sb_json_number(counts));
    json_object_set_new(bench->report, "optics", sb_optics_to_json(&bench->optics));
}

sb_status sb_bench_job(sb_bench *bench, sb_error *err)
{
    const double bytes = sb_bench_counts_bytes(bench);
    SB_TRY(sb_bench_time(bench, (sb_bench_stage){"whole_job", whole_job, close_scan, &bench->options, .bytes = bytes},
                         err));
    if (!bench->scan->counts) {
        sb_result *result = NULL;
        SB_TRY(reconstruct(bench, &bench->options, &result, err));
        sb_result_destroy(result);
    }
    identify_scan(bench);
    SB_TRY(sb_bench_time(bench, (sb_bench_stage){"load_all", load, close_scan, &(bool){true}, .bytes = bytes}, err));
    return sb_bench_time(bench, (sb_bench_stage){"load_disk", load, close_scan, &(bool){false}, .bytes = bytes}, err);
}

typedef struct {
    char paths[SERIES_SCANS][4096];
    sb_options options;
} copies;

/* A series takes no file twice, so it gets copies of the scan. */
static sb_status copy_scan(sb_bench *bench, void *state, int step, sb_error *err)
{
    copies *c = state;
    const char *ending = sb_scan_describe(bench->scan)->type <= SB_UINT32 ? "_master.h5" : ".npy";
    for (int i = 0; step == 0 && i < SERIES_SCANS; i++) {
        snprintf(c->paths[i], sizeof c->paths[i], "%s-%d%s", bench->plan->scratch, i, ending);
        SB_TRY(sb_scan_convert(bench->scan, &bench->options, false, c->paths[i], true, err));
    }
    return SB_OK;
}

static sb_status series(sb_bench *bench, void *state, int step, sb_error *err)
{
    const copies *c = state;
    sb_series_input inputs[SERIES_SCANS];
    sb_result *result = NULL;
    for (int i = 0; i < SERIES_SCANS; i++)
        inputs[i] = (sb_series_input){.path = c->paths[i]};
    SB_TRY(sb_reconstruct_series(bench->context, inputs, SERIES_SCANS, &c->options, &result, err));
    return save(bench, result, err);
}

/* For a copy or a stream of the scan, whose frames are in order and which may tell neither their shape nor the optics.
 */
static sb_status bare_options(const sb_bench *bench, sb_options *options, sb_error *err)
{
    const int *scan = sb_scan_describe(bench->scan)->scan;
    char shape[32];
    snprintf(shape, sizeof shape, "%dx%d", scan[0], scan[1]);
    *options = bench->options;
    options->read = sb_options_or_defaults(NULL).read;
    options->step_factor = 1;
    options->given.voltage_kV = bench->optics.voltage_kV;
    options->given.semiangle_mrad = bench->optics.semiangle_mrad;
    memcpy(options->given.scan_step_A, bench->optics.scan_step_A, sizeof options->given.scan_step_A);
    return sb_options_set(options, "scan", shape, err);
}

sb_status sb_bench_long_jobs(sb_bench *bench, sb_error *err)
{
    if (!bench->plan->only || !sb_bench_wants(bench, "job"))
        return SB_OK;
    SB_TRY(sb_bench_open(bench, &bench->options, err));
    const int *scan = sb_scan_describe(bench->scan)->scan;
    const double bytes = sb_bench_counts_bytes(bench);
    copies bare;
    SB_TRY(bare_options(bench, &bare.options, err));
    sb_options depths = bench->options, slices = bench->options;
    depths.depths = (sb_depths){.from_nm = -4, .step_nm = 1, .count = 9};
    slices.method = SB_METHOD_MULTISLICE;
    slices.multislice = (sb_multislice_options){.thickness_nm = 4, .slices = 4, .modes = 4, .passes = 2};
    slices.region = (sb_region){.size = {SB_MIN(scan[0], SLICED_SIDE), SB_MIN(scan[1], SLICED_SIDE)}};
    const sb_bench_stage stages[] = {
        {"job_live", sb_bench_live, .state = &bare.options, .bytes = bytes},
        {"job_series", series, copy_scan, &bare, .bytes = SERIES_SCANS * bytes},
        {"job_depths", whole_job, close_scan, &depths, .bytes = bytes},
        {"job_multislice", whole_job, close_scan, &slices, .bytes = bytes},
    };
    for (size_t i = 0; i < SB_COUNT(stages); i++)
        SB_TRY(sb_bench_time(bench, stages[i], err));
    return SB_OK;
}
