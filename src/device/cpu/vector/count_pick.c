/* A few values of a group, looked up without decoding the rest: what the edge of a dragged region needs. */
#include "device/cpu/vector/count_store.h"

enum { PAIRS = SB_GROUP_VALUES / 2, WORDS = PAIRS / 64 };

SB_FN uint64_t bits_below(uint64_t word, size_t place)
{
    return word & (((uint64_t)1 << place % 64) - 1);
}

/* The pair at a rank among those that are not zero, when it is stored as a byte. */
static unsigned large_pair(const uint8_t *firsts, size_t string_bytes, size_t rank)
{
    const uint8_t *seconds = firsts + string_bytes;
    size_t small = 0, at = 0;
    for (; at < rank / 64 * 8; at += 8)
        small += sb_bit_count(sb_read_64(firsts + at) | sb_read_64(seconds + at));
    small += sb_bit_count(bits_below(sb_read_64(firsts + at) | sb_read_64(seconds + at), rank));
    return seconds[string_bytes + rank - small];
}

SB_FN void pick_paired(const uint8_t *body, const uint16_t *places, size_t count, uint8_t *values)
{
    size_t before[WORDS], pairs = 0;
    SB_UNROLL
    for (int word = 0; word < WORDS; word++) {
        before[word] = pairs;
        pairs += sb_bit_count(sb_read_64(body + 8 * word));
    }
    const size_t string_bytes = sb_div_up(pairs, 8);
    const uint8_t *firsts = body + PAIRS / 8, *seconds = firsts + string_bytes;
    for (size_t i = 0; i < count; i++) {
        const size_t place = places[i], pair = place % PAIRS;
        const uint64_t word = sb_read_64(body + pair / 64 * 8);
        const size_t rank = before[pair / 64] + sb_bit_count(bits_below(word, pair));
        const unsigned present = word >> pair % 64 & 1;
        unsigned both = (firsts[rank / 8] >> rank % 8 & present) | (seconds[rank / 8] >> rank % 8 & present) << 4;
        if (__builtin_expect(present > both, 0))
            both = large_pair(firsts, string_bytes, rank);
        values[place] = both >> place / PAIRS * 4 & 15;
    }
}

SB_FN void pick_packed(int width, const uint8_t *restrict body, const uint16_t *restrict places, size_t count,
                       uint8_t *restrict values)
{
    for (size_t i = 0; i < count; i++) {
        const int place = places[i] % SB_GROUP_VALUES;
        unsigned value = body[0];
        SB_UNROLL
        for (int field = 8; field; field /= 2)
            if (width & field)
                value +=
                    (body[1 + sb_field_byte(width, field, place)] >> sb_field_bit(field, place) & ((1 << field) - 1))
                    << sb_field_shift(width, field);
        values[place] = value;
    }
}

void SB_AT_LEVEL(sb_pick_from_group)(const uint8_t *group, const uint16_t *places, size_t count, uint8_t *values)
{
    if (sb_group_kind(group) == SB_KIND_PAIRED)
        pick_paired(sb_group_body(group), places, count, values);
    else
        pick_packed(sb_group_kind(group), sb_group_body(group), places, count, values);
    sb_apply_patches(group, values);
}
