/* One group of math/codec.h, written and read. */
#include "device/cpu/vector/count_store.h"

enum { LINES = SB_GROUP_VALUES / SB_LINE_BYTES, PAIR_LINES = LINES / 2, MASK_BYTES = SB_GROUP_VALUES / 8 };

/* A bit for each value of a group. */
typedef struct {
    uint64_t words[LINES];
} marks;

typedef struct {
    int width, base, patches;
    marks outside;
} packing;

/* Marks the values that exceed `limit` once `base` is taken off, and counts them. */
SB_FN int mark_above(const uint8_t *values, uint8_t base, uint8_t limit, marks *above)
{
    int count = 0;
    SB_UNROLL
    for (int line = 0; line < LINES; line++) {
        uint64_t bits = 0;
        SB_UNROLL
        for (int i = 0; i < SB_LINE_BYTES; i += SB_BYTES)
            bits |= sb_b_above(sb_b_load(values + line * SB_LINE_BYTES + i) - base, limit) << i;
        above->words[line] = bits;
        count += sb_bit_count(bits);
    }
    return count;
}

/* Writes a group's start and its patches, and returns where its body goes. */
static uint8_t *put_patches(const uint8_t *values, int kind, int base, const marks *patched, int count, uint8_t *group)
{
    sb_write_16(group, kind | count << SB_KIND_BITS);
    uint8_t *first = group + 2, *next = first;
    for (int line = 0; count && line < LINES; line++) {
        uint64_t bits = patched->words[line];
        uint8_t *const end = next + 2 * sb_bit_count(bits);
        do { /* three at a time, needed or not, since a branch on each could not be predicted */
            SB_UNROLL
            for (int i = 0; i < 3; i++, next += 2, bits &= bits - 1)
                sb_write_16(next, line * SB_LINE_BYTES + __builtin_ctzll(bits | (uint64_t)1 << 63));
        } while (bits);
        next = end;
    }
    for (; first < next; first += 2) {
        const unsigned place = sb_read_16(first);
        sb_write_16(first, place | (uint8_t)(values[place] - base) >> sb_patch_shift(kind) << SB_PLACE_BITS);
    }
    return next;
}

/* Calls `action` with a constant width, so that its loops over fields unroll. */
#define FOR_WIDTH(width, action, ...)     \
    switch (width) {                      \
    case 0:                               \
        action(0, __VA_ARGS__);           \
        break;                            \
    case 1:                               \
        action(1, __VA_ARGS__);           \
        break;                            \
    case 2:                               \
        action(2, __VA_ARGS__);           \
        break;                            \
    case 3:                               \
        action(3, __VA_ARGS__);           \
        break;                            \
    case 4:                               \
        action(4, __VA_ARGS__);           \
        break;                            \
    case 5:                               \
        action(5, __VA_ARGS__);           \
        break;                            \
    case 6:                               \
        action(6, __VA_ARGS__);           \
        break;                            \
    case 7:                               \
        action(7, __VA_ARGS__);           \
        break;                            \
    default:                              \
        action(SB_KIND_RAW, __VA_ARGS__); \
    }

/* Moves `bits` bits of each byte from one place to another, and clears the rest. */
SB_FN sb_b move_field(sb_b x, int bits, int from, int to)
{
    const sb_b2 moved = from > to ? (sb_b2)x >> (from - to) : (sb_b2)x << (to - from);
    return (sb_b)moved & (uint8_t)(((1 << bits) - 1) << to);
}

SB_FN void pack_fields(int width, const uint8_t *values, uint8_t base, uint8_t *fields)
{
    SB_UNROLL
    for (int field = 8; field; field /= 2) {
        for (int first = 0; width & field && first < SB_GROUP_VALUES; first += 8 / field * SB_LINE_BYTES) {
            for (int i = first; i < first + SB_LINE_BYTES; i += SB_BYTES) {
                sb_b packed = {0};
                SB_UNROLL
                for (int line = 0; line < 8 / field; line++)
                    packed |= move_field(sb_b_load(values + i + line * SB_LINE_BYTES) - base, field,
                                         sb_field_shift(width, field), line * field);
                sb_b_put(fields + sb_field_byte(width, field, first) + (i - first), packed);
            }
        }
    }
}

SB_FN void unpack_fields(int width, const uint8_t *restrict fields, uint8_t base, uint8_t *restrict values)
{
    for (int i = 0; i < SB_LINE_BYTES; i += SB_BYTES) {
        SB_UNROLL
        for (int place = 0; place < SB_GROUP_VALUES; place += SB_LINE_BYTES) {
            sb_b x = sb_b_splat(base);
            SB_UNROLL
            for (int field = 8; field; field /= 2)
                if (width & field)
                    x += move_field(sb_b_load(fields + sb_field_byte(width, field, place) + i), field,
                                    sb_field_bit(field, place), sb_field_shift(width, field));
            sb_b_put(values + place + i, x);
        }
    }
}

static size_t put_packed(const uint8_t *values, const packing *p, uint8_t *group)
{
    uint8_t *body = put_patches(values, p->width, p->base, &p->outside, p->patches, group);
    *body++ = p->base;
    FOR_WIDTH(p->width, pack_fields, values, p->base, body)
    return body + p->width * MASK_BYTES - group;
}

/* Writes, for each bit set in `among`, whether it is set in `which`. */
SB_FN uint8_t *put_level(const uint64_t *which, const uint64_t *among, int lines, uint8_t *to)
{
    uint64_t pending = 0;
    size_t at = 0;
    for (int line = 0; line < lines; line++) {
        const uint64_t bits = sb_gather_bits(which[line] & among[line], among[line]);
        const size_t used = at % 64, count = sb_bit_count(among[line]);
        pending |= bits << used;
        memcpy(to + at / 64 * 8, &pending, 8);
        pending = (pending & -(uint64_t)(used + count < 64)) | bits >> 1 >> (63 - used);
        at += count;
    }
    memcpy(to + at / 64 * 8, &pending, 8);
    return to + sb_div_up(at, 8);
}

/* The reverse. */
SB_FN const uint8_t *get_level(const uint8_t *from, const uint64_t *among, int lines, uint64_t *which)
{
    size_t at = 0;
    SB_UNROLL
    for (int line = 0; line < lines; line++) {
        const size_t count = sb_bit_count(among[line]);
        uint64_t bits = sb_read_64(from + at / 8) >> at % 8;
        if (__builtin_expect(count > 56, 0))
            bits |= (uint64_t)from[at / 8 + 8] << 1 << (63 - at % 8);
        which[line] = sb_spread_bits(bits, among[line]);
        at += count;
    }
    return from + sb_div_up(at, 8);
}

/* For values that are mostly zero and that a patch can hold. Returns 0 if they turn out to suit a width better. */
static size_t put_small(const uint8_t *values, uint8_t *group)
{
    packing sparse;
    sparse.width = sparse.base = 0;
    sparse.patches = mark_above(values, 0, 0, &sparse.outside);
    if (2 * sparse.patches <= MASK_BYTES / 2 + 8)
        return put_packed(values, &sparse, group);
    marks above_1, above_2;
    const int twos = mark_above(values, 0, 1, &above_1), patches = mark_above(values, 0, SB_UNARY_MOST, &above_2);
    const int about_bytes = MASK_BYTES / 2 + sparse.patches * 9 / 32 + 2 * patches;
    if (about_bytes > (twos ? 2 : 1) * MASK_BYTES)
        return 0;
    const uint64_t *first = sparse.outside.words, *second = first + PAIR_LINES;
    uint64_t either[PAIR_LINES];
    for (int line = 0; line < PAIR_LINES; line++)
        either[line] = first[line] | second[line];
    uint8_t *to = put_patches(values, SB_KIND_UNARY, SB_UNARY_MOST, &above_2, patches, group);
    memcpy(to, either, sizeof either);
    to = put_level(first, either, PAIR_LINES, to + sizeof either);
    to = put_level(second, first, PAIR_LINES, to);
    return put_level(above_1.words, sparse.outside.words, LINES, to) - group;
}

SB_FN int highest_byte(sb_b x)
{
    int highest = 0;
    for (int i = 0; i < SB_BYTES; i++)
        highest = SB_MAX((uint8_t)highest, x[i]);
    return highest;
}

size_t SB_AT_LEVEL(sb_encode_group)(const uint8_t *values, uint8_t *group)
{
    sb_b8 sums = {0};
    sb_b lows = sb_b_splat(255), highs = {0};
    SB_UNROLL
    for (int i = 0; i < SB_GROUP_VALUES; i += SB_BYTES) {
        const sb_b x = sb_b_load(values + i);
        sums += sb_b_sums(x);
        lows = sb_b_min(lows, x);
        highs = sb_b_max(highs, x);
    }
    const int sum = (int)sb_b8_total(sums);
    if (sum < SB_GROUP_VALUES && !sb_b_above(highs, SB_PATCH_MOST)) {
        const size_t bytes = put_small(values, group);
        if (bytes)
            return bytes;
    }
    /* Start from the width that needs no patch, and narrow it around the mean while that saves bytes. Below 2 bits, a
     * patch could not hold the rest. */
    const int low = 255 - highest_byte(~lows), high = highest_byte(highs);
    packing tries[2], *best = &tries[0], *trial = &tries[1];
    best->width = high > low ? 32 - __builtin_clz(high - low) : 0;
    best->base = low;
    best->patches = 0;
    while (best->width > 2) {
        trial->width = best->width - 1;
        const int span = (1 << trial->width) - 1, centred = (sum + SB_GROUP_VALUES / 2) / SB_GROUP_VALUES - span / 2;
        trial->base = SB_MAX(low, SB_MIN(centred, high - span));
        trial->patches = mark_above(values, trial->base, span, &trial->outside);
        if (2 * (trial->patches - best->patches) >= MASK_BYTES)
            break;
        packing *const spare = best;
        best = trial;
        trial = spare;
    }
    return put_packed(values, best, group);
}

SB_FN void unpack_unary(const uint8_t *body, uint8_t *values)
{
    uint64_t either[PAIR_LINES], above_0[LINES], above_1[LINES], *first = above_0, *second = above_0 + PAIR_LINES;
    SB_UNROLL
    for (int line = 0; line < PAIR_LINES; line++)
        either[line] = sb_read_64(body + 8 * line);
    body = get_level(body + sizeof either, either, PAIR_LINES, first);
    body = get_level(body, first, PAIR_LINES, second);
    SB_UNROLL
    for (int line = 0; line < PAIR_LINES; line++)
        second[line] |= either[line] ^ first[line];
    get_level(body, above_0, LINES, above_1);
    SB_UNROLL
    for (int line = 0; line < LINES; line++) {
        SB_UNROLL
        for (int i = 0; i < SB_LINE_BYTES; i += SB_BYTES)
            sb_b_put(values + line * SB_LINE_BYTES + i,
                     sb_b_count(sb_b_count((sb_b){0}, above_0[line] >> i), above_1[line] >> i));
    }
}

void SB_AT_LEVEL(sb_decode_group)(const uint8_t *group, uint8_t *values)
{
    const unsigned kind = sb_read_16(group) % (1 << SB_KIND_BITS), patches = sb_read_16(group) >> SB_KIND_BITS;
    const uint8_t *patch = group + 2, *body = patch + 2 * patches;
    if (kind == SB_KIND_UNARY)
        unpack_unary(body, values);
    else
        FOR_WIDTH(kind, unpack_fields, body + 1, *body, values)
    for (const int shift = sb_patch_shift(kind); patch < body; patch += 2) {
        const unsigned both = sb_read_16(patch);
        values[both % SB_GROUP_VALUES] += both >> SB_PLACE_BITS << shift;
    }
}
