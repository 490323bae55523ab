/* Loads and stores SB_LANES consecutive values in any format of math/narrow.h, at any address. Pass the format as a
 * constant, so that only its own instructions remain. int4 keeps its earlier value in a byte's low half. */
#pragma once
#include "base/vector.h"

#include "math/narrow.h"

typedef uint8_t sb_lane_bytes __attribute__((vector_size(SB_LANES)));
typedef uint16_t sb_lane_halves __attribute__((vector_size(2 * SB_LANES)));

/* The bytes that `count` values take. */
SB_FN size_t sb_narrow_bytes(int format, size_t count)
{
    return format == SB_I4 ? (count + 1) / 2 : count * (SB_FORMAT_BITS(format) / 8);
}

/* What each level does in its own way. sb_spread_bytes() gives each byte, sign extended, in a 16-bit lane. */
#if SB_LANES == 16
#define sb_widen_halves(halves) ((sb_f)_mm512_cvtph_ps((__m256i)(halves)))
#define sb_spread_bytes(from) ((sb_lane_halves)_mm256_cvtepi8_epi16(_mm_loadu_si128(from)))
#define sb_widen_bytes(from) ((sb_i)_mm512_cvtepi8_epi32(_mm_loadu_si128(from)))
#elif SB_LANES == 8
#define sb_widen_halves(halves) ((sb_f)_mm256_cvtph_ps((__m128i)(halves)))
#define sb_spread_bytes(from) ((sb_lane_halves)_mm_cvtepi8_epi16(_mm_loadl_epi64(from)))
#define sb_widen_bytes(from) ((sb_i)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from)))
#elif defined(SB_X86) /* SSE2 has no float16, and takes the general definition */
SB_FN sb_i sb_widen_bytes(const void *from)
{
    int32_t four;
    memcpy(&four, from, sizeof four);
    const __m128i bytes = _mm_cvtsi32_si128(four), doubled = _mm_unpacklo_epi8(bytes, bytes);
    return (sb_i)_mm_unpacklo_epi16(doubled, doubled) >> 24;
}
#else
SB_FN int16x4_t sb_spread_four(const void *from)
{
    int32_t four;
    memcpy(&four, from, sizeof four);
    return vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(four))));
}
#define sb_widen_halves(halves) ((sb_f)vcvt_f32_f16(vreinterpret_f16_u16((uint16x4_t)(halves))))
#define sb_spread_bytes(from) ((sb_lane_halves)sb_spread_four(from))
#define sb_widen_bytes(from) ((sb_i)vmovl_s16(sb_spread_four(from)))
#endif

/* sb_fp8_as_halves() for sign-extended 16-bit lanes, where it is a step shorter. */
#define SB_FP8_AS_HALVES(format, spread) \
    ((format) == SB_E5M2 ? (spread) << 8 : ((spread) << 7) ^ ((((spread) << 7) + 0x80) & 0x4000))

SB_FN sb_f sb_load_int4(const void *from)
{
    uint64_t codes = 0;
    memcpy(&codes, from, SB_LANES / 2);
#if SB_LANES == 16
    const sb_i first_bits = {0, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60};
    const sb_f values = {0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1};
    const __m512i spread = _mm512_multishift_epi64_epi8((__m512i)first_bits, _mm512_set1_epi64((long long)codes));
    return _mm512_permutexvar_ps(spread, values);
#else
#if SB_LANES == 8
    const sb_u on_top = (uint32_t)codes << (sb_u){28, 24, 20, 16, 12, 8, 4, 0};
#elif defined(SB_X86) /* SSE2 shifts all lanes alike, but multiplies each by its own */
    const sb_u on_top =
        (sb_u)_mm_mullo_epi16(_mm_set1_epi16((short)codes), _mm_setr_epi16(0, 4096, 0, 256, 0, 16, 0, 1));
#else
    const sb_u on_top = (uint32_t)codes << (sb_u){28, 24, 20, 16};
#endif
    return __builtin_convertvector((sb_i)on_top >> 28, sb_f);
#endif
}

/* The values divided by SB_FORMAT_UNIT(format), for kernels that multiply by a scale anyway. */
SB_FN sb_f sb_load_narrow_units(int format, const void *from)
{
    if (format == SB_F32)
        return sb_load(from);
    if (format == SB_I8)
        return __builtin_convertvector(sb_widen_bytes(from), sb_f);
    if (format == SB_I4)
        return sb_load_int4(from);
#ifndef sb_widen_halves
    if (format == SB_F16)
        return sb_decode_half((sb_u)_mm_unpacklo_epi16(_mm_loadl_epi64(from), _mm_setzero_si128()));
    return sb_decode_half(sb_fp8_as_halves(format, (sb_u)sb_widen_bytes(from) << 8));
#else
    sb_lane_halves halves;
    if (format == SB_F16) {
        memcpy(&halves, from, sizeof halves);
    } else {
        const sb_lane_halves spread = sb_spread_bytes(from);
        halves = SB_FP8_AS_HALVES(format, spread);
    }
    return sb_widen_halves(halves);
#endif
}

/* Two such vectors in a row. FP8 then does its integer steps once, at full width. */
SB_FN void sb_load_narrow_units_twice(int format, const void *from, sb_f values[2])
{
#ifdef sb_widen_halves
    if (format == SB_E4M3FN || format == SB_E5M2) {
        typedef uint16_t both __attribute__((vector_size(4 * SB_LANES)));
#if SB_LANES == 16
        const both spread = (both)_mm512_cvtepi8_epi16(_mm256_loadu_si256(from));
        const __m512i halves = (__m512i)SB_FP8_AS_HALVES(format, spread);
        values[0] = sb_widen_halves(_mm512_castsi512_si256(halves));
        values[1] = sb_widen_halves(_mm512_extracti64x4_epi64(halves, 1));
#elif SB_LANES == 8
        const both spread = (both)_mm256_cvtepi8_epi16(_mm_loadu_si128(from));
        const __m256i halves = (__m256i)SB_FP8_AS_HALVES(format, spread);
        values[0] = sb_widen_halves(_mm256_castsi256_si128(halves));
        values[1] = sb_widen_halves(_mm256_extracti128_si256(halves, 1));
#else
        const both spread = (both)vmovl_s8(vld1_s8(from));
        const uint16x8_t halves = (uint16x8_t)SB_FP8_AS_HALVES(format, spread);
        values[0] = sb_widen_halves(vget_low_u16(halves));
        values[1] = sb_widen_halves(vget_high_u16(halves));
#endif
        return;
    }
#endif
    values[0] = sb_load_narrow_units(format, from);
    values[1] = sb_load_narrow_units(format, (const char *)from + sb_narrow_bytes(format, SB_LANES));
}

SB_FN sb_f sb_load_narrow(int format, const void *from)
{
    return sb_load_narrow_units(format, from) * SB_FORMAT_UNIT(format);
}

/* Rounds and saturates as sb_encode() does. */
SB_FN void sb_put_narrow(int format, void *to, sb_f values)
{
    const sb_u codes = sb_encode(format, values);
    if (format == SB_F32) {
        memcpy(to, &codes, sizeof codes);
    } else if (format == SB_F16) {
        const sb_lane_halves halves = __builtin_convertvector(codes, sb_lane_halves);
        memcpy(to, &halves, sizeof halves);
    } else if (format == SB_I4) {
        typedef uint64_t pairs __attribute__((vector_size(4 * SB_LANES)));
        typedef uint8_t packed __attribute__((vector_size(SB_LANES / 2)));
        const packed bytes = __builtin_convertvector((pairs)codes | ((pairs)codes >> 28), packed);
        memcpy(to, &bytes, sizeof bytes);
    } else {
#if SB_LANES == 8 /* compilers narrow these lane by lane */
        const __m128i halves =
            _mm_packs_epi32(_mm256_castsi256_si128((__m256i)codes), _mm256_extracti128_si256((__m256i)codes, 1));
        const __m128i bytes = _mm_packus_epi16(halves, halves);
#elif SB_LANES == 4 && defined(SB_X86)
        const __m128i halves = _mm_packs_epi32((__m128i)codes, (__m128i)codes);
        const __m128i bytes = _mm_packus_epi16(halves, halves);
#else
        const sb_lane_bytes bytes = __builtin_convertvector(codes, sb_lane_bytes);
#endif
        memcpy(to, &bytes, SB_LANES);
    }
}
