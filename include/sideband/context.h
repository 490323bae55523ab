/* Options, and the context that work runs in. */
#ifndef SIDEBAND_CONTEXT_H
#define SIDEBAND_CONTEXT_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Options: the command's, by their names without the dashes ---- */

typedef struct sb_options sb_options;

/* Which calls read an option. */
enum {
    SB_FOR_CONTEXT = 1,
    SB_FOR_READING = 2,
    SB_FOR_COUNTS = 4,
    SB_FOR_OPTICS = 8,
    SB_FOR_RECONSTRUCT = 16,
    SB_FOR_CONVERT = 32,
    SB_FOR_SESSION = 64,
    SB_FOR_SERIES = 128,
};

typedef struct {
    const char *name;  /* "semiangle" */
    const char *value; /* how help shows the value, or NULL for a switch */
    const char *help;
    unsigned uses; /* SB_FOR_... */
} sb_option;

/* Describes the options in turn; NULL past the last. */
SB_API const sb_option *sb_option_at(size_t index);
/* Starts from a copy of `like`, or from the defaults if that is NULL. Calls also take NULL for the defaults. */
SB_API sb_status sb_options_create(const sb_options *like, sb_options **options, sb_error *err);
/* A switch takes NULL, "true" or "false". */
SB_API sb_status sb_options_set(sb_options *options, const char *name, const char *value, sb_error *err);
SB_API void sb_options_destroy(sb_options *options);

/* ---- Contexts: threads, a memory limit and a device ---- */

/* One thread at a time may use a context and the scans and sessions made from it. It must outlive them. */
typedef struct sb_context sb_context;

/* Called every few milliseconds, on the thread that made the call in progress. Returning false cancels that call. */
typedef bool (*sb_progress)(void *user, const char *stage, double fraction);
/* The stage that interrupts another while OpenCL compiles a kernel. The next call may come seconds later. */
#define SB_STAGE_COMPILING "compiling"

SB_API sb_status sb_context_create(const sb_options *options, sb_context **context, sb_error *err);
SB_API void sb_context_on_progress(sb_context *context, sb_progress progress, void *user);
SB_API void sb_context_destroy(sb_context *context);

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

#ifdef __cplusplus
}
#endif

#endif
