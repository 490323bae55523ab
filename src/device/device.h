/* A CPU or GPU, as the code above sees it: memory, and one table of fused steps. Steps return once their host
 * arguments may be reused and their host results are there; work on device buffers may still be queued. */
#pragma once
#include "base/host.h"

typedef struct sb_device sb_device;

/* Device memory. On the CPU the handle is its address. */
typedef struct {
    void *handle;
    size_t bytes;
} sb_buffer;

typedef struct {
    /* Zeroed. On failure *buffer is empty, and releasing an empty buffer does nothing. */
    sb_status (*allocate)(sb_device *, size_t bytes, const char *what, sb_buffer *buffer, sb_error *);
    void (*release)(sb_device *, sb_buffer *buffer);
    sb_status (*clear)(sb_device *, sb_buffer *buffer, sb_error *);
    sb_status (*upload)(sb_device *, sb_buffer *to, size_t offset_bytes, const void *from, size_t bytes, sb_error *);
    sb_status (*download)(sb_device *, const sb_buffer *from, size_t offset_bytes, void *to, size_t bytes, sb_error *);
    /* What may still be allocated: in all, and in one buffer. */
    size_t (*room_bytes)(sb_device *);
    size_t (*largest_bytes)(sb_device *);
    /* Waits for queued work. */
    sb_status (*wait)(sb_device *, sb_error *);
    void (*close)(sb_device *);
} sb_memory_steps;

typedef enum { SB_DEVICE_AUTO, SB_DEVICE_CPU, SB_DEVICE_CUDA, SB_DEVICE_OPENCL } sb_device_kind;

struct sb_device {
    const sb_memory_steps *memory;
    const struct sb_count_steps *counts;          /* count_steps.h */
    const struct sb_fit_steps *fit;               /* fit_steps.h */
    const struct sb_image_steps *image;           /* image_steps.h */
    const struct sb_preview_steps *preview;       /* preview_steps.h */
    const struct sb_narrow_steps *narrow;         /* narrow_steps.h */
    const struct sb_multislice_steps *multislice; /* multislice_steps.h */
    sb_host *host;
    sb_device_kind kind;
    char name[128]; /* for users: "cpu (avx2, 8 threads)" */
    void *state;    /* the back end's own */
};

/* Zeroed, unless there are values to put in it. */
static inline sb_status sb_buffer_of(sb_device *device, const void *values, size_t bytes, const char *what,
                                     sb_buffer *buffer, sb_error *err)
{
    SB_TRY(device->memory->allocate(device, bytes, what, buffer, err));
    return values ? device->memory->upload(device, buffer, 0, values, bytes, err) : SB_OK;
}
