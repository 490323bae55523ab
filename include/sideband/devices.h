#ifndef SIDEBAND_DEVICES_H
#define SIDEBAND_DEVICES_H

#include "core.h"

/* ---- Devices ---- */

typedef struct {
    char name[128];      /* "cuda (NVIDIA H100)" */
    size_t memory_bytes; /* what a job may use there */
    bool is_gpu;         /* false for the CPU, and for a processor behind OpenCL */
    double start_s;      /* how long it took to start */
} sb_device_info;

/* Starts the device that the option "device" names, so that later calls do not wait for it, and describes it. "auto"
 * gives what it would take for a large scan. */
SB_API sb_status sb_context_start_device(sb_context *context, sb_device_info *info, sb_error *err);
/* The device that the latest job got and, if "auto" passed over the GPU, why. Empty before the first job. The text
 * belongs to the context. */
SB_API const char *sb_context_device_note(const sb_context *context);

#endif
