/* The calls that differ between CUDA and OpenCL. Handles are opaque, and `self` is the driver's own state. */
#pragma once
#include "device/gpu/gpu.h"

/* A file of kernels/, embedded by the build. */
typedef struct {
    const char *name;
    const unsigned char *text;   /* with its includes pasted in, for OpenCL */
    const unsigned char *binary; /* compiled for CUDA; NULL in a build without it */
} sb_gpu_source;

extern const sb_gpu_source sb_gpu_sources[]; /* ends with a row that has no name */

enum { SB_GPU_MOST_ARGUMENTS = 24, SB_GPU_DEFINES_BYTES = 128 };

typedef struct {
    const char *name;
    bool compiles; /* from text at run time, so that it pays to load only the wanted kernels of a file */
    /* On failure too, *self is to be closed unless it is NULL. */
    sb_status (*open)(sb_host *, const sb_gpu_request *, void **self, sb_gpu_traits *, sb_error *);
    void (*close)(void *self);
    sb_status (*wait)(void *self, sb_error *);

    sb_status (*allocate)(void *self, size_t bytes, void **buffer, sb_error *);
    void (*release)(void *self, void *buffer);
    /* These two only queue the copy, and the host's side is pinned. */
    sb_status (*write)(void *self, void *buffer, size_t offset_bytes, const void *from, size_t bytes, sb_error *);
    sb_status (*read)(void *self, void *buffer, size_t offset_bytes, void *to, size_t bytes, sb_error *);

    sb_status (*pin)(void *self, size_t bytes, void **pin, void **host, sb_error *);
    void (*unpin)(void *self, void *pin, void *host);
    /* As sb_staging_send() and sb_staging_join(). */
    sb_status (*send)(void *self, void *buffer, const void *pinned, size_t bytes, sb_error *);
    sb_status (*join)(void *self, sb_error *);

    /* `defines` are compiler options that choose the kernels, as SB_WANTED in kernels/prelude.h reads them. */
    sb_status (*load)(void *self, const sb_gpu_source *, const char *defines, void **program, sb_error *);
    void (*unload)(void *self, void *program);
    sb_status (*find)(void *self, void *program, const char *name, void **kernel, sb_error *);
    void (*drop)(void *self, void *kernel);
    sb_status (*launch)(void *self, void *kernel, sb_grid, const sb_argument *, size_t count, sb_error *);

    /* `rank` is 1 or 2, and no size is 1. Rows come first. */
    sb_status (*plan)(void *self, int rank, const int *size, size_t count, void **plan, sb_error *);
    sb_status (*transform)(void *self, void *plan, void *buffer, sb_error *);
    void (*unplan)(void *self, void *plan);

    /* As in gpu.h. Both are NULL where no vendor has a BLAS for float16 with float32 sums. */
    bool (*has_blas)(void *self);
    sb_status (*gemm)(void *self, const sb_gemm *, sb_error *);
} sb_gpu_driver;

extern const sb_gpu_driver sb_cuda_driver, sb_opencl_driver;

/* For a table of a library's functions, each member named and typed after its function. The name passes through the
 * header's macros first, which pick versioned symbols such as cuMemAlloc_v2. */
#define SB_FUNCTION_MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
#define SB_FUNCTION_SYMBOL(name) SB_FUNCTION_QUOTED(name),
#define SB_FUNCTION_QUOTED(name) #name

/* Loads the first of `files` that exists, for good, and fills `table` with the `symbols`. Both lists end with NULL. */
sb_status sb_load_library(const char *const *files, const char *const *symbols, void *table, const char *advice,
                          sb_error *err);
