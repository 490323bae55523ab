/* The counts on a GPU; kernels/layout.h has their format. */
#pragma once
#include "device/gpu/gpu.h"
#include "device/gpu/kernels/layout.h"
#include "device/image_steps.h"

/* Enough for a quarter of a terabyte on a card whose buffers hold 4 GiB. */
enum { SB_MOST_SLABS = 64 };

typedef struct {
    sb_buffer words;
    size_t used_words;
    int first_run, end_run;
} sb_slab;

struct sb_store {
    sb_store_shape shape;
    sb_buffer blank, fill; /* a view's own; it borrows the rest */
    sb_buffer slots, index;
    sb_slab slabs[SB_MOST_SLABS];
    int slab_count;
    struct sb_loader *loader; /* until the last frame is in */
};

/* As STORE_PARAMETERS in kernels/store.h. */
#define SB_ARG_STORE(store, slab)                                                                   \
    SB_ARG_STRUCT(&(store)->shape), SB_ARG_BUFFER(&(store)->slots), SB_ARG_BUFFER(&(store)->index), \
        SB_ARG_BUFFER(&(slab)->words), SB_ARG_BUFFER(&(store)->blank), SB_ARG_BUFFER(&(store)->fill)

/* As in sb_count_steps. */
sb_status sb_gpu_begin_store(sb_device *device, sb_load_job *job, sb_store **store, sb_error *err);
sb_status sb_gpu_append_frames(sb_device *device, sb_store *store, size_t end, sb_error *err);
void sb_gpu_release_store(sb_device *device, sb_store *store);
/* Frees what only loading needs. */
void sb_gpu_end_loader(sb_store *store);

/* An sb_plane_list in a GPU's memory, always with its starts. */
typedef struct {
    sb_buffer pixels, starts;
} sb_gpu_plane_list;

/* Queues the images of `count` planes over a region, as the real and imaginary parts of `pairs`. */
sb_status sb_gpu_decode_pairs(sb_device *device, const sb_store *store, sb_region region, const sb_gpu_plane_list *list,
                              size_t first, size_t count, const sb_buffer *pairs, sb_error *err);
