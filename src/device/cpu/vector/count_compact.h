/* Compacting bytes under a mask, and expanding them again. AVX-512 has an instruction for each; elsewhere they are
 * shuffles. */
#pragma once
#include "base/vector_bytes.h"

#if SB_BYTES == 64

/* Of 64 bytes, copies those whose bits are set. It may write 64 whatever their number. */
SB_FN void sb_compact_bytes(const uint8_t *from, uint64_t bits, uint8_t *to)
{
    const __m512i x = (__m512i)sb_b_load(from);
    sb_b_put(to, (sb_b)_mm512_mask_compress_epi8(x, bits, x));
}

/* The reverse for one vector, with zeros where bits are clear. It may read a whole vector. */
SB_FN sb_b sb_expand_bytes(const uint8_t *from, uint64_t bits)
{
    const __m512i x = (__m512i)sb_b_load(from); /* on Zen, the zeroing form waits for its register's old value */
    return (sb_b)_mm512_maskz_mov_epi8(bits, _mm512_mask_expand_epi8(x, bits, x));
}

#else

/* For each mask of eight bits, the places of those that are set. */
#define SB_PLACE(m, i) (uint64_t)(((m) >> (i)&1) * (i)) << 8 * __builtin_popcount((m) & ((1 << (i)) - 1))
#define SB_PLACES(m)                                                                                       \
    (SB_PLACE(m, 1) | SB_PLACE(m, 2) | SB_PLACE(m, 3) | SB_PLACE(m, 4) | SB_PLACE(m, 5) | SB_PLACE(m, 6) | \
     SB_PLACE(m, 7))
#define SB_PLACES_4(m) SB_PLACES(m), SB_PLACES((m) + 1), SB_PLACES((m) + 2), SB_PLACES((m) + 3)
#define SB_PLACES_16(m) SB_PLACES_4(m), SB_PLACES_4((m) + 4), SB_PLACES_4((m) + 8), SB_PLACES_4((m) + 12)
#define SB_PLACES_64(m) SB_PLACES_16(m), SB_PLACES_16((m) + 16), SB_PLACES_16((m) + 32), SB_PLACES_16((m) + 48)

/* In each byte, how many bits are set in the bytes before it. */
SB_FN uint64_t sb_bits_before(uint64_t x)
{
    x -= x >> 1 & 0x5555555555555555U;
    x = (x & 0x3333333333333333U) + (x >> 2 & 0x3333333333333333U);
    return ((x + (x >> 4)) & 0x0f0f0f0f0f0f0f0fU) * 0x0101010101010100U;
}

SB_FN void sb_compact_bytes(const uint8_t *from, uint64_t bits, uint8_t *to)
{
    static const uint64_t places[256] = {SB_PLACES_64(0), SB_PLACES_64(64), SB_PLACES_64(128), SB_PLACES_64(192)};
    const uint64_t before = sb_bits_before(bits);
    SB_UNROLL
    for (int i = 0; i < 64; i += 8, from += 8) {
        const uint64_t *order = &places[bits >> i & 255];
        uint8_t *next = to + (before >> i & 255);
#ifdef __SSSE3__
        _mm_storel_epi64((void *)next,
                         _mm_shuffle_epi8(_mm_loadl_epi64((const void *)from), _mm_loadl_epi64((const void *)order)));
#elif defined(SB_X86)
        for (int k = 0; k < 8; k++)
            next[k] = from[*order >> 8 * k & 7];
#else
        vst1_u8(next, vtbl1_u8(vld1_u8(from), vcreate_u8(*order)));
#endif
    }
}

#if SB_BYTES == 32
#define SB_MOVE_UP(x, n) ((sb_b)_mm256_slli_si256((__m256i)(x), n))
#elif defined(SB_X86)
#define SB_MOVE_UP(x, n) ((sb_b)_mm_slli_si128((__m128i)(x), n))
#else
#define SB_MOVE_UP(x, n) ((sb_b)vextq_u8((sb_b){0}, x, 16 - (n)))
#endif

SB_FN sb_b sb_expand_bytes(const uint8_t *from, uint64_t bits)
{
    const sb_b set = sb_b_where(bits, 255);
    sb_b order = set; /* summed within each 16 bytes, to minus the number set so far */
    order += SB_MOVE_UP(order, 1);
    order += SB_MOVE_UP(order, 2);
    order += SB_MOVE_UP(order, 4);
    order += SB_MOVE_UP(order, 8);
    order = ~(order & set); /* which is then the byte to take, or 255 for none */
#if SB_BYTES == 32
    const __m256i halves = _mm256_loadu2_m128i((const void *)(from + sb_bit_count(bits & 0xffff)), (const void *)from);
    return (sb_b)SB_X86_INT(shuffle_epi8, halves, order);
#elif defined(SB_X86)
    uint8_t taken[SB_BYTES];
    for (int i = 0; i < SB_BYTES; i++)
        taken[i] = from[order[i] % SB_BYTES];
    return sb_b_load(taken) & set;
#else
    return vqtbl1q_u8(vld1q_u8(from), order);
#endif
}

#endif
