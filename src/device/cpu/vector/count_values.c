/* Values of the scan's own type, from the groups of their bytes; and the shifted view of them. */
#include <math.h>

#include "device/cpu/vector/count_store.h"
#include "device/cpu/vector/decode.h"

#define JOIN(Bits, Value, result)                                    \
    for (size_t i = 0; i < count / 64 * 64; i++) {                   \
        union {                                                      \
            Bits bits;                                               \
            Value value;                                             \
        } x = {0};                                                   \
        SB_UNROLL                                                    \
        for (size_t plane = 0; plane < sizeof(Bits); plane++)        \
            x.bits |= (Bits)planes[plane * stride + i] << 8 * plane; \
        result = x.value;                                            \
    }                                                                \
    break

#define JOIN_ANY(whole, real)            \
    switch (type) {                      \
    case SB_UINT8:                       \
        JOIN(uint8_t, uint8_t, whole);   \
    case SB_UINT16:                      \
        JOIN(uint16_t, uint16_t, whole); \
    case SB_UINT32:                      \
        JOIN(uint32_t, uint32_t, whole); \
    case SB_UINT64:                      \
        JOIN(uint64_t, uint64_t, whole); \
    case SB_INT8:                        \
        JOIN(uint8_t, int8_t, whole);    \
    case SB_INT16:                       \
        JOIN(uint16_t, int16_t, whole);  \
    case SB_INT32:                       \
        JOIN(uint32_t, int32_t, whole);  \
    case SB_INT64:                       \
        JOIN(uint64_t, int64_t, whole);  \
    case SB_FLOAT32:                     \
        JOIN(uint32_t, float, real);     \
    case SB_FLOAT64:                     \
        JOIN(uint64_t, double, real);    \
    }

void SB_AT_LEVEL(sb_join_words)(sb_type type, const uint8_t *restrict planes, size_t stride, size_t count,
                                sb_word *restrict words)
{
    JOIN_ANY(((uint64_t *)words)[i], ((double *)words)[i])
}

static void join_floats(sb_type type, const uint8_t *restrict planes, float *restrict floats)
{
    const size_t stride = SB_GROUP_VALUES, count = SB_GROUP_VALUES;
    JOIN_ANY(floats[i], floats[i])
}

/* Decodes a slot's planes, and returns the narrowest type that they can be read as. */
static sb_type decode_planes(const sb_store *store, uint32_t slot, size_t block, uint8_t *planes)
{
    const uint8_t **strips = sb_strips_at(store, slot, block);
    int count = store->planes;
    while (!sb_type_is_float(store->type) && count > 1 && !strips[count - 1])
        count--;
    const sb_type type = count == store->planes || count > 4 ? store->type
                         : count == 1                        ? SB_UINT8
                         : count == 2                        ? SB_UINT16
                                                             : SB_UINT32;
    count = count > 4 ? 8 : count + (count == 3);
    for (int plane = 0; plane < count; plane++, planes += SB_GROUP_VALUES) {
        if (strips[plane])
            SB_AT_LEVEL(sb_decode_group)(sb_group_in(strips[plane], slot), planes);
        else
            memset(planes, 0, SB_GROUP_VALUES);
    }
    return type;
}

/* One block of a pixel. The slack lets whole vectors run past any span's end. */
typedef struct {
    _Alignas(64) float values[SB_GROUP_VALUES + SB_LANES];
} float_group;

/* The source pixels that one block of a shifted pixel has needed so far, filed by the low bits of row and column. */
typedef struct {
    const sb_store *store;
    size_t block;
    uint32_t pixels[4][4];
    float_group groups[4][4];
} neighbours;

static const float *neighbour(neighbours *known, double row, double column)
{
    const sb_store *store = known->store;
    const int y = (int)SB_MAX(0, SB_MIN(row, store->detector[0] - 1));
    const int x = (int)SB_MAX(0, SB_MIN(column, store->detector[1] - 1));
    const uint32_t pixel = (uint32_t)y * store->detector[1] + x, slot = store->slots[pixel];
    float *values = known->groups[y % 4][x % 4].values;
    if (known->pixels[y % 4][x % 4] == pixel)
        return values;
    known->pixels[y % 4][x % 4] = pixel;
    sb_put(values + SB_GROUP_VALUES, sb_splat(0));
    if (slot == SB_NO_SLOT)
        return memset(values, 0, SB_GROUP_VALUES * sizeof(float));
    if (known->block + 2 < store->blocks) {
        sb_prefetch_group(store, slot, known->block + 2, true);
        sb_prefetch_group(store, slot, known->block + 1, false);
    }
    _Alignas(64) uint8_t planes[SB_MOST_PLANES * SB_GROUP_VALUES];
    join_floats(decode_planes(store, slot, known->block, planes), planes, values);
    return values;
}

/* Interpolates from one position on, for as long as the scan row and the four source pixels stay the same. Returns the
 * place in the block where that ends. */
static size_t blend_span(neighbours *known, uint32_t pixel, size_t place, float *out)
{
    const sb_store *store = known->store;
    const size_t position = known->block * SB_GROUP_VALUES + place;
    const int row = (int)(position / store->scan[1]), column = (int)(position % store->scan[1]);
    const uint32_t at_rest[2] = {pixel / store->detector[1], pixel % store->detector[1]};
    double corner[2], beyond[2], length = SB_MIN(SB_GROUP_VALUES - (int)place, store->scan[1] - column);
    float start[2], slope[2];
    for (int axis = 0; axis < 2; axis++) {
        const double step = store->scan[1] > 1 ? store->shift.drift.along_columns_px[axis] / (store->scan[1] - 1) : 0;
        const double at = at_rest[axis] + store->shift.drift.along_rows_px[axis] * sb_drift_share(row, store->scan[0]) +
                          store->shift.drift.along_columns_px[axis] * sb_drift_share(column, store->scan[1]);
        corner[axis] = floor(at);
        if (step != 0)
            length = SB_MIN(length, floor((corner[axis] + (step > 0) - at) / step) + 1);
        start[axis] = (float)(at - corner[axis]);
        slope[axis] = (float)step;
        beyond[axis] = corner[axis] + (step != 0 || at != corner[axis]);
    }
    const float *a = neighbour(known, corner[0], corner[1]), *b = neighbour(known, corner[0], beyond[1]);
    const float *c = neighbour(known, beyond[0], corner[1]), *d = neighbour(known, beyond[0], beyond[1]);
    const size_t end = place + (size_t)length;
    for (sb_f steps = sb_lane_numbers(); place < end; place += SB_LANES, steps += SB_LANES) {
        const sb_f down = start[0] + slope[0] * steps, across = start[1] + slope[1] * steps;
        const sb_f top = sb_load(a + place) + across * (sb_load(b + place) - sb_load(a + place));
        const sb_f bottom = sb_load(c + place) + across * (sb_load(d + place) - sb_load(c + place));
        sb_put(out + place, top + down * (bottom - top));
    }
    return end;
}

static void decode_shifted(const sb_store *store, uint32_t pixel, size_t block, float_group *out)
{
    neighbours known;
    known.store = store;
    known.block = block;
    memset(known.pixels, 0xff, sizeof known.pixels);
    const size_t count = SB_MIN(SB_GROUP_VALUES, sb_area(store->scan) - block * SB_GROUP_VALUES);
    for (size_t place = 0; place < count;)
        place = blend_span(&known, pixel, place, out->values);
    const uint8_t *blank = store->shift.blank;
    for (size_t i = 0; blank && i < count; i++)
        out->values[i] = blank[block * SB_GROUP_VALUES + i] ? store->shift.fill[pixel] : out->values[i];
    memset(out->values + count, 0, (SB_GROUP_VALUES - count) * sizeof(float));
}

void SB_AT_LEVEL(sb_decode_words)(const sb_store *store, uint32_t pixel, size_t block, sb_word *words)
{
    if (store->shifted) {
        float_group group;
        decode_shifted(store, pixel, block, &group);
        for (int i = 0; i < SB_GROUP_VALUES; i++)
            words[i].real = group.values[i];
    } else {
        _Alignas(64) uint8_t planes[SB_MOST_PLANES * SB_GROUP_VALUES];
        const sb_type type = decode_planes(store, store->slots[pixel], block, planes);
        SB_AT_LEVEL(sb_join_words)(type, planes, SB_GROUP_VALUES, SB_GROUP_VALUES, words);
    }
}

SB_FN sb_f load_bytes(const uint8_t *from)
{
#if SB_LANES == 16
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from)));
#elif SB_LANES == 8
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from)));
#else
    return __builtin_convertvector((sb_i)sb_b_zip_low(sb_b_zip_low(sb_b_load(from), (sb_b){0}), (sb_b){0}), sb_f);
#endif
}

/* From the bytes if `narrow`, else from the floats. */
SB_FN void put_span(const uint8_t *bytes, const float *floats, bool narrow, size_t count, bool add, float *to)
{
    size_t i = 0;
    for (; i + 4 * SB_LANES <= count; i += 4 * SB_LANES) {
        sb_f x[4];
        SB_UNROLL
        for (int k = 0; k < 4; k++)
            x[k] = narrow ? load_bytes(bytes + i + k * SB_LANES) : sb_load(floats + i + k * SB_LANES);
        SB_UNROLL
        for (int k = 0; k < 4; k++)
            sb_put(to + i + k * SB_LANES, add ? x[k] + sb_load(to + i + k * SB_LANES) : x[k]);
    }
    for (; i < count; i++)
        to[i] = (narrow ? (float)bytes[i] : floats[i]) + (add ? to[i] : 0);
}

/* One block of a pixel: bytes if that is all it has, else floats. */
typedef struct {
    _Alignas(64) uint8_t planes[SB_MOST_PLANES * SB_GROUP_VALUES];
    float_group floats;
    bool narrow;
} decoded;

static void decode_block(const sb_store *store, uint32_t pixel, size_t block, size_t last_block, decoded *out)
{
    enum { AHEAD = 4 }; /* a pixel's groups lie megabytes apart, where no hardware prefetcher follows */
    out->narrow = false;
    if (store->shifted) {
        decode_shifted(store, pixel, block, &out->floats);
        return;
    }
    const uint32_t slot = store->slots[pixel];
    sb_prefetch_group(store, slot, SB_MIN(block + 2 * AHEAD, last_block), true);
    sb_prefetch_group(store, slot, SB_MIN(block + AHEAD, last_block), false);
    const sb_type type = decode_planes(store, slot, block, out->planes);
    out->narrow = type == SB_UINT8;
    if (!out->narrow)
        join_floats(type, out->planes, out->floats.values);
}

void SB_AT_LEVEL(sb_decode_image)(const sb_store *store, uint32_t pixel, sb_region region, bool add, float *image,
                                  size_t stride)
{
    const size_t columns = store->scan[1], corner = region.first[0] * columns + region.first[1];
    const size_t last_block = (corner + (region.size[0] - 1) * columns + region.size[1] - 1) / SB_GROUP_VALUES;
    decoded now;
    size_t block = SIZE_MAX;
    for (size_t row = 0; row < (size_t)region.size[0]; row++) {
        for (size_t done = 0, count; done < (size_t)region.size[1]; done += count) {
            const size_t position = corner + row * columns + done, place = position % SB_GROUP_VALUES;
            if (block != position / SB_GROUP_VALUES)
                decode_block(store, pixel, block = position / SB_GROUP_VALUES, last_block, &now);
            count = SB_MIN(region.size[1] - done, SB_GROUP_VALUES - place);
            float *to = image + row * stride + done;
            if (!now.narrow)
                put_span(NULL, now.floats.values + place, false, count, add, to);
            else if (add)
                put_span(now.planes + place, NULL, true, count, true, to);
            else
                put_span(now.planes + place, NULL, true, count, false, to);
        }
    }
}
