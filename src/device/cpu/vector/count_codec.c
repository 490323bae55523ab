/* One group of math/codec.h, written and read. */
#include "device/cpu/vector/count_compact.h"
#include "device/cpu/vector/count_store.h"

enum { LINES = SB_GROUP_VALUES / SB_LINE_BYTES, PAIRS = SB_GROUP_VALUES / 2, MASK_BYTES = SB_GROUP_VALUES / 8 };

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
                for (int bit = 0; bit < 8; bit += field)
                    packed |= move_field(sb_b_load(values + i + bit / field * SB_LINE_BYTES) - base, field,
                                         sb_field_shift(width, field), bit);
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

/* A bit for each byte of a line that has any of the given bits. */
SB_FN uint64_t line_having(const uint8_t *line, uint8_t having)
{
    uint64_t bits = 0;
    SB_UNROLL
    for (int i = 0; i < SB_LINE_BYTES; i += SB_BYTES)
        bits |= sb_b_above(sb_b_load(line + i) & having, 0) << i;
    return bits;
}

static uint8_t *pack_pairs(const uint8_t *values, uint8_t *body)
{
    _Alignas(64) uint8_t pairs[PAIRS], dense[PAIRS + SB_LINE_BYTES];
    SB_UNROLL
    for (int i = 0; i < PAIRS; i += SB_BYTES)
        sb_b_put(pairs + i, (sb_b_load(values + i) & 15) | move_field(sb_b_load(values + PAIRS + i), 4, 0, 4));
    size_t count = 0;
    for (int i = 0; i < PAIRS; i += SB_LINE_BYTES, body += 8) {
        const uint64_t bits = line_having(pairs + i, 255);
        memcpy(body, &bits, 8);
        sb_compact_bytes(pairs + i, bits, dense + count);
        count += sb_bit_count(bits);
    }
    memset(dense + count, 0, SB_LINE_BYTES);
    /* Whole words run over into what follows each string, so that is written after it. */
    const size_t string_bytes = sb_div_up(count, 8), lines = sb_div_up(count, SB_LINE_BYTES);
    uint64_t large[PAIRS / SB_LINE_BYTES], seconds[PAIRS / SB_LINE_BYTES];
    for (size_t line = 0; line < lines; line++) {
        large[line] = line_having(dense + line * SB_LINE_BYTES, 0xee);
        const uint64_t firsts = line_having(dense + line * SB_LINE_BYTES, 0x01) & ~large[line];
        seconds[line] = line_having(dense + line * SB_LINE_BYTES, 0x10) & ~large[line];
        memcpy(body + 8 * line, &firsts, 8);
    }
    for (size_t line = 0; line < lines; line++)
        memcpy(body + string_bytes + 8 * line, &seconds[line], 8);
    body += 2 * string_bytes;
    for (size_t line = 0; line < lines; body += sb_bit_count(large[line++]))
        sb_compact_bytes(dense + line * SB_LINE_BYTES, large[line], body);
    return body;
}

/* One vector's worth of a bit string. */
SB_FN uint64_t read_bits(const uint8_t *string, size_t place)
{
    uint64_t bits = 0;
    memcpy(&bits, string + place / 8, SB_BYTES / 8);
    return bits;
}

SB_FN void unpack_pairs(const uint8_t *restrict body, uint8_t *restrict values)
{
    _Alignas(64) uint8_t dense[PAIRS + SB_BYTES];
    size_t count = 0;
    SB_UNROLL
    for (int i = 0; i < PAIRS / 8; i += 8)
        count += sb_bit_count(sb_read_64(body + i));
    const uint8_t *first_string = body + PAIRS / 8, *second_string = first_string + sb_div_up(count, 8);
    const uint8_t *large = second_string + sb_div_up(count, 8), *next = dense;
    for (size_t i = 0; i < count; i += SB_BYTES) { /* what lies beyond the count is decoded but not used */
        const uint64_t firsts = read_bits(first_string, i), seconds = read_bits(second_string, i);
        sb_b_put(dense + i,
                 sb_expand_bytes(large, ~(firsts | seconds)) | sb_b_where(firsts, 0x01) | sb_b_where(seconds, 0x10));
        large += SB_BYTES - sb_bit_count(firsts | seconds);
    }
    SB_UNROLL
    for (int i = 0; i < PAIRS; i += SB_BYTES) {
        const sb_b both = sb_expand_bytes(next, read_bits(body, i));
        next += sb_bit_count(read_bits(body, i));
        sb_b_put(values + i, both & 15);
        sb_b_put(values + PAIRS + i, move_field(both, 4, 4, 0));
    }
}

/* For values that are mostly zero. Returns 0 if they turn out to suit a width better. */
static size_t put_sparse(const uint8_t *values, int sum, sb_b highs, uint8_t *group)
{
    packing p;
    p.width = p.base = p.patches = 0;
    if (sum < SB_GROUP_VALUES / 4 && !sb_b_above(highs, SB_PATCH_MOST)) {
        p.patches = mark_above(values, 0, 0, &p.outside);
        if (2 * p.patches <= PAIRS / 8 + 8)
            return put_packed(values, &p, group);
    }
    const int largest = (1 << SB_PAIRED_BITS) - 1;
    p.patches = sb_b_above(highs, largest) ? mark_above(values, 0, largest, &p.outside) : 0;
    const size_t bytes =
        pack_pairs(values, put_patches(values, SB_KIND_PAIRED, 0, &p.outside, p.patches, group)) - group;
    return bytes <= (sb_b_above(highs, 1) ? 2 : 1) * (size_t)MASK_BYTES ? bytes : 0;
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
    if (sum < SB_GROUP_VALUES * 5 / 8) {
        const size_t bytes = put_sparse(values, sum, highs, group);
        if (bytes)
            return bytes;
    }
    /* Start from the width that needs no patch, and narrow it around the mean while that saves bytes. Below 2 bits, a
     * patch could not hold the rest. */
    const int low = 255 - sb_b_highest(~lows), high = sb_b_highest(highs);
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

void SB_AT_LEVEL(sb_decode_group)(const uint8_t *group, uint8_t *values)
{
    const uint8_t *body = sb_group_body(group);
    if (sb_group_kind(group) == SB_KIND_PAIRED)
        unpack_pairs(body, values);
    else
        FOR_WIDTH(sb_group_kind(group), unpack_fields, body + 1, *body, values)
    sb_apply_patches(group, values);
}
