#pragma once
#include "device/device.h"

struct sb_context {
    sb_host host;
    sb_device_kind wanted;
    size_t given_limit_bytes; /* --memory, or 0 */
    size_t allowed_bytes;     /* the limit that jobs are held to; the host's is never too low to open a scan */
    sb_device *cpu, *gpu;
    const char *no_gpu_reason; /* NULL until "auto" has looked, which it does once */
    double gpu_start_s;
    sb_pass_callback on_pass;
    void *on_pass_user;
    char note[256];
    double narrow_crossovers[2][6]; /* narrow/crossover.c's; 0 until measured */
};

/* What stands in when a caller lends no context: it starts no thread, and has no memory limit. */
sb_status sb_context_create_serial(sb_context **context, sb_error *err);
/* Fails, naming the least limit that would do, unless so many more bytes fit. */
sb_status sb_context_require(const sb_context *context, double bytes, sb_error *err);
/* The device for a job that works through this many bytes of counts. The context owns it. */
sb_status sb_context_device(sb_context *context, double job_bytes, sb_device **device, sb_error *err);
