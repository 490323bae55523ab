/* Decodes the values in a 32-bit word, in any format of math/narrow.h. */
#ifndef SB_GPU_NARROW_WORDS_H
#define SB_GPU_NARROW_WORDS_H

#include "device/gpu/kernels/prelude.h"

#include "math/narrow.h"

/* Two float16s, the low one first, by the device's own conversion. */
SB_FN float2 sb_widen_pair(uint32_t pair)
{
#ifdef __CUDACC__
    float2 values;
    asm("{.reg .f16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b;}"
        : "=f"(values.x), "=f"(values.y)
        : "r"(pair));
    return values;
#else
    const ushort2 halves = as_ushort2(pair);
    return vload_half2(0, (const half *)&halves);
#endif
}

/* The reverse, rounded to nearest even. Infinities stay infinite. */
SB_FN uint32_t sb_round_pair(float low, float high)
{
    uint32_t pair;
#ifdef __CUDACC__
    asm("{.reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b};}"
        : "=r"(pair)
        : "f"(low), "f"(high));
#else
    vstore_half2_rte(sb_float2(low, high), 0, (half *)&pair);
#endif
    return pair;
}

/* Fills 32 / SB_FORMAT_BITS(format) values, each divided by SB_FORMAT_UNIT(format). */
SB_FN void sb_decode_word_units(int format, uint32_t word, float *values)
{
    if (format == SB_F16) {
        const float2 pair = sb_widen_pair(word);
        values[0] = pair.x, values[1] = pair.y;
    } else if (format == SB_E4M3FN || format == SB_E5M2) {
        const float2 even = sb_widen_pair(sb_fp8_as_halves(format, word << 8));
        const float2 odd = sb_widen_pair(sb_fp8_as_halves(format, word));
        values[0] = even.x, values[1] = odd.x, values[2] = even.y, values[3] = odd.y;
    } else {
        SB_UNROLL
        for (int i = 0; i < 8; i++)
            if (i < 32 / SB_FORMAT_BITS(format))
                values[i] = sb_decode(format, word >> (i * SB_FORMAT_BITS(format)));
    }
}

#endif
