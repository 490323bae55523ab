/* The resident scan on the CPU, and the kernels that write and read it. math/codec.h has the format. A plane is one
 * byte of every value, and a block is the positions of one group. */
#pragma once
#include "base/memory.h"
#include "base/numbers.h"
#include "base/vector_bytes.h"
#include "device/count_steps.h"
#include "math/codec.h"

enum {
    SB_MOST_PLANES = 8,
    SB_ALL_LINES = (1 << SB_GROUP_VALUES / SB_LINE_BYTES) - 1,
    SB_SLACK_BYTES = 128, /* kernels may touch this much beyond the bytes that they need */
};
#define SB_NO_SLOT UINT32_MAX

/* Positions of one block over which a shifted pixel has the same four neighbours. */
typedef struct {
    int place, length;
    int offsets[2][2];        /* (row, column) to the first neighbour and to the last */
    float start[2], slope[2]; /* the last one's weight on each axis, and its change from position to position */
    bool blank;
} sb_span;

struct sb_store {
    int scan[2], detector[2];
    sb_type type;
    int planes;
    size_t blocks;
    uint32_t *slots;        /* each pixel's number among those kept */
    const uint8_t **strips; /* [strip][block][plane]; NULL where all is zero */
    sb_scope memory;
    struct sb_loader *loader; /* until the last frame is in */

    /* Only a shifted view has these. It shares the tables above with its source. */
    sb_span *spans;
    size_t *first_spans; /* for each block, and one more */
    uint8_t *still;      /* for each block, whether it is the source's unchanged */
    const float *fill;
};

/* One block of a pixel: bytes if it is narrow, else floats. The slack lets whole vectors run past the end. */
typedef struct {
    _Alignas(64) uint8_t bytes[SB_GROUP_VALUES + 64];
    float floats[SB_GROUP_VALUES + SB_LANES];
    bool narrow;
} sb_decoded;

SB_FN const uint8_t **sb_strips_at(const sb_store *store, size_t slot, size_t block)
{
    return store->strips + (slot / SB_STRIP_GROUPS * store->blocks + block) * store->planes;
}

SB_FN const uint8_t *sb_group_in(const uint8_t *strip, size_t slot)
{
    return strip + sb_read_16(strip + slot % SB_STRIP_GROUPS * 2);
}

SB_FN int sb_group_kind(const uint8_t *group)
{
    return *group % (1 << SB_KIND_BITS);
}

SB_FN const uint8_t *sb_group_body(const uint8_t *group)
{
    return group + 2 + 2 * (size_t)(sb_read_16(group) >> SB_KIND_BITS);
}

SB_FN void sb_apply_patches(const uint8_t *group, uint8_t *values)
{
    const int shift = sb_patch_shift(sb_group_kind(group));
    for (const uint8_t *patch = group + 2, *end = sb_group_body(group); patch < end; patch += 2) {
        const unsigned both = sb_read_16(patch);
        values[both % SB_GROUP_VALUES] += both >> SB_PLACE_BITS << shift;
    }
}

/* Starts fetching a group's place in its strip, or, once that has had time to arrive, the group. */
SB_FN void sb_prefetch_group(const sb_store *store, size_t slot, size_t block, bool place_only)
{
    const uint8_t **strips = sb_strips_at(store, slot, block);
    for (int plane = 0; plane < store->planes; plane++) {
        if (!strips[plane])
            continue;
        if (place_only) {
            __builtin_prefetch(strips[plane] + slot % SB_STRIP_GROUPS * 2);
            continue;
        }
        const size_t like = slot - (slot % SB_STRIP_GROUPS == SB_STRIP_GROUPS - 1); /* the last has no end to read */
        const ptrdiff_t bytes = sb_group_in(strips[plane], like + 1) - sb_group_in(strips[plane], like);
        const uintptr_t group = (uintptr_t)sb_group_in(strips[plane], slot);
        for (ptrdiff_t at = 0; at < bytes; at += 192) {
            __builtin_prefetch((const void *)(group + at));
            __builtin_prefetch((const void *)(group + at + 64));
            __builtin_prefetch((const void *)(group + at + 128));
        }
    }
}

typedef double sb_d __attribute__((vector_size(SB_BYTES)));

/* The lower or the upper lanes, as doubles. */
SB_FN sb_d sb_widen_half(sb_f x, bool upper)
{
#if SB_LANES == 16
    return _mm512_cvtps_pd(upper ? _mm512_extractf32x8_ps(x, 1) : _mm512_castps512_ps256(x));
#elif SB_LANES == 8
    return _mm256_cvtps_pd(upper ? _mm256_extractf128_ps(x, 1) : _mm256_castps256_ps128(x));
#else
    return (sb_d){x[2 * upper], x[2 * upper + 1]};
#endif
}

SB_FN double sb_d_total(sb_d x)
{
    double sum = 0;
    for (int lane = 0; lane < SB_BYTES / 8; lane++)
        sum += x[lane];
    return sum;
}

SB_FN sb_b sb_add_vector(sb_b a, sb_b b, bool real, bool subtract)
{
    return real ? (sb_b)((sb_d)a + (subtract ? -(sb_d)b : (sb_d)b))
                : (sb_b)((sb_b8)a + (subtract ? -(sb_b8)b : (sb_b8)b));
}

/* Adds words of count_steps.h, or takes them off. It reads them in whole vectors. */
SB_FN void sb_add_words(const void *from, size_t count, bool real, bool subtract, sb_word *to)
{
    enum { LANES = SB_BYTES / 8 };
    const uint64_t *words = from;
    for (; count >= LANES; count -= LANES, words += LANES, to += LANES)
        sb_b_put(to, sb_add_vector(sb_b_load(to), sb_b_load(words), real, subtract));
    sb_b last = {0};
    if (count) {
        memcpy(&last, to, count * sizeof *to);
        last = sb_add_vector(last, sb_b_load(words), real, subtract);
        memcpy(to, &last, count * sizeof *to);
    }
}

/* The sum of some lines of 64 doubles, each times its weight if there are any. A weight of zero also hides a NaN. */
SB_FN double sb_fold_reals(const sb_word *words, const double *weights, unsigned lines)
{
    enum { LANES = SB_BYTES / 8 };
    sb_d all = {0};
    for (; lines; lines &= lines - 1) {
        sb_d line = {0};
        SB_UNROLL
        for (int k = 0; k < SB_LINE_BYTES; k += LANES) {
            const int i = __builtin_ctz(lines) * SB_LINE_BYTES + k;
            const sb_d x = (sb_d)sb_b_load(words + i), weight = weights ? (sb_d)sb_b_load(weights + i) : x;
            line += weights ? weight * (sb_d)((sb_b8)x & (sb_b8)(weight != 0)) : x;
        }
        all += line;
    }
    return sb_d_total(all);
}

/* count_codec.c. The encoder returns the size. */
size_t SB_AT_LEVEL(sb_encode_group)(const uint8_t *values, uint8_t *group);
void SB_AT_LEVEL(sb_decode_group)(const uint8_t *group, uint8_t *values);

enum { SB_FEW_PLACES = 32 };

/* Places in a group, each with a sign of 1 or -1. The signs past the count are 0. */
typedef struct {
    int32_t places[SB_FEW_PLACES], signs[SB_FEW_PLACES];
    size_t count;
} sb_few_places;

/* count_pick.c. Sets values[place] for each of the places, and may change the rest of a group's worth of `values`. */
void SB_AT_LEVEL(sb_pick_values)(const uint8_t *group, const int32_t *places, size_t count, uint8_t *values);
/* The signed sum of a group's values at a few places. */
int SB_AT_LEVEL(sb_sum_few)(const uint8_t *group, const sb_few_places *few);

/* count_values.c. Puts `count` values, a multiple of 64, together from planes that lie `stride` apart. */
void SB_AT_LEVEL(sb_join_words)(sb_type type, const uint8_t *planes, size_t stride, size_t count, sb_word *words);
/* The same as floats, from planes that follow each other. */
void SB_AT_LEVEL(sb_join_floats)(sb_type type, const uint8_t *planes, size_t count, float *floats);
/* One slot over one block, unshifted; SB_NO_SLOT gives zeros. Starts fetching the group `ahead` blocks on. */
void SB_AT_LEVEL(sb_decode_slot)(const sb_store *store, uint32_t slot, size_t block, size_t ahead, sb_decoded *out);
/* One pixel over one block, as count_steps.h's words. `lines` has a bit for each 64 of them that are wanted. */
void SB_AT_LEVEL(sb_decode_words)(const sb_store *store, uint32_t pixel, size_t block, unsigned lines, sb_word *words);
/* For float32 that is not shifted, these sum a pixel's block as they decode it, and fetch `pixel_ahead` meanwhile. The
 * first adds it to aligned images, as sb_pixel_sum has them; the second gives its sum over some lines, times signs. */
void SB_AT_LEVEL(sb_add_float32)(const sb_store *store, uint32_t pixel, uint32_t pixel_ahead, size_t block,
                                 bool moments, double (*sums)[SB_GROUP_VALUES]);
double SB_AT_LEVEL(sb_weigh_float32)(const sb_store *store, uint32_t pixel, uint32_t pixel_ahead, size_t block,
                                     unsigned lines, const float *signs);

/* count_shift.c */
sb_status SB_AT_LEVEL(sb_plan_shift)(sb_store *view, const sb_shift *how, sb_error *err);
void SB_AT_LEVEL(sb_decode_shifted)(const sb_store *view, uint32_t pixel, size_t block, sb_decoded *out);

/* count_patterns.c */
sb_status SB_AT_LEVEL(sb_decode_patterns)(sb_device *device, const sb_store *store, const sb_pattern_list *list,
                                          sb_buffer *patterns, sb_error *err);

/* count_load.c */
sb_status SB_AT_LEVEL(sb_begin_store)(sb_device *device, sb_load_job *job, sb_store **store, sb_error *err);
sb_status SB_AT_LEVEL(sb_append_frames)(sb_device *device, sb_store *store, size_t end, sb_error *err);
void SB_AT_LEVEL(sb_release_store)(sb_device *device, sb_store *store);
