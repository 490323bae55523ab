/* Vectors of bytes, and the bit operations that go with them. Like the hardware, the zips work within each 16 bytes. */
#pragma once
#include <stdbool.h>

#include "base/vector.h"

#define SB_BYTES (4 * SB_LANES)
typedef uint8_t sb_b __attribute__((vector_size(SB_BYTES)));
typedef uint16_t sb_b2 __attribute__((vector_size(SB_BYTES)));
typedef uint64_t sb_b8 __attribute__((vector_size(SB_BYTES)));

#if defined(__clang__) || __GNUC__ >= 12
#define SB_REORDER_8(x, ...) __builtin_shufflevector(x, x, __VA_ARGS__)
#else
#define SB_REORDER_8(x, ...) __builtin_shuffle(x, (sb_b8){__VA_ARGS__})
#endif

#if SB_BYTES == 64
#define SB_X86_INT(name, a, b) _mm512_##name((__m512i)(a), (__m512i)(b))
#elif SB_BYTES == 32
#define SB_X86_INT(name, a, b) _mm256_##name((__m256i)(a), (__m256i)(b))
#elif defined(SB_X86)
#define SB_X86_INT(name, a, b) _mm_##name((__m128i)(a), (__m128i)(b))
#endif

#ifdef SB_X86
#define sb_b_min(a, b) ((sb_b)SB_X86_INT(min_epu8, a, b))
#define sb_b_max(a, b) ((sb_b)SB_X86_INT(max_epu8, a, b))
#define sb_b_add_up_to_255(a, b) ((sb_b)SB_X86_INT(adds_epu8, a, b))
#define sb_b_zip_low(a, b) ((sb_b)SB_X86_INT(unpacklo_epi8, a, b))
#define sb_b_zip_high(a, b) ((sb_b)SB_X86_INT(unpackhi_epi8, a, b))
/* The sum of each eight bytes. */
#define sb_b_sums(x) ((sb_b8)SB_X86_INT(sad_epu8, x, (sb_b){0}))
#else
#define sb_b_min(a, b) ((sb_b)vminq_u8(a, b))
#define sb_b_max(a, b) ((sb_b)vmaxq_u8(a, b))
#define sb_b_add_up_to_255(a, b) ((sb_b)vqaddq_u8(a, b))
#define sb_b_zip_low(a, b) ((sb_b)vzip1q_u8(a, b))
#define sb_b_zip_high(a, b) ((sb_b)vzip2q_u8(a, b))
#define sb_b_sums(x) ((sb_b8)vpaddlq_u32(vpaddlq_u16(vpaddlq_u8(x))))
#endif

SB_FN sb_b sb_b_load(const void *from)
{
    sb_b x;
    memcpy(&x, from, sizeof x);
    return x;
}

SB_FN void sb_b_put(void *to, sb_b x)
{
    memcpy(to, &x, sizeof x);
}

SB_FN sb_b sb_b_splat(uint8_t x)
{
    return (sb_b){0} + x;
}

SB_FN uint64_t sb_b8_total(sb_b8 x)
{
#if SB_BYTES == 64
    x += SB_REORDER_8(x, 4, 5, 6, 7, 0, 1, 2, 3);
#endif
#if SB_BYTES == 16
    return x[0] + x[1];
#else
    return (x[0] + x[2]) + (x[1] + x[3]);
#endif
}

SB_FN int sb_b_highest(sb_b x)
{
#ifdef SB_X86
#if SB_BYTES == 64
    x = sb_b_max(x, SB_REORDER_8((sb_b8)x, 4, 5, 6, 7, 0, 1, 2, 3));
    x = sb_b_max(x, SB_REORDER_8((sb_b8)x, 2, 3, 0, 1, 6, 7, 4, 5));
#elif SB_BYTES == 32
    x = sb_b_max(x, SB_REORDER_8((sb_b8)x, 2, 3, 0, 1));
#endif
    x = sb_b_max(sb_b_zip_low(x, x), sb_b_zip_high(x, x));
    x = sb_b_max(sb_b_zip_low(x, x), sb_b_zip_high(x, x));
    x = sb_b_max(sb_b_zip_low(x, x), sb_b_zip_high(x, x));
    return sb_b_max(x, sb_b_zip_high(x, x))[0];
#else
    return vmaxvq_u8(x);
#endif
}

/* A bit for each byte of x that exceeds the limit. */
SB_FN uint64_t sb_b_above(sb_b x, uint8_t limit)
{
#if SB_BYTES == 64
    return SB_X86_INT(cmpgt_epu8_mask, x, sb_b_splat(limit));
#elif SB_BYTES == 32
    return ~(uint32_t)_mm256_movemask_epi8((__m256i)(x <= limit));
#elif defined(SB_X86)
    return 0xffff ^ (unsigned)_mm_movemask_epi8((__m128i)(x <= limit));
#else
    const sb_b8 halves = sb_b_sums((sb_b)(x > limit) & (sb_b)((sb_b8){0} + 0x8040201008040201U));
    return halves[0] | halves[1] << 8;
#endif
}

SB_FN bool sb_b_any(sb_b x)
{
#ifdef SB_X86
    return sb_b_above(x, 0) != 0;
#else
    return vmaxvq_u32((uint32x4_t)x) != 0;
#endif
}

/* `value` in the bytes whose bits are set, and zero in the others. */
SB_FN sb_b sb_b_where(uint64_t bits, uint8_t value)
{
#if SB_BYTES == 64
    return (sb_b)_mm512_maskz_mov_epi8(bits, (__m512i)sb_b_splat(value));
#else
    const uint64_t each = 0x0101010101010101U;
    const sb_b bit = (sb_b)((sb_b8){0} + 0x8040201008040201U);
#if SB_BYTES == 32
    const sb_b spread = (sb_b)SB_X86_INT(shuffle_epi8, _mm256_set1_epi32((int)bits), ((sb_b8){0, 1, 2, 3} * each));
#else
    const sb_b spread = (sb_b)(sb_b8){(bits & 255) * each, (bits >> 8 & 255) * each};
#endif
    return (sb_b)((spread & bit) == bit) & value;
#endif
}

/* The even bytes of a and then of b, or the odd ones. */
SB_FN sb_b sb_b_unzip(sb_b a, sb_b b, bool odd)
{
#ifdef SB_X86
    const sb_b8 x = (sb_b8)SB_X86_INT(packus_epi16, (sb_b2)a >> 8 * odd & 255, (sb_b2)b >> 8 * odd & 255);
#if SB_BYTES == 64
    return (sb_b)SB_REORDER_8(x, 0, 2, 4, 6, 1, 3, 5, 7);
#elif SB_BYTES == 32
    return (sb_b)SB_REORDER_8(x, 0, 2, 1, 3);
#else
    return (sb_b)x;
#endif
#else
    return odd ? vuzp2q_u8(a, b) : vuzp1q_u8(a, b);
#endif
}

/* Interleaves 2, 4, 8 or 16 rows. For 16, that transposes each square of 16 x 16 bytes. */
SB_FN void sb_b_interleave(sb_b *rows, int count)
{
    SB_UNROLL
    for (int round = 1; round < count; round *= 2) {
        sb_b next[16];
        SB_UNROLL
        for (int i = 0; i < count / 2; i++) {
            next[2 * i] = sb_b_zip_low(rows[i], rows[i + count / 2]);
            next[2 * i + 1] = sb_b_zip_high(rows[i], rows[i + count / 2]);
        }
        SB_UNROLL
        for (int i = 0; i < count; i++)
            rows[i] = next[i];
    }
}

/* Turns the first to the fourth bytes of SB_BYTES values into those values, in order. */
SB_FN void sb_b_join_4(sb_b rows[4])
{
    SB_UNROLL
    for (int i = 0; i < 4; i++) {
#if SB_BYTES == 64
        rows[i] = (sb_b)SB_SHUFFLE((sb_i)rows[i], (sb_i)rows[i], 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
#elif SB_BYTES == 32
        rows[i] = (sb_b)SB_SHUFFLE((sb_i)rows[i], (sb_i)rows[i], 0, 2, 4, 6, 1, 3, 5, 7);
#endif
    }
    sb_b_interleave(rows, 4);
}

/* Writes each 16 bytes of x, `stride` apart. */
SB_FN void sb_b_scatter(uint8_t *to, size_t stride, sb_b x)
{
#if SB_BYTES == 64
    _mm_storeu_si128((void *)to, _mm512_castsi512_si128((__m512i)x));
    _mm_storeu_si128((void *)(to + stride), _mm512_extracti32x4_epi32((__m512i)x, 1));
    _mm_storeu_si128((void *)(to + 2 * stride), _mm512_extracti32x4_epi32((__m512i)x, 2));
    _mm_storeu_si128((void *)(to + 3 * stride), _mm512_extracti32x4_epi32((__m512i)x, 3));
#elif SB_BYTES == 32
    _mm256_storeu2_m128i((void *)(to + stride), (void *)to, (__m256i)x);
#else
    sb_b_put(to, x);
#endif
}

/* Writes the 8 * SB_BYTES bytes whose bits are in eight bit planes. */
#if SB_BYTES == 64
SB_FN void sb_b_join_bits(sb_b bits[8], uint8_t *to)
{
    /* Dealing pairs of bytes out to the four quarters makes the zips come out in order. */
    const sb_b2 deal = {0, 4, 8,  12, 16, 20, 24, 28, 1, 5, 9,  13, 17, 21, 25, 29,
                        2, 6, 10, 14, 18, 22, 26, 30, 3, 7, 11, 15, 19, 23, 27, 31};
    sb_b rows[8];
    SB_UNROLL
    for (int i = 0; i < 8; i++)
        rows[i] = (sb_b)SB_X86_INT(permutexvar_epi16, deal, bits[7 - i]);
    sb_b_interleave(rows, 8);
    const __m512i identity = _mm512_set1_epi64((long long)0x8040201008040201U);
    SB_UNROLL
    for (int i = 0; i < 8; i++) /* this instruction transposes 8 x 8 bits, taking the bytes in reverse */
        sb_b_put(to + i * SB_BYTES, (sb_b)_mm512_gf2p8affine_epi64_epi8(identity, (__m512i)rows[i], 0));
}
#else
SB_FN void sb_b_join_bits(sb_b bits[8], uint8_t *to)
{
    SB_UNROLL
    for (int step = 4; step; step /= 2) {
        const uint16_t low = step == 4 ? 0x0f0f : step == 2 ? 0x3333 : 0x5555;
        SB_UNROLL
        for (int i = 0; i < 8; i++) {
            if (i & step)
                continue;
            const sb_b2 swap = ((sb_b2)bits[i] >> step ^ (sb_b2)bits[i + step]) & low;
            bits[i] ^= (sb_b)(swap << step);
            bits[i + step] ^= (sb_b)swap;
        }
    }
    sb_b_interleave(bits, 8);
    SB_UNROLL
    for (int i = 0; i < 8; i++)
        sb_b_scatter(to + 16 * i, 128, bits[i]);
}
#endif

/* SB_LANES bytes as floats. It may read 16. */
SB_FN sb_f sb_load_bytes(const uint8_t *from)
{
#if SB_LANES == 16
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from)));
#elif SB_LANES == 8
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from)));
#else
    return __builtin_convertvector((sb_i)sb_b_zip_low(sb_b_zip_low(sb_b_load(from), (sb_b){0}), (sb_b){0}), sb_f);
#endif
}

SB_FN int sb_bit_count(uint64_t bits)
{
    return __builtin_popcountll(bits);
}

SB_FN unsigned sb_read_16(const uint8_t *from)
{
    uint16_t x;
    memcpy(&x, from, sizeof x);
    return x;
}

SB_FN uint64_t sb_read_64(const uint8_t *from)
{
    uint64_t x;
    memcpy(&x, from, sizeof x);
    return x;
}

SB_FN void sb_write_16(uint8_t *to, uint16_t x)
{
    memcpy(to, &x, sizeof x);
}
