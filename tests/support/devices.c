#include "support/devices.h"

#include <stdlib.h>
#include <string.h>

#include "device/cpu/cpu.h"

static bool named(const char *kind)
{
    const char *kinds = getenv("SIDEBAND_TEST_DEVICES");
    return kinds && strstr(kinds, kind);
}

static bool chosen(const char *kind)
{
    return !getenv("SIDEBAND_TEST_DEVICES") || named(kind);
}

static void run_and_close(void (*test)(sb_device *device), sb_device *device)
{
    const sb_host *host = device->host;
    print_message("  on %s\n", device->name);
    test(device);
    device->memory->close(device);
    assert_int_equal(host->used_bytes, 0);
}

void on_every_gpu(sb_gpu_request request, void (*test)(sb_device *device))
{
    for (request.kind = SB_DEVICE_CUDA; request.kind <= SB_DEVICE_OPENCL; request.kind++) {
        const char *kind = request.kind == SB_DEVICE_CUDA ? "cuda" : "opencl";
        sb_error err;
        sb_host host;
        sb_device *device = NULL;
        if (!chosen(kind))
            continue;
        sb_host_init(&host, 3, 0);
        if (sb_gpu_open(&host, &request, &device, &err) == SB_OK)
            run_and_close(test, device);
        else if (named(kind))
            fail_msg("%s: %s", kind, err.message);
        sb_host_finish(&host);
    }
}

void on_every_device(void (*test)(sb_device *device))
{
    for (sb_cpu_level level = SB_CPU_BASELINE; chosen("cpu") && level <= sb_cpu_best_level(); level++) {
        sb_error err;
        sb_host host;
        sb_device *device = NULL;
        sb_host_init(&host, 3, 0);
        assert_ok(sb_cpu_open(&host, level, &device, &err));
        run_and_close(test, device);
        sb_host_finish(&host);
    }
    on_every_gpu((sb_gpu_request){0}, test);
}
