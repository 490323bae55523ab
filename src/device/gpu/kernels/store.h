/* Reads the store; layout.h has its format. A kernel sees one slab, and is launched for that slab's runs. */
#ifndef SB_GPU_STORE_H
#define SB_GPU_STORE_H

#include "device/gpu/kernels/numbers.h"

typedef struct {
    sb_store_shape shape;
    SB_GLOBAL const int *slots; /* for each pixel, its place among the stored ones, or -1 */
    SB_GLOBAL const uint2 *index;
    SB_GLOBAL const uint32_t *slab;
    SB_GLOBAL const uint8_t *blank; /* as in sb_shift, if shape.has_blanks */
    SB_GLOBAL const float *fill;
} store;

/* The first parameters of every kernel that reads a store, and the store that they make. */
#define STORE_PARAMETERS     \
    SB_VALUE(sb_store_shape) \
    shape, SB_IN(int) slots, SB_IN(uint2) index, SB_IN(uint32_t) slab, SB_IN(uint8_t) blank, SB_IN(float) fill
#define STORE                                  \
    {                                          \
        shape, slots, index, slab, blank, fill \
    }

/* A walk through the planes of one cell, from the lowest up. */
typedef struct {
    uint32_t present, next_mask, next_word;
    int cell;
} walk;

SB_FN walk start_walk(const store *counts, int lane, int run, int cell)
{
    const uint2 record = counts->index[(int64_t)run * counts->shape.lanes + lane];
    const walk start = {record.y, record.x, record.x + sb_popcount(record.y), cell};
    return start;
}

/* The word of the next plane that is present. */
SB_FN uint32_t next_plane(const store *counts, walk *at)
{
    const uint32_t mask = counts->slab[at->next_mask++], first = at->next_word;
    at->next_word += sb_popcount(mask);
    return mask >> at->cell & 1 ? counts->slab[first + sb_popcount(mask & ((1U << at->cell) - 1))] : 0;
}

/* One byte of a cell's values. Call it for each byte in turn, and read the result with value_in(). */
SB_FN void next_byte(const store *counts, walk *at, uint32_t *words)
{
    SB_UNROLL
    for (int bit = 0; bit < 8; bit++)
        words[bit] = at->present >> bit & 1 ? next_plane(counts, at) : 0;
    at->present >>= 8;
    transpose_bits(words);
}

SB_FN uint32_t value_in(const uint32_t *words, int position)
{
    return words[position % 8] >> position / 8 * 8 & 0xff;
}

/* One stored value. It is the slow way, for all but the commonest types, and for views. */
SB_FN uint64_t bits_at(const store *counts, int pixel, int position)
{
    const int halves = counts->shape.number.bytes == 8 ? 2 : 1, slot = counts->slots[pixel];
    uint64_t bits = 0;
    for (int part = 0; slot >= 0 && part < halves; part++) {
        walk at = start_walk(counts, slot * halves + part, position / SB_RUN, position / SB_CELL % SB_CELL);
        uint32_t value = 0;
        for (; at.present; at.present &= at.present - 1)
            if (next_plane(counts, &at) >> position % SB_CELL & 1)
                value |= at.present & (0 - at.present);
        bits |= (uint64_t)value << 32 * part;
    }
    return bits;
}

/* Where a position's pattern is read, against the pixel asked for. */
typedef struct {
    int whole[2];
    float fraction[2];
} shift;

SB_FN float drift_share(int index, int n)
{
    return n > 1 ? (float)index / (float)(n - 1) - 0.5f : 0.0f;
}

SB_FN shift shift_at(const sb_store_shape *shape, int position)
{
    shift moved;
    SB_UNROLL
    for (int axis = 0; axis < 2; axis++) {
        const float px = shape->drift_px[0][axis] * drift_share(position / shape->scan[1], shape->scan[0]) +
                         shape->drift_px[1][axis] * drift_share(position % shape->scan[1], shape->scan[1]);
        moved.whole[axis] = (int)sb_floor(px);
        moved.fraction[axis] = px - sb_floor(px);
    }
    return moved;
}

/* A value as a float. A store that is no view has no drift, and so one corner with any weight. */
SB_FN float value_at(const store *counts, int pixel, int position, shift moved)
{
    if (counts->shape.has_blanks && counts->blank[position])
        return counts->fill[pixel];
    const int rows = counts->shape.detector[0], columns = counts->shape.detector[1];
    const int top = pixel / columns + moved.whole[0], left = pixel % columns + moved.whole[1];
    float sum = 0.0f;
    for (int corner = 0; corner < 4; corner++) {
        const float weight = (corner / 2 ? moved.fraction[0] : 1.0f - moved.fraction[0]) *
                             (corner % 2 ? moved.fraction[1] : 1.0f - moved.fraction[1]);
        const int row = min(max(top + corner / 2, 0), rows - 1), column = min(max(left + corner % 2, 0), columns - 1);
        if (weight > 0.0f)
            sum += weight * to_float(counts->shape.number, bits_at(counts, row * columns + column, position));
    }
    return sum;
}

SB_FN int has_real_sums(const sb_store_shape *shape)
{
    return shape->shifted || shape->number.is_float;
}

SB_FN uint64_t word_at(const store *counts, int pixel, int position, shift moved)
{
    if (counts->shape.shifted)
        return widen_float(sb_as_uint(value_at(counts, pixel, position, moved)));
    return to_word(counts->shape.number, bits_at(counts, pixel, position));
}

#endif
