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

SB_FN void pick_paired(const uint8_t *body, const int32_t *places, size_t count, uint8_t *values)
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

SB_FN void pick_packed(int width, const uint8_t *restrict body, const int32_t *restrict places, size_t count,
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

#if SB_LANES == 16
SB_FN sb_i look_up(sb_i table, sb_i indices)
{
    return (sb_i)SB_X86_INT(permutexvar_epi32, indices, table);
}

/* A string of 512 bits, with the number that are set before each 32 of them. */
typedef struct {
    sb_i words, before;
} counted_bits;

SB_FN counted_bits count_bits(sb_i words)
{
    const sb_i own = (sb_i)_mm512_popcnt_epi32((__m512i)words);
    sb_i sums = own;
#define ADD_EARLIER(n) sums += (sb_i)_mm512_alignr_epi32((__m512i)sums, _mm512_setzero_si512(), 16 - (n))
    ADD_EARLIER(1);
    ADD_EARLIER(2);
    ADD_EARLIER(4);
    ADD_EARLIER(8);
    return (counted_bits){words, sums - own};
}

SB_FN sb_i bits_at(sb_i words, sb_i places)
{
    return look_up(words, places >> 5) >> (places & 31) & 1;
}

SB_FN sb_i ranks_at(counted_bits string, sb_i places)
{
    const __m512i from_place = SB_X86_INT(sllv_epi32, (sb_i){0} - 1, places & 31);
    return look_up(string.before, places >> 5) +
           (sb_i)_mm512_popcnt_epi32((__m512i)(look_up(string.words, places >> 5) & ~(sb_i)from_place));
}

/* pick_paired() with a place in each lane, and no branch on the values. False if a pair lies past the first 128 that
 * are stored as bytes. */
SB_FN bool sum_paired(const uint8_t *body, const sb_few_places *few, int *sum)
{
    size_t pairs = 0;
    SB_UNROLL
    for (int word = 0; word < WORDS; word++)
        pairs += sb_bit_count(sb_read_64(body + 8 * word));
    const size_t string_bytes = sb_div_up(pairs, 8);
    const uint8_t *strings = body + PAIRS / 8, *bytes = strings + 2 * string_bytes;
    const sb_i firsts = (sb_i)sb_b_load(strings), seconds = (sb_i)sb_b_load(strings + string_bytes);
    const counted_bits present = count_bits((sb_i)sb_b_load(body)), large = count_bits(~(firsts | seconds));
    sb_i sums = {0}, reach = {0};
    for (size_t i = 0; i < few->count; i += SB_LANES) {
        const sb_i places = (sb_i)sb_b_load(few->places + i), pair = places & (PAIRS - 1);
        const sb_i rank = ranks_at(present, pair), byte = ranks_at(large, rank);
        const sb_i small = bits_at(firsts, rank) | bits_at(seconds, rank) << 4;
        const sb_i stored =
            (sb_i)_mm512_permutex2var_epi8((__m512i)sb_b_load(bytes), (__m512i)byte, (__m512i)sb_b_load(bytes + 64));
        const sb_i both = (small | (stored & (small == 0))) & -bits_at(present.words, pair);
        sums += (both >> ((places & PAIRS) >> 7) & 15) * (sb_i)sb_b_load(few->signs + i);
        reach |= byte;
    }
    *sum = _mm512_reduce_add_epi32((__m512i)sums);
    return !SB_X86_INT(test_epi32_mask, reach, (sb_i){0} - 128);
}
#endif

SB_FN void pick_values(const uint8_t *group, const int32_t *places, size_t count, uint8_t *values)
{
    enum { MOST_PICKED = SB_BYTES == 64 ? 5 : SB_FEW_PLACES }; /* up to which looking values up beats decoding */
    if (count > MOST_PICKED) {
        SB_AT_LEVEL(sb_decode_group)(group, values);
        return;
    }
    if (sb_group_kind(group) == SB_KIND_PAIRED)
        pick_paired(sb_group_body(group), places, count, values);
    else
        pick_packed(sb_group_kind(group), sb_group_body(group), places, count, values);
    sb_apply_patches(group, values);
}

void SB_AT_LEVEL(sb_pick_values)(const uint8_t *group, const int32_t *places, size_t count, uint8_t *values)
{
    pick_values(group, places, count, values);
}

int SB_AT_LEVEL(sb_sum_few)(const uint8_t *group, const sb_few_places *few)
{
    _Alignas(64) uint8_t values[SB_GROUP_VALUES];
    int sum = 0;
#if SB_LANES == 16
    if (sb_read_16(group) == SB_KIND_PAIRED && sum_paired(group + 2, few, &sum)) /* it has no patches */
        return sum;
    sum = 0;
#endif
    pick_values(group, few->places, few->count, values);
    for (size_t i = 0; i < few->count; i++)
        sum += few->signs[i] * values[few->places[i]];
    return sum;
}
