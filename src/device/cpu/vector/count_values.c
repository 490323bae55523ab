/* Values of the scan's own type, from the groups of their bytes. */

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

SB_FN void join_words(sb_type type, const uint8_t *restrict planes, size_t stride, size_t count,
                      sb_word *restrict words)
{
    JOIN_ANY(((uint64_t *)words)[i], ((double *)words)[i])
}

void SB_AT_LEVEL(sb_join_words)(sb_type type, const uint8_t *restrict planes, size_t stride, size_t count,
                                sb_word *restrict words)
{
    join_words(type, planes, stride, count, words);
}

static void join_floats(sb_type type, const uint8_t *restrict planes, float *restrict floats)
{
    const size_t stride = SB_GROUP_VALUES, count = SB_GROUP_VALUES;
    JOIN_ANY(floats[i], floats[i]) /* NOLINT(clang-analyzer-core.UndefinedBinaryOperatorResult): it lacks the sizes */
}

void SB_AT_LEVEL(sb_join_floats)(sb_type type, const uint8_t *restrict planes, size_t count, float *restrict floats)
{
    const size_t stride = count;
    JOIN_ANY(floats[i], floats[i])
}

/* High planes of zeros need not be read. */
SB_FN sb_type narrowest_type(const sb_store *store, uint32_t slot, size_t block)
{
    const uint8_t **strips = sb_strips_at(store, slot, block);
    int count = store->planes;
    while (!sb_type_is_float(store->type) && count > 1 && !strips[count - 1])
        count--;
    return count == store->planes || count > 4 ? store->type
           : count == 1                        ? SB_UINT8
           : count == 2                        ? SB_UINT16
                                               : SB_UINT32;
}

/* Returns the type to read the planes as. */
static sb_type decode_planes(const sb_store *store, uint32_t slot, size_t block, uint8_t *planes)
{
    const uint8_t **strips = sb_strips_at(store, slot, block);
    const sb_type type = narrowest_type(store, slot, block);
    const int count = (int)sb_type_bytes(type);
    for (int plane = 0; plane < count; plane++, planes += SB_GROUP_VALUES) {
        if (strips[plane])
            SB_AT_LEVEL(sb_decode_group)(sb_group_in(strips[plane], slot), planes);
        else
            memset(planes, 0, SB_GROUP_VALUES);
    }
    return type;
}

void SB_AT_LEVEL(sb_decode_slot)(const sb_store *store, uint32_t slot, size_t block, size_t ahead, sb_decoded *out)
{
    out->narrow = true;
    if (slot == SB_NO_SLOT) {
        memset(out->bytes, 0, sizeof out->bytes);
        return;
    }
    /* A pixel's groups lie megabytes apart, where no hardware prefetcher follows. */
    sb_prefetch_group(store, slot, SB_MIN(block + 2 * ahead, store->blocks - 1), true);
    sb_prefetch_group(store, slot, SB_MIN(block + ahead, store->blocks - 1), false);
    const uint8_t *low = sb_strips_at(store, slot, block)[0];
    if (low && narrowest_type(store, slot, block) == SB_UINT8) {
        SB_AT_LEVEL(sb_decode_group)(sb_group_in(low, slot), out->bytes);
        return;
    }
    _Alignas(64) uint8_t planes[SB_MOST_PLANES * SB_GROUP_VALUES];
    join_floats(decode_planes(store, slot, block, planes), planes, out->floats);
    out->narrow = false;
}

/* One pixel's float32 values over one block. The bytes of noisy floats are mostly stored as they are, less a base, and
 * those are read where they lie. */
enum { FLOAT_PLANES = 4 };
typedef struct {
    const uint8_t *bytes[FLOAT_PLANES];
    const uint8_t *ahead[FLOAT_PLANES]; /* the groups to fetch meanwhile */
    uint8_t bases[FLOAT_PLANES];
} float_group;

SB_FN float_group view_floats(const sb_store *store, uint32_t pixel, uint32_t pixel_ahead, size_t block,
                              uint8_t room[FLOAT_PLANES][SB_GROUP_VALUES])
{
    const uint32_t slot = store->slots[pixel], slot_ahead = store->slots[pixel_ahead];
    const uint8_t **strips = sb_strips_at(store, slot, block), **strips_ahead = sb_strips_at(store, slot_ahead, block);
    float_group view;
    SB_UNROLL
    for (int plane = 0; plane < FLOAT_PLANES; plane++) {
        const uint8_t *group = strips[plane] ? sb_group_in(strips[plane], slot) : NULL;
        const bool raw = group && sb_read_16(group) == SB_KIND_RAW;
        if (!group)
            memset(room[plane], 0, SB_GROUP_VALUES);
        else if (!raw)
            SB_AT_LEVEL(sb_decode_group)(group, room[plane]);
        view.bytes[plane] = raw ? group + 3 : room[plane];
        view.bases[plane] = raw ? group[2] : 0;
        view.ahead[plane] = strips_ahead[plane] ? sb_group_in(strips_ahead[plane], slot_ahead) : room[plane];
    }
    return view;
}

/* SB_BYTES values from a place on, in order. */
SB_FN void load_floats(const float_group *view, int place, sb_f floats[FLOAT_PLANES])
{
    sb_b rows[FLOAT_PLANES];
    SB_UNROLL
    for (int plane = 0; plane < FLOAT_PLANES; plane++) {
        if (place % SB_LINE_BYTES == 0)
            __builtin_prefetch((const void *)((uintptr_t)view->ahead[plane] + place));
        rows[plane] = sb_b_load(view->bytes[plane] + place) + view->bases[plane];
    }
    sb_b_join_4(rows);
    SB_UNROLL
    for (int i = 0; i < FLOAT_PLANES; i++)
        floats[i] = (sb_f)rows[i];
}

SB_FN void add_floats(const float_group *view, int images, const uint32_t weights[3], double (*sums)[SB_GROUP_VALUES])
{
    for (int place = 0; place < SB_GROUP_VALUES; place += SB_BYTES) {
        sb_f floats[FLOAT_PLANES];
        load_floats(view, place, floats);
        SB_UNROLL
        for (int i = 0; i < 2 * FLOAT_PLANES; i++) {
            const sb_d x = sb_widen_half(floats[i / 2], i % 2);
            SB_UNROLL
            for (int image = 0; image < images; image++)
                *(sb_d *)&sums[image][place + i * SB_LANES / 2] += image ? x * (double)weights[image] : x;
        }
    }
}

void SB_AT_LEVEL(sb_add_float32)(const sb_store *store, uint32_t pixel, uint32_t pixel_ahead, size_t block,
                                 bool moments, double (*sums)[SB_GROUP_VALUES])
{
    _Alignas(64) uint8_t room[FLOAT_PLANES][SB_GROUP_VALUES];
    const float_group view = view_floats(store, pixel, pixel_ahead, block, room);
    if (moments)
        add_floats(&view, 3, (const uint32_t[]){1, pixel / store->detector[1], pixel % store->detector[1]}, sums);
    else
        add_floats(&view, 1, NULL, sums);
}

double SB_AT_LEVEL(sb_weigh_float32)(const sb_store *store, uint32_t pixel, uint32_t pixel_ahead, size_t block,
                                     unsigned lines, const float *signs)
{
    _Alignas(64) uint8_t room[FLOAT_PLANES][SB_GROUP_VALUES];
    const float_group view = view_floats(store, pixel, pixel_ahead, block, room);
    sb_d sums[FLOAT_PLANES] = {{0}};
    for (; lines; lines &= lines - 1) {
        SB_UNROLL
        for (int within = 0; within < SB_LINE_BYTES; within += SB_BYTES) {
            const int place = __builtin_ctz(lines) * SB_LINE_BYTES + within;
            sb_f floats[FLOAT_PLANES];
            load_floats(&view, place, floats);
            SB_UNROLL
            for (int i = 0; i < FLOAT_PLANES; i++) {
                const sb_f sign = sb_load(signs + place + i * SB_LANES);
                const sb_f x = sign * (sb_f)((sb_i)floats[i] & (sign != 0)); /* so that a zero also hides a NaN */
                sums[i] += sb_widen_half(x, 0) + sb_widen_half(x, 1);
            }
        }
    }
    return sb_d_total((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

void SB_AT_LEVEL(sb_decode_words)(const sb_store *store, uint32_t pixel, size_t block, unsigned lines, sb_word *words)
{
    if (store->spans) {
        sb_decoded group;
        SB_AT_LEVEL(sb_decode_shifted)(store, pixel, block, &group);
        for (int i = 0; i < SB_GROUP_VALUES; i++)
            words[i].real = group.narrow ? (float)group.bytes[i] : group.floats[i];
    } else {
        _Alignas(64) uint8_t planes[SB_MOST_PLANES * SB_GROUP_VALUES];
        const sb_type type = decode_planes(store, store->slots[pixel], block, planes);
        for (; lines; lines &= lines - 1) {
            const size_t first = (size_t)__builtin_ctz(lines) * SB_LINE_BYTES;
            join_words(type, planes + first, SB_GROUP_VALUES, SB_LINE_BYTES, words + first);
        }
    }
}

static void decode_pixel(const sb_store *store, uint32_t pixel, size_t block, sb_decoded *out)
{
    if (store->spans)
        SB_AT_LEVEL(sb_decode_shifted)(store, pixel, block, out);
    else
        SB_AT_LEVEL(sb_decode_slot)(store, store->slots[pixel], block, 4, out);
}

/* Bytes are summed in 16 bits, of which a vector holds twice as many as of floats. */
static void sum_pixels(const sb_store *store, const uint32_t *pixels, size_t count, size_t block, float *restrict sums)
{
    enum { MOST_IN_16_BITS = UINT16_MAX / 255 };
    memset(sums, 0, SB_GROUP_VALUES * sizeof *sums);
    for (size_t first = 0; first < count; first += MOST_IN_16_BITS) {
        _Alignas(64) uint16_t short_sums[SB_GROUP_VALUES] = {0};
        for (size_t k = first; k < SB_MIN(first + MOST_IN_16_BITS, count); k++) {
            sb_decoded one;
            decode_pixel(store, pixels[k], block, &one);
            if (one.narrow)
                for (int i = 0; i < SB_GROUP_VALUES; i++)
                    short_sums[i] += one.bytes[i];
            else
                for (int i = 0; i < SB_GROUP_VALUES; i++)
                    sums[i] += one.floats[i];
        }
        for (int i = 0; i < SB_GROUP_VALUES; i++)
            sums[i] += (float)short_sums[i];
    }
}

SB_FN void put_span(const sb_decoded *from, size_t place, size_t count, float *to)
{
    if (!from->narrow) {
        memcpy(to, from->floats + place, count * sizeof *to);
        return;
    }
    size_t i = 0;
    for (; i + SB_LANES <= count; i += SB_LANES)
        sb_put(to + i, sb_load_bytes(from->bytes + place + i));
    for (; i < count; i++)
        to[i] = (float)from->bytes[place + i];
}

void SB_AT_LEVEL(sb_decode_image)(const sb_store *store, const uint32_t *pixels, size_t pixel_count, sb_region region,
                                  float *image, size_t stride)
{
    const size_t columns = store->scan[1], corner = region.first[0] * columns + region.first[1];
    sb_decoded now;
    now.narrow = false;
    size_t block = SIZE_MAX;
    for (size_t row = 0; row < (size_t)region.size[0]; row++) {
        for (size_t done = 0, count; done < (size_t)region.size[1]; done += count) {
            const size_t position = corner + row * columns + done, place = position % SB_GROUP_VALUES;
            if (block != position / SB_GROUP_VALUES) {
                block = position / SB_GROUP_VALUES;
                if (pixel_count == 1)
                    decode_pixel(store, pixels[0], block, &now);
                else
                    sum_pixels(store, pixels, pixel_count, block, now.floats);
            }
            count = SB_MIN(region.size[1] - done, SB_GROUP_VALUES - place);
            put_span(&now, place, count, image + row * stride + done);
        }
    }
}

static bool holds_bytes(const sb_store *store, uint32_t slot, size_t first, size_t end)
{
    bool bytes = slot != SB_NO_SLOT;
    for (size_t block = first; bytes && block < end; block++)
        bytes = narrowest_type(store, slot, block) == SB_UINT8 && (!store->spans || store->still[block]);
    return bytes;
}

/* False if a sum may have passed 255. Each group is added only after the next is decoded, since patched lines cannot be
 * read back at once. */
SB_FN bool sum_bytes(const sb_store *store, const uint32_t *pixels, size_t count, size_t block, uint8_t *sums)
{
    _Alignas(64) uint8_t values[2][SB_GROUP_VALUES];
    sb_b highest = {0};
    for (size_t k = 0; k <= count; k++) {
        if (k < count)
            decode_planes(store, store->slots[pixels[k]], block, k ? values[k % 2] : sums);
        SB_UNROLL
        for (int i = 0; k > 1 && i < SB_GROUP_VALUES; i += SB_BYTES) {
            const sb_b sum = sb_b_add_up_to_255(sb_b_load(sums + i), sb_b_load(values[(k - 1) % 2] + i));
            highest = sb_b_max(highest, sum);
            sb_b_put(sums + i, sum);
        }
    }
    return !sb_b_above(highest, 254);
}

const uint8_t *SB_AT_LEVEL(sb_decode_byte_image)(const sb_store *store, const uint32_t *pixels, size_t pixel_count,
                                                 sb_region region, uint8_t *room, size_t room_bytes)
{
    enum { GROUPS_AHEAD = 12 };
    const size_t columns = store->scan[1], corner = region.first[0] * columns + region.first[1];
    const size_t first = corner / SB_GROUP_VALUES, ahead = sb_div_up(GROUPS_AHEAD, pixel_count);
    const size_t end = sb_div_up(corner + (region.size[0] - 1) * columns + region.size[1], SB_GROUP_VALUES);
    if ((end - first) * SB_GROUP_VALUES + SB_SLACK_BYTES > room_bytes)
        return NULL;
    for (size_t k = 0; k < pixel_count; k++)
        if (!holds_bytes(store, store->slots[pixels[k]], first, end))
            return NULL;
    for (size_t block = first; block < end; block++) {
        for (size_t k = 0; k < pixel_count; k++) {
            sb_prefetch_group(store, store->slots[pixels[k]], SB_MIN(block + 2 * ahead, end - 1), true);
            sb_prefetch_group(store, store->slots[pixels[k]], SB_MIN(block + ahead, end - 1), false);
        }
        if (!sum_bytes(store, pixels, pixel_count, block, room + (block - first) * SB_GROUP_VALUES))
            return NULL;
    }
    return room + corner % SB_GROUP_VALUES;
}
