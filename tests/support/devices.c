#include "support/devices.h"

#include <stdlib.h>
#include <string.h>

#include "device/cpu/cpu.h"

static const char *const KINDS[] = {[SB_DEVICE_CPU] = "cpu", [SB_DEVICE_CUDA] = "cuda", [SB_DEVICE_OPENCL] = "opencl"};

/* A bit for each kind that SIDEBAND_TEST_DEVICES names, or 0 if it is not set. */
static unsigned named_kinds(void)
{
    unsigned kinds = 0;
    for (const char *word = getenv("SIDEBAND_TEST_DEVICES"); word && *word;) {
        const size_t length = strcspn(word, ",");
        size_t kind = SB_DEVICE_CPU;
        while (kind < SB_COUNT(KINDS) && (strlen(KINDS[kind]) != length || strncmp(word, KINDS[kind], length) != 0))
            kind++;
        if (kind == SB_COUNT(KINDS))
            fail_msg("SIDEBAND_TEST_DEVICES names \"%.*s\"; give cpu, cuda or opencl, with commas", (int)length, word);
        kinds |= 1U << kind;
        word += length + (word[length] == ',');
    }
    return kinds;
}

static bool chosen(sb_device_kind kind)
{
    return !named_kinds() || named_kinds() >> kind & 1;
}

static void run_and_close(void (*test)(sb_device *device), sb_device *device)
{
    const sb_host *host = device->host;
    print_message("  on %s\n", device->name);
    test(device);
    device->memory->close(device);
    assert_int_equal(host->used_bytes, 0);
}

/* Returns whether the test ran. */
static bool try_on_gpu(sb_device_kind kind, sb_gpu_request request, void (*test)(sb_device *device))
{
    sb_error err;
    sb_host host;
    sb_device *device = NULL;
    if (!chosen(kind))
        return false;
    request.kind = kind;
    sb_host_init(&host, 3, 0);
    const bool opened = sb_gpu_open(&host, &request, &device, &err) == SB_OK;
    if (opened)
        run_and_close(test, device);
    else if (named_kinds())
        fail_msg("%s: %s", KINDS[kind], err.message);
    else
        print_message("  skipped on %s: %s\n", KINDS[kind], err.message);
    sb_host_finish(&host);
    return opened;
}

static bool try_on_gpus(sb_gpu_request request, void (*test)(sb_device *device))
{
    const bool on_cuda = try_on_gpu(SB_DEVICE_CUDA, request, test);
    return try_on_gpu(SB_DEVICE_OPENCL, request, test) || on_cuda;
}

void on_gpu(sb_gpu_request request, void (*test)(sb_device *device))
{
    if (!try_on_gpu(request.kind, request, test))
        skip();
}

void on_every_gpu(sb_gpu_request request, void (*test)(sb_device *device))
{
    if (!try_on_gpus(request, test))
        skip();
}

void on_every_device(void (*test)(sb_device *device))
{
    for (sb_cpu_level level = SB_CPU_BASELINE; chosen(SB_DEVICE_CPU) && level <= sb_cpu_best_level(); level++) {
        sb_error err;
        sb_host host;
        sb_device *device = NULL;
        sb_host_init(&host, 3, 0);
        assert_ok(sb_cpu_open(&host, level, &device, &err));
        run_and_close(test, device);
        sb_host_finish(&host);
    }
    try_on_gpus((sb_gpu_request){0}, test);
}

sb_buffer buffer_of(sb_device *device, const void *values, size_t bytes)
{
    sb_error err;
    sb_buffer buffer;
    assert_ok(sb_buffer_of(device, values, bytes, "a test", &buffer, &err));
    return buffer;
}
