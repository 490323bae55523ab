/* The whole job, and the stages that start from the file. */
#include "base/numbers.h"
#include "result/result.h"
#include "stages/stages.h"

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

static sb_status reconstruct(sb_bench *bench, bool save, sb_error *err)
{
    sb_result *result = NULL;
    SB_TRY(sb_reconstruct(bench->scan, &bench->options, &result, err));
    bench->optics = *sb_result_optics(result);
    const sb_status status = save ? sb_result_save_in(bench->context, result, bench->plan->scratch, true, err) : SB_OK;
    sb_result_destroy(result);
    return status;
}

static sb_status whole_job(sb_bench *bench, void *state, int step, sb_error *err)
{
    SB_TRY(open_scan(bench, err));
    return reconstruct(bench, true, err);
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
    SB_TRY(sb_bench_time(bench, (sb_bench_stage){"whole_job", whole_job, close_scan, .bytes = bytes}, err));
    if (!bench->scan->counts)
        SB_TRY(reconstruct(bench, false, err));
    identify_scan(bench);
    SB_TRY(sb_bench_time(bench, (sb_bench_stage){"load_all", load, close_scan, &(bool){true}, .bytes = bytes}, err));
    return sb_bench_time(bench, (sb_bench_stage){"load_disk", load, close_scan, &(bool){false}, .bytes = bytes}, err);
}
