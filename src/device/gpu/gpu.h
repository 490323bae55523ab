/* A GPU as a device, and what its steps are built from. The steps and their kernels exist once; cuda.c and opencl.c
 * only carry out the calls in driver.h. All work goes into one queue, and runs in order. */
#pragma once
#include "base/numbers.h"
#include "device/device.h"

typedef struct {
    sb_device_kind kind;      /* SB_DEVICE_CUDA or SB_DEVICE_OPENCL */
    bool only_real;           /* refuse an OpenCL device that is no GPU */
    size_t limit_bytes;       /* use no more of the card than this; 0 for all that is free */
    size_t card_bytes;        /* act as a card of this size, whose buffers hold a quarter of it; 0 for the real one */
    const char *cache_folder; /* for compiled programs; NULL for the user's cache, and "" for none */
} sb_gpu_request;

/* Takes the best device of the kind. Close it with its memory->close(). */
sb_status sb_gpu_open(sb_host *host, const sb_gpu_request *request, sb_device **device, sb_error *err);

typedef struct {
    char name[96];
    char driver[64]; /* its version */
    size_t memory_bytes, largest_bytes;
    size_t others_bytes; /* in use at the start, beyond 1 GiB allowed for the driver itself; 0 if unknown */
    size_t cache_bytes;  /* of the last level */
    int cores;           /* multiprocessors or compute units */
    bool real;           /* a GPU, and not a processor that stands in for one */
    bool shares_memory;  /* with the host */
} sb_gpu_traits;

const sb_gpu_traits *sb_gpu_traits_of(const sb_device *device);

typedef struct {
    size_t used_bytes, peak_bytes;
} sb_gpu_usage;

/* Of the device's buffers. The peak is that since the last call. */
sb_gpu_usage sb_gpu_take_usage(sb_device *device);

/* ---- Kernels ---- */

/* The most threads in a group that every GPU allows. */
enum { SB_GPU_THREADS = 256 };

typedef struct {
    size_t groups;
    int threads; /* in each group; keep it the same for one kernel, since some drivers compile anew for each */
} sb_grid;

/* At least `count` threads, in full groups. */
static inline sb_grid sb_grid_of(size_t count)
{
    return (sb_grid){sb_div_up(count, SB_GPU_THREADS), SB_GPU_THREADS};
}

/* `count` times the groups that hold `each` threads. */
static inline sb_grid sb_grid_of_each(size_t count, size_t each)
{
    return (sb_grid){count * sb_div_up(each, SB_GPU_THREADS), SB_GPU_THREADS};
}

/* Into how many slices, from 1 to `most`, to cut a sum so that its threads keep the whole GPU busy. */
size_t sb_gpu_split_count(const sb_device *device, size_t threads, size_t most);

typedef struct {
    const void *value;
    size_t bytes;
} sb_argument;

/* An argument's type must be the kernel's own: nothing is converted. An empty buffer becomes a null pointer. */
#define SB_ARG_BUFFER(buffer)             \
    {                                     \
        &(buffer)->handle, sizeof(void *) \
    }
#define SB_ARG_INT(x)               \
    {                               \
        &(int32_t){(int32_t)(x)}, 4 \
    }
#define SB_ARG_LONG(x)              \
    {                               \
        &(int64_t){(int64_t)(x)}, 8 \
    }
#define SB_ARG_FLOAT(x)         \
    {                           \
        &(float){(float)(x)}, 4 \
    }
#define SB_ARG_STRUCT(pointer)     \
    {                              \
        pointer, sizeof *(pointer) \
    }

/* Queues the kernel "FILE.NAME" of kernels/FILE.cl. It is compiled or loaded when it is first used. */
sb_status sb_gpu_launch(sb_device *device, const char *kernel, sb_grid grid, const sb_argument *arguments, size_t count,
                        sb_error *err);
#define SB_LAUNCH(device, kernel, grid, err, ...)                           \
    sb_gpu_launch(device, kernel, grid, (const sb_argument[]){__VA_ARGS__}, \
                  sizeof((const sb_argument[]){__VA_ARGS__}) / sizeof(sb_argument), err)

/* A desktop resets a GPU that spends seconds in one kernel, and users must be able to cancel. So keep a launch within
 * this many terms, of about a hundred operations each. */
size_t sb_gpu_launch_terms(const sb_device *device);
/* Call it before queueing so many terms. It waits if the queue has grown long, and polls for cancellation. */
sb_status sb_gpu_pace(sb_device *device, size_t terms, sb_error *err);

/* Reads a buffer once and waits: the floor under any step that reads as many bytes. */
sb_status sb_gpu_read_through(sb_device *device, const sb_buffer *buffer, sb_error *err);

/* Queues the unnormalised forward DFT, in place, of the first `count` row-major arrays of interleaved complex floats.
 * Plans are kept by size and count, so use few counts. */
sb_status sb_gpu_fft2(sb_device *device, const sb_buffer *arrays, const int size[2], size_t count, sb_error *err);

/* sums[slice][i][j] is the product of row i of `a` and row j of `b` over that slice of their columns. Both hold rows of
 * slices * depth float16s. The sums are float32, and so is the arithmetic. */
typedef struct {
    sb_buffer a, b, sums;
    int a_rows, b_rows, slices, depth;
} sb_gemm;

/* Whether the vendor's BLAS is there. The first call loads it, which is slow. */
bool sb_gpu_has_blas(sb_device *device);
/* Queues the product, if it is. */
sb_status sb_gpu_gemm(sb_device *device, const sb_gemm *gemm, sb_error *err);

/* ---- Work space ---- */

/* Two slots for pieces, and the rest for lists and other small things. */
enum { SB_PIECE_SLOT = 0, SB_LIST_SLOT = 2, SB_GPU_SCRATCHES = 12 };

/* A step's temporaries, with any contents. They are kept between steps, because allocating stalls the queue, and last
 * until the same slot is asked for again. Do not release them. */
sb_status sb_gpu_scratch(sb_device *device, int slot, size_t bytes, sb_buffer *scratch, sb_error *err);
/* The same, filled from the host. */
sb_status sb_gpu_scratch_from(sb_device *device, int slot, const void *from, size_t bytes, sb_buffer *scratch,
                              sb_error *err);
/* How much a step that can work in pieces should ask for in one slot. room_bytes() leaves space for it. */
size_t sb_gpu_piece_bytes(const sb_device *device);
/* How many of `count` items that is, but at least one. */
size_t sb_gpu_piece_items(const sb_device *device, size_t item_bytes, size_t count);

/* ---- Uploads that overlap with kernels ---- */

typedef struct {
    void *host, *handle;
    size_t bytes;
} sb_pinned;

/* Pinned host memory and its copy on the device. In turn: fill the first, send it, join, and queue the kernels that
 * read `on_device`. Leave it alone until those have run. With several, the host, the bus and the device all work at
 * once. */
typedef struct {
    sb_pinned pinned;
    sb_buffer on_device;
} sb_staging_buffer;

sb_status sb_staging_create(sb_device *device, size_t bytes, const char *what, sb_staging_buffer *staging,
                            sb_error *err);
/* Starts copying at once, beside the queue. */
sb_status sb_staging_send(sb_device *device, sb_staging_buffer *staging, size_t bytes, sb_error *err);
/* What is queued from now on waits for all that was sent. */
sb_status sb_staging_join(sb_device *device, sb_error *err);
void sb_staging_release(sb_device *device, sb_staging_buffer *staging);
