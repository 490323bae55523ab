/* The kinds of sb_frames that formats are built from: frames in a file, and views that join, thin out or reorder
 * them. All lie in the source's scope. */
#pragma once
#include "base/input.h"
#include "base/numbers.h"
#include "read/array.h"
#include "read/reader.h"

/* ---- Uncompressed frames at even intervals in a file ---- */

typedef struct {
    uint64_t offset, gap_bytes;
    int size[2];
    sb_stored_type type;
} sb_flat_layout;

/* `planned` frames or, for 0, as many as there are. A file that is cut is noted with sb_source_lacks(). */
sb_status sb_frames_flat(sb_source *source, const sb_input *file, const sb_flat_layout *layout, size_t planned,
                         sb_frames **stack, sb_error *err);

/* ---- float16 ---- */

/* The type that stored values are moved as, before any widening. */
static inline sb_type sb_carrier_type(sb_stored_type type)
{
    return type.half ? SB_UINT16 : type.type;
}

/* Replaces a stack of float16 bit patterns by one of their values. */
sb_status sb_frames_widened(sb_scope *scope, sb_frames **stack, sb_error *err);

/* ---- Frames of other stacks, one after another ---- */

/* `frames` frames from `first` on; with a `run`, `gap` frames are left out after every `run`. */
typedef struct {
    sb_frames *stack;
    size_t first, frames, run, gap;
} sb_frames_part;

/* The parts, which are copied, must agree in size and type; `path` names them in the error. */
sb_status sb_frames_join(sb_scope *scope, const char *path, const sb_frames_part *parts, size_t count,
                         sb_frames **stack, sb_error *err);

/* As many frames as `stored` has, of which frame i is its frame picks[i]. The list is not kept. */
sb_status sb_frames_pick(sb_scope *scope, sb_frames *stored, const uint32_t *picks, sb_frames **stack, sb_error *err);
/* Reverses every second row, from the second on. */
sb_status sb_frames_serpentine(sb_scope *scope, sb_frames *stored, size_t columns, sb_frames **stack, sb_error *err);

/* ---- Other orders of axes ---- */

/* From source->stack, an array whose first two axes are the detector's. `swap_scan` exchanges the other two. */
sb_status sb_frames_detector_first(sb_source *source, bool swap_scan, sb_frames **stack, sb_error *err);
/* Transposes each frame of source->stack if `swap_detector`, and the scan if `stored_scan` gives its shape. */
sb_status sb_frames_swapped(sb_source *source, const size_t *stored_scan, bool swap_detector, sb_frames **stack,
                            sb_error *err);

/* ---- A 4-D array that comes in tiles ---- */

typedef struct sb_tile_cache sb_tile_cache;
typedef struct sb_tiles sb_tiles;

struct sb_tiles {
    size_t shape[4], tile[4], value_bytes;
    /* Fills a whole tile, on any thread. Tiles are numbered row-major. */
    sb_status (*fetch)(void *user, size_t index, void *out, sb_error *err);
    void *user;
    sb_tile_cache *cache;
};

/* Keeps tiles->cache if it is large enough, and makes one otherwise. */
sb_status sb_tiles_prepare(sb_source *source, sb_tiles *tiles, sb_error *err);
/* Frames are the last two axes. Reading them in order fetches each tile once, if the memory limit allows. */
sb_status sb_tiles_read(const sb_tiles *tiles, size_t first, size_t frames, void *out, sb_error *err);

static inline size_t sb_tiles_along(const sb_tiles *tiles, int axis)
{
    return sb_div_up(tiles->shape[axis], tiles->tile[axis]);
}

static inline size_t sb_tiles_per_frame(const sb_tiles *tiles)
{
    return sb_tiles_along(tiles, 2) * sb_tiles_along(tiles, 3);
}

static inline size_t sb_tile_count(const sb_tiles *tiles)
{
    return sb_tiles_along(tiles, 0) * sb_tiles_along(tiles, 1) * sb_tiles_per_frame(tiles);
}

static inline size_t sb_tile_bytes(const sb_tiles *tiles)
{
    return tiles->tile[0] * tiles->tile[1] * tiles->tile[2] * tiles->tile[3] * tiles->value_bytes;
}
