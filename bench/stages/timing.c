/* Timing one stage, with its memory. */
#include <math.h>
#include <string.h>
#include <time.h>

#include "base/numbers.h"
#include "base/regression.h"
#include "device/gpu/gpu.h"
#include "result/result.h"
#include "stages/stages.h"

enum { MOST_STEPS = 1000 };

static bool is_listed(const char *list, const char *name, bool whole_name)
{
    for (const char *item = list; item && *item; item += strcspn(item, ",") + (item[strcspn(item, ",")] == ',')) {
        const size_t length = strcspn(item, ",");
        if (strncmp(item, name, whole_name ? length : SB_MIN(length, strlen(name))) == 0)
            return true;
    }
    return !list;
}

bool sb_bench_wants(const sb_bench *bench, const char *beginning)
{
    return is_listed(bench->plan->only, beginning, false);
}

void sb_bench_note(sb_bench *bench, const char *stage, const char *key, json_t *value)
{
    json_object_set_new(json_object_get(json_object_get(bench->report, "stages"), stage), key, value);
}

static void note_memory(sb_bench *bench, const char *stage)
{
    const double gib = 1 << 30;
    const sb_host *host = &bench->context->host;
    sb_bench_note(bench, stage, "host_peak_GiB", json_real((double)host->peak_bytes / gib));
    sb_bench_note(bench, stage, "host_steady_GiB", json_real((double)host->used_bytes / gib));
    if (bench->device->kind == SB_DEVICE_CPU)
        return;
    const sb_gpu_usage usage = sb_gpu_take_usage(bench->device);
    sb_bench_note(bench, stage, "device_peak_GiB", json_real((double)usage.peak_bytes / gib));
    sb_bench_note(bench, stage, "device_steady_GiB", json_real((double)usage.used_bytes / gib));
}

sb_status sb_bench_time(sb_bench *bench, sb_bench_stage stage, sb_error *err)
{
    if (!is_listed(bench->plan->only, stage.name, true))
        return SB_OK;
    sb_host *host = &bench->context->host;
    sb_device *device = bench->device;
    const int steps = SB_MIN(stage.steps ? stage.steps : bench->plan->repeats, MOST_STEPS);
    double times_s[1 + MOST_STEPS], total_s = 0, processor_s = 0;
    host->peak_bytes = host->used_bytes;
    if (device->kind != SB_DEVICE_CPU)
        sb_gpu_take_usage(device);
    for (int step = 0; step <= steps; step++) {
        SB_TRY(sb_report(host, stage.name, (double)step / (steps + 1), err));
        if (stage.prepare)
            SB_TRY(stage.prepare(bench, stage.state, step, err));
        SB_TRY(device->memory->wait(device, err));
        const clock_t start_ticks = clock();
        const double start_s = sb_now_s();
        SB_TRY(stage.run(bench, stage.state, step, err));
        SB_TRY(device->memory->wait(device, err));
        times_s[step] = sb_now_s() - start_s;
        total_s += step ? times_s[step] : 0;
        processor_s += step ? (double)(clock() - start_ticks) / CLOCKS_PER_SEC : 0;
    }
    const double median_s = sb_quantile(times_s + 1, (size_t)steps, 0.5);
    /* The nearest rank, so that of a few runs it is the slowest. */
    const double slow_s =
        sb_quantile(times_s + 1, (size_t)steps, fmin(1, (ceil(0.9 * steps) - 0.5) / fmax(steps - 1, 1)));
    json_object_set_new(json_object_get(bench->report, "stages"), stage.name,
                        json_pack("{sfsfsfsfsi}", "p50_ms", 1e3 * median_s, "p90_ms", 1e3 * slow_s, "mean_ms",
                                  1e3 * total_s / steps, "processor_ms", 1e3 * processor_s / steps, "steps", steps));
    if (stage.bytes > 0) {
        const double floor_s = stage.bytes / bench->bytes_per_s;
        sb_bench_note(bench, stage.name, "floor_ms", sb_json_number(1e3 * floor_s));
        sb_bench_note(bench, stage.name, "share_of_floor", sb_json_number(floor_s / median_s));
    }
    note_memory(bench, stage.name);
    return SB_OK;
}
