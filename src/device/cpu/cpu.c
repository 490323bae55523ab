#include "device/cpu/cpu.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/cpu/fourier.h"
#include "device/fit_steps.h"
#include "device/multislice_steps.h"
#include "device/narrow_steps.h"
#include "device/preview_steps.h"

enum { KEPT_LENGTHS = 8 };

typedef sb_status fft2_step(sb_device *, float *values, const int size[2], bool inverse, sb_error *);

typedef sb_status stream_step(sb_device *, const sb_buffer *, sb_error *);

typedef struct {
    int length;
    void *tables;
} fft_tables;

typedef struct {
    sb_device device;
    sb_cpu_level level;
    fft2_step *fft2;
    stream_step *stream;
    sb_buffer scratch;
    fft_tables kept[KEPT_LENGTHS]; /* the most recently used first */
} cpu;

static sb_status allocate(sb_device *device, size_t bytes, const char *what, sb_buffer *buffer, sb_error *err)
{
    void *memory = sb_alloc(device->host, bytes, 1, what, err);
    *buffer = (sb_buffer){memory, memory ? bytes : 0};
    return memory ? SB_OK : SB_NO_MEMORY;
}

static void release(sb_device *device, sb_buffer *buffer)
{
    sb_free(buffer->handle);
    *buffer = (sb_buffer){0};
}

static sb_status clear(sb_device *device, sb_buffer *buffer, sb_error *err)
{
    memset(buffer->handle, 0, buffer->bytes);
    return SB_OK;
}

static sb_status upload(sb_device *device, sb_buffer *to, size_t offset_bytes, const void *from, size_t bytes,
                        sb_error *err)
{
    memcpy((char *)to->handle + offset_bytes, from, bytes);
    return SB_OK;
}

static sb_status download(sb_device *device, const sb_buffer *from, size_t offset_bytes, void *to, size_t bytes,
                          sb_error *err)
{
    memcpy(to, (const char *)from->handle + offset_bytes, bytes);
    return SB_OK;
}

static size_t room_bytes(sb_device *device)
{
    return sb_room_bytes(device->host);
}

static sb_status wait_for_nothing(sb_device *device, sb_error *err)
{
    return SB_OK;
}

static void close_cpu(sb_device *device)
{
    cpu *self = device->state;
    release(device, &self->scratch);
    for (int i = 0; i < KEPT_LENGTHS; i++)
        sb_free(self->kept[i].tables);
    sb_free(self);
}

static const sb_memory_steps MEMORY = {allocate,   release,          clear,    upload, download, room_bytes,
                                       room_bytes, wait_for_nothing, close_cpu};

void *sb_cpu_scratch(sb_device *device, size_t bytes, sb_error *err)
{
    sb_buffer *scratch = &((cpu *)device->state)->scratch;
    if (!scratch->handle || scratch->bytes < bytes) {
        release(device, scratch);
        allocate(device, bytes, "the threads' work space", scratch, err);
    }
    return scratch->handle;
}

void sb_cpu_free_scratch(sb_device *device)
{
    release(device, &((cpu *)device->state)->scratch);
}

void **sb_cpu_fft_tables(sb_device *device, int length)
{
    fft_tables *kept = ((cpu *)device->state)->kept;
    size_t at = 0;
    while (at < KEPT_LENGTHS - 1 && kept[at].length != length)
        at++;
    fft_tables found = kept[at];
    if (found.length != length) {
        sb_free(found.tables);
        found = (fft_tables){length, NULL};
    }
    memmove(kept + 1, kept, at * sizeof *kept);
    kept[0] = found;
    return &kept[0].tables;
}

sb_status sb_fft2(sb_device *device, float *values, const int size[2], bool inverse, sb_error *err)
{
    return ((cpu *)device->state)->fft2(device, values, size, inverse, err);
}

sb_status sb_cpu_stream(sb_device *device, const sb_buffer *buffer, sb_error *err)
{
    return ((cpu *)device->state)->stream(device, buffer, err);
}

#define DECLARE_LEVEL(level)                                          \
    fft2_step sb_fft2_##level;                                        \
    stream_step sb_cpu_stream_##level;                                \
    extern const sb_count_steps sb_cpu_count_steps_##level;           \
    extern const sb_fit_steps sb_cpu_fit_steps_##level;               \
    extern const sb_image_steps sb_cpu_image_steps_##level;           \
    extern const sb_preview_steps sb_cpu_preview_steps_##level;       \
    extern const sb_multislice_steps sb_cpu_multislice_steps_##level; \
    extern const sb_narrow_steps sb_cpu_narrow_steps_##level
#define LEVEL(level, label)                                        \
    {                                                              \
        .device = {.counts = &sb_cpu_count_steps_##level,          \
                   .fit = &sb_cpu_fit_steps_##level,               \
                   .image = &sb_cpu_image_steps_##level,           \
                   .preview = &sb_cpu_preview_steps_##level,       \
                   .multislice = &sb_cpu_multislice_steps_##level, \
                   .narrow = &sb_cpu_narrow_steps_##level,         \
                   .name = {label}},                               \
        .fft2 = sb_fft2_##level, .stream = sb_cpu_stream_##level   \
    }

DECLARE_LEVEL(baseline);

#ifdef __x86_64__
DECLARE_LEVEL(avx2);
DECLARE_LEVEL(avx512);
static const cpu LEVELS[] = {LEVEL(baseline, "sse2"), LEVEL(avx2, "avx2"), LEVEL(avx512, "avx512")};

sb_cpu_level sb_cpu_best_level(void)
{
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
        return SB_CPU_BASELINE;
    const bool wide = __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512vpopcntdq") &&
                      __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("gfni");
    return wide ? SB_CPU_AVX512 : SB_CPU_AVX2;
}
#else
static const cpu LEVELS[] = {LEVEL(baseline, "neon")};

sb_cpu_level sb_cpu_best_level(void)
{
    return SB_CPU_BASELINE;
}
#endif

sb_status sb_cpu_open(sb_host *host, sb_cpu_level highest, sb_device **device, sb_error *err)
{
    cpu *self = NULL;
    SB_NEW(self, host, 1, "the CPU device", err);
    const cpu *level = &LEVELS[SB_MIN(highest, sb_cpu_best_level())];
    *self = *level;
    self->level = (sb_cpu_level)(level - LEVELS);
    self->device.memory = &MEMORY;
    self->device.host = host;
    self->device.kind = SB_DEVICE_CPU;
    self->device.state = self;
    snprintf(self->device.name, sizeof self->device.name, "cpu (%.8s, %d thread%s)", level->device.name, host->threads,
             host->threads == 1 ? "" : "s");
    *device = &self->device;
    return SB_OK;
}

sb_status sb_cpu_open_another(const sb_device *like, sb_device **device, sb_error *err)
{
    return sb_cpu_open(like->host, ((const cpu *)like->state)->level, device, err);
}
