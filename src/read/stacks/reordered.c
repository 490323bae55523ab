/* Arrays whose axes are stored in another order than ours. */
#include <string.h>

#include "read/source.h"

enum { BLOCK = 32 };

/* Strides are in values. */
static inline void transpose_as(const uint8_t *restrict in, size_t in_stride, uint8_t *restrict out, size_t out_stride,
                                size_t rows, size_t columns, size_t value_bytes)
{
    for (size_t row0 = 0; row0 < rows; row0 += BLOCK)
        for (size_t column = 0; column < columns; column++)
            for (size_t row = row0; row < SB_MIN(rows, row0 + BLOCK); row++)
                memcpy(out + (column * out_stride + row) * value_bytes, in + (row * in_stride + column) * value_bytes,
                       value_bytes);
}

/* Each branch lets the compiler see a constant size. */
static void transpose(const void *in, size_t in_stride, void *out, size_t out_stride, size_t rows, size_t columns,
                      size_t value_bytes)
{
    if (value_bytes == 1)
        transpose_as(in, in_stride, out, out_stride, rows, columns, 1);
    else if (value_bytes == 2)
        transpose_as(in, in_stride, out, out_stride, rows, columns, 2);
    else if (value_bytes == 4)
        transpose_as(in, in_stride, out, out_stride, rows, columns, 4);
    else
        transpose_as(in, in_stride, out, out_stride, rows, columns, 8);
}

/* ---- The detector's axes first: the file is an image of the scan for each detector pixel ---- */

typedef struct {
    sb_frames stack;
    sb_source *source;
    sb_frames *stored;
    size_t images_per_frame; /* of the stored stack */
    size_t stored_scan[2];
    bool swap_scan, in_parts;
    sb_tiles tiles; /* each a band of positions by a group of pixels */
} by_pixel;

static sb_status read_images(const by_pixel *p, size_t pixel, size_t pixels, size_t position, size_t positions,
                             size_t stride, uint8_t *images, sb_error *err)
{
    const size_t per_frame = p->images_per_frame;
    if (!p->in_parts)
        return p->stored->read(p->stored, pixel / per_frame, pixels / per_frame, images, err);
    for (size_t i = 0; i < pixels; i++)
        SB_TRY(p->stored->read_part(p->stored, (pixel + i) / per_frame,
                                    (pixel + i) % per_frame * p->stack.count + position, positions,
                                    images + i * stride * p->tiles.value_bytes, err));
    return SB_OK;
}

/* Where the scan is stored column by column, each column's share of the band goes to every so-manyth position. */
static void spread_columns(const by_pixel *p, const uint8_t *images, size_t pixels, size_t position, size_t positions,
                           uint8_t *out)
{
    const size_t columns = p->stored_scan[0], rows = p->stored_scan[1];
    const size_t group = p->tiles.tile[3], bytes = p->tiles.value_bytes;
    for (size_t at = 0; at < SB_MIN(columns, positions); at++) {
        const size_t row = (position + at) / columns, column = (position + at) % columns;
        transpose(images + (column * rows + row) * bytes, p->stack.count, out + at * group * bytes, columns * group,
                  pixels, sb_div_up(positions - at, columns), bytes);
    }
}

static sb_status fetch_tile(void *user, size_t index, void *out, sb_error *err)
{
    const by_pixel *p = user;
    const sb_tiles *t = &p->tiles;
    const size_t pixel = index % sb_tiles_along(t, 3) * t->tile[3],
                 position = index / sb_tiles_along(t, 3) * t->tile[1];
    const size_t pixels = SB_MIN(t->tile[3], t->shape[3] - pixel),
                 positions = SB_MIN(t->tile[1], t->shape[1] - position);
    const size_t stride = p->in_parts ? positions + BLOCK : p->stack.count; /* padded, to spread over the cache */
    uint8_t *images = sb_source_borrow(p->source, pixels * stride * t->value_bytes, err);
    if (!images)
        return SB_NO_MEMORY;
    const sb_status status = read_images(p, pixel, pixels, position, positions, stride, images, err);
    if (status == SB_OK && p->swap_scan)
        spread_columns(p, images, pixels, position, positions, out);
    else if (status == SB_OK)
        transpose(images + (p->in_parts ? 0 : position) * t->value_bytes, stride, out, t->tile[3], pixels, positions,
                  t->value_bytes);
    return sb_source_give_back(p->source, images, status);
}

static sb_status read_by_pixel(sb_frames *stack, size_t first, size_t frames, void *out, sb_error *err)
{
    return sb_tiles_read(&((by_pixel *)stack)->tiles, first, frames, out, err);
}

sb_status sb_frames_detector_first(sb_source *source, bool swap_scan, sb_frames **stack, sb_error *err)
{
    by_pixel *p = NULL;
    SB_NEW_IN(p, &source->scope, 1, "a reader", err);
    const size_t *shape = source->shape, columns = source->rank == 4 ? shape[3] : 1;
    *p = (by_pixel){
        .stack = {.count = shape[2] * columns,
                  .size = {(int)shape[0], (int)shape[1]},
                  .type = source->stack->type,
                  .read = read_by_pixel},
        .source = source,
        .stored = source->stack,
        .images_per_frame = sb_area(source->stack->size) / (shape[2] * columns),
        .stored_scan = {shape[2], columns},
        .swap_scan = swap_scan,
        .in_parts = source->stack->read_part && !swap_scan,
    };
    /* Without partial reads each band costs a pass over the file, so it is made as large as is safe. */
    const size_t room_bytes = sb_room_bytes(source->scope.host), pixels = sb_area(p->stack.size);
    const size_t band_bytes = p->in_parts ? SB_MIN(room_bytes / 16, (size_t)256 << 20) : room_bytes / 3;
    const size_t bands = sb_div_up(p->stack.count, SB_MAX(1, band_bytes / sb_frame_bytes(&p->stack)));
    const size_t value_bytes = sb_type_bytes(p->stack.type);
    const size_t group = sb_round_up(SB_MIN(pixels, 128 / value_bytes), p->in_parts ? 1 : p->images_per_frame);
    p->tiles = (sb_tiles){.shape = {1, p->stack.count, 1, pixels},
                          .tile = {1, sb_div_up(p->stack.count, bands), 1, group},
                          .value_bytes = value_bytes,
                          .fetch = fetch_tile,
                          .user = p};
    *stack = &p->stack;
    return sb_tiles_prepare(source, &p->tiles, err);
}

/* ---- Rows and columns exchanged ---- */

typedef struct {
    sb_frames stack;
    sb_source *source;
    sb_frames *stored;
    size_t stored_scan[2]; /* 0 if the scan keeps its order */
    bool swap_detector;
} swapped;

static sb_status transpose_frames(const swapped *s, uint8_t *frames, size_t count, sb_error *err)
{
    const size_t bytes = sb_frame_bytes(&s->stack), rows = (size_t)s->stack.size[1], columns = (size_t)s->stack.size[0];
    uint8_t *copy = sb_source_borrow(s->source, bytes, err);
    if (!copy)
        return SB_NO_MEMORY;
    for (uint8_t *frame = frames; frame < frames + count * bytes; frame += bytes)
        transpose(memcpy(copy, frame, bytes), columns, frame, rows, rows, columns, sb_type_bytes(s->stack.type));
    return sb_source_give_back(s->source, copy, SB_OK);
}

static sb_status read_swapped(sb_frames *stack, size_t first, size_t frames, void *out, sb_error *err)
{
    const swapped *s = (swapped *)stack;
    const size_t columns = s->stored_scan[0];
    if (!columns)
        SB_TRY(s->stored->read(s->stored, first, frames, out, err));
    for (size_t at = first; columns && at < first + frames; at++)
        SB_TRY(s->stored->read(s->stored, at % columns * s->stored_scan[1] + at / columns, 1,
                               (char *)out + (at - first) * sb_frame_bytes(stack), err));
    return s->swap_detector ? transpose_frames(s, out, frames, err) : SB_OK;
}

sb_status sb_frames_swapped(sb_source *source, const size_t *stored_scan, bool swap_detector, sb_frames **stack,
                            sb_error *err)
{
    sb_frames *stored = source->stack;
    swapped *s = NULL;
    SB_NEW_IN(s, &source->scope, 1, "a reader", err);
    *s = (swapped){
        .stack = {.count = stored->count,
                  .size = {stored->size[swap_detector], stored->size[!swap_detector]},
                  .type = stored->type,
                  .read = read_swapped},
        .source = source,
        .stored = stored,
        .stored_scan = {stored_scan ? stored_scan[0] : 0, stored_scan ? stored_scan[1] : 0},
        .swap_detector = swap_detector,
    };
    *stack = &s->stack;
    return SB_OK;
}
