/* The benchmark's course, and the streaming read that its stages are measured against. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/gpu/gpu.h"
#include "result/result.h"
#include "stages/stages.h"

static void close_all(sb_bench *bench)
{
    sb_scan_close(bench->scan);
    sb_context_destroy(bench->context);
    bench->scan = NULL;
    bench->context = NULL;
}

double sb_bench_counts_bytes(const sb_bench *bench)
{
    const sb_scan_info *info = sb_scan_describe(bench->scan);
    return (double)sb_area(info->scan) * (double)sb_area(info->detector) * (double)sb_type_bytes(info->type);
}

sb_status sb_bench_open(sb_bench *bench, const sb_options *options, sb_error *err)
{
    close_all(bench);
    SB_TRY(sb_context_create(options, &bench->context, err));
    sb_context_on_progress(bench->context, bench->progress, bench->user);
    SB_TRY(sb_scan_open(bench->context, bench->plan->path, options, &bench->scan, err));
    return sb_context_device(bench->context, sb_bench_counts_bytes(bench), &bench->device, err);
}

static sb_status read_once(sb_bench *bench, const sb_buffer *buffer, sb_error *err)
{
    return bench->device->kind == SB_DEVICE_CPU ? sb_cpu_stream(bench->device, buffer, err)
                                                : sb_gpu_read_through(bench->device, buffer, err);
}

/* The best of several reads of a buffer that no cache holds. It is written first, or all its pages might be one. */
static sb_status time_reads(sb_bench *bench, sb_buffer *buffer, sb_error *err)
{
    SB_TRY(bench->device->memory->clear(bench->device, buffer, err));
    for (int i = 0; i < 8; i++) {
        const double start_s = sb_now_s();
        SB_TRY(read_once(bench, buffer, err));
        bench->bytes_per_s = fmax(bench->bytes_per_s, (double)buffer->bytes / (sb_now_s() - start_s));
    }
    return SB_OK;
}

static sb_status find_floor(sb_bench *bench, sb_error *err)
{
    sb_device *device = bench->device;
    const size_t room = SB_MIN(device->memory->room_bytes(device) / 2, device->memory->largest_bytes(device));
    sb_buffer buffer;
    SB_TRY(device->memory->allocate(device, SB_MIN((size_t)1 << 30, room >> 20 << 20), "the streaming read", &buffer,
                                    err));
    const sb_status status = time_reads(bench, &buffer, err);
    device->memory->release(device, &buffer);
    return status;
}

static void describe(sb_bench *bench)
{
    const sb_scan_info *info = sb_scan_describe(bench->scan);
    json_t *machine = json_pack("{sssisf}", "device", bench->device->name, "threads", bench->context->host.threads,
                                "stream_GB_per_s", bench->bytes_per_s / 1e9);
    if (bench->device->kind != SB_DEVICE_CPU) {
        const sb_gpu_traits *traits = sb_gpu_traits_of(bench->device);
        json_object_set_new(machine, "driver", sb_json_text(traits->driver));
        json_object_set_new(machine, "device_start_ms", json_real(1e3 * bench->context->gpu_start_s));
        json_object_set_new(machine, "device_others_GiB", json_real((double)traits->others_bytes / (1 << 30)));
    }
    json_object_set_new(bench->report, "machine", machine);
    json_object_set_new(bench->report, "scan",
                        json_pack("{s[ii]s[ii]ss}", "scan", info->scan[0], info->scan[1], "detector", info->detector[0],
                                  info->detector[1], "dtype", sb_type_name(info->type)));
}

static sb_status run(sb_bench *bench, sb_bytes *report, sb_error *err)
{
    SB_TRY(sb_bench_open(bench, &bench->options, err));
    SB_TRY(find_floor(bench, err));
    describe(bench);
    json_object_set_new(bench->report, "stages", json_object());
    SB_TRY(sb_bench_job(bench, err));
    SB_TRY(sb_bench_images(bench, err));
    SB_TRY(sb_bench_narrow(bench, err));
    SB_TRY(sb_bench_interaction(bench, err));
    SB_TRY(sb_bench_long_jobs(bench, err));
    if (json_object_size(json_object_get(bench->report, "stages")) == 0)
        return sb_fail(err, SB_BAD_OPTION,
                       "--only %s names no stage; a run without it shows all but those of --only job",
                       bench->plan->only);
    if (!(report->data = json_dumps(bench->report, JSON_INDENT(1))))
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for the report; close other programs");
    report->size = strlen(report->data);
    return SB_OK;
}

sb_status sb_benchmark(const sb_bench_plan *plan, const sb_options *options, sb_progress progress, void *user,
                       sb_bytes *report, sb_error *err)
{
    *report = (sb_bytes){0};
    if (plan->repeats < 1)
        return sb_fail(err, SB_BAD_OPTION, "--repeats must be at least 1");
    sb_bench bench = {.plan = plan, .options = sb_options_or_defaults(options), .progress = progress, .user = user};
    bench.report = json_pack("{siss}", "format", 1, "version", sb_version());
    const sb_status status = run(&bench, report, err);
    close_all(&bench);
    json_decref(bench.report);
    return status;
}
