/* The vector that the CPU's kernels are written over. They are compiled once for each CPU level, with
 * SB_LEVEL set to its name. The operations are those of math/scalar.h, and a few that only the CPU needs. */
#pragma once
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define SB_LANES 16
#define SB_X86(name) _mm512_##name##_ps
#elif defined(__AVX2__)
#include <immintrin.h>
#define SB_LANES 8
#define SB_X86(name) _mm256_##name##_ps
#elif defined(__x86_64__)
#include <emmintrin.h>
#define SB_LANES 4
#define SB_X86(name) _mm_##name##_ps
#else
#include <arm_neon.h>
#define SB_LANES 4
#endif

#define SB_JOIN_(name, level) name##_##level
#define SB_JOIN(name, level) SB_JOIN_(name, level)
/* Every name that a source here exports goes through this. */
#define SB_AT_LEVEL(name) SB_JOIN(name, SB_LEVEL)

typedef float sb_f __attribute__((vector_size(4 * SB_LANES)));
typedef int32_t sb_i __attribute__((vector_size(4 * SB_LANES)));
#define SB_FN static inline __attribute__((always_inline))
#define SB_UNROLL _Pragma("GCC unroll 16")
#define SB_CONST const

SB_FN sb_f sb_splat(float x)
{
    return x - (sb_f){0};
}

SB_FN sb_f sb_load(const float *from)
{
    sb_f x;
    memcpy(&x, from, sizeof x);
    return x;
}

SB_FN void sb_put(float *to, sb_f x)
{
    memcpy(to, &x, sizeof x);
}

/* Hides where a value came from. The compiler would otherwise load it anew for each use. */
SB_FN sb_f sb_in_register(sb_f x)
{
#ifdef SB_X86
    __asm__("" : "+v"(x));
#endif
    return x;
}

/* A store that goes past the caches, and the fence that must come before anything reads it. */
#ifdef SB_X86
#define sb_stream(to, x) SB_X86(stream)((float *)(to), x)
#define sb_stream_end _mm_sfence
#else
#define sb_stream(to, x) (*(to) = (x))
#define sb_stream_end() ((void)0)
#endif

/* 0, 1, 2, ... */
SB_FN sb_f sb_lane_numbers(void)
{
    static const float numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return sb_load(numbers);
}

SB_FN float sb_lane_sum(sb_f x)
{
#if SB_LANES == 16
    return _mm512_reduce_add_ps(x);
#else
    float sum = 0;
    SB_UNROLL
    for (int lane = 0; lane < SB_LANES; lane += 2)
        sum += x[lane] + x[lane + 1];
    return sum;
#endif
}

SB_FN sb_f sb_gather(const float *table, sb_i indices)
{
    int32_t at[SB_LANES];
    memcpy(at, &indices, sizeof at);
    __asm__("" : "+m"(at)); /* reading them back from memory beats extracting each lane */
    sb_f x = {0};
    SB_UNROLL
    for (int lane = 0; lane < SB_LANES; lane++)
        x[lane] = table[at[lane]];
    return x;
}

SB_FN sb_f sb_abs(sb_f x)
{
    return (sb_f)((sb_i)x & INT32_MAX);
}

SB_FN sb_f sb_if_less(sb_f a, sb_f b, sb_f yes, sb_f no)
{
#if SB_LANES == 16
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), no, yes);
#else
    const sb_i less = a < b;
    return (sb_f)((less & (sb_i)yes) | (~less & (sb_i)no));
#endif
}

#ifdef SB_X86
#define sb_min(a, b) ((sb_f)SB_X86(min)(a, b))
#define sb_max(a, b) ((sb_f)SB_X86(max)(a, b))
#define sb_sqrt(x) ((sb_f)SB_X86(sqrt)(x))
#else
#define sb_min(a, b) ((sb_f)vminq_f32(a, b))
#define sb_max(a, b) ((sb_f)vmaxq_f32(a, b))
#define sb_sqrt(x) ((sb_f)vsqrtq_f32(x))
#endif

/* The divider is a unit of its own, and idle beside the multipliers. */
SB_FN sb_f sb_recip(sb_f x)
{
    return 1.0f / x;
}

SB_FN sb_f sb_rsqrt(sb_f x)
{
#if SB_LANES == 16
    const sb_f guess = _mm512_rsqrt14_ps(x);
#elif defined(SB_X86)
    const sb_f guess = SB_X86(rsqrt)(x);
#else
    const sb_f rough = vrsqrteq_f32(x), guess = rough * (sb_f)vrsqrtsq_f32(x * rough, rough);
#endif
    return guess * (1.5f - (0.5f * x) * (guess * guess));
}

SB_FN sb_f sb_fraction(sb_f x)
{
#if SB_LANES == 16
    return _mm512_reduce_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif SB_LANES == 8
    return x - (sb_f)_mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif defined(SB_X86)
    return x - (sb_f)_mm_cvtepi32_ps(_mm_cvtps_epi32(x));
#else
    return x - (sb_f)vrndnq_f32(x);
#endif
}

/* Shuffles within each group of four lanes, or of whole groups, are the quickest. In each group, SB_IN_FOURS takes
 * these lanes of the first vector, or from SB_LANES on of the second. */
#define SB_FOUR(at, a, b, c, d) (at) + (a), (at) + (b), (at) + (c), (at) + (d)
#if SB_LANES == 16
#define SB_IN_FOURS(...) \
    SB_FOUR(0, __VA_ARGS__), SB_FOUR(4, __VA_ARGS__), SB_FOUR(8, __VA_ARGS__), SB_FOUR(12, __VA_ARGS__)
#define SB_EVERY_OTHER_FOUR(at) \
    SB_FOUR(at, 0, 1, 2, 3), SB_FOUR(at, 8, 9, 10, 11), SB_FOUR(at, 16, 17, 18, 19), SB_FOUR(at, 24, 25, 26, 27)
#elif SB_LANES == 8
#define SB_IN_FOURS(...) SB_FOUR(0, __VA_ARGS__), SB_FOUR(4, __VA_ARGS__)
#define SB_EVERY_OTHER_FOUR(at) SB_FOUR(at, 0, 1, 2, 3), SB_FOUR(at, 8, 9, 10, 11)
#else
#define SB_IN_FOURS(...) SB_FOUR(0, __VA_ARGS__)
#endif
#if defined(__clang__) || __GNUC__ >= 12
#define SB_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SB_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (sb_i){__VA_ARGS__})
#endif

/* Swaps rows and lanes. */
SB_FN void sb_transpose(sb_f rows[SB_LANES])
{
    enum { N = SB_LANES };
    SB_UNROLL
    for (sb_f *four = rows; four < rows + N; four += 4) {
        const sb_f low[] = {SB_SHUFFLE(four[0], four[1], SB_IN_FOURS(0, N, 1, N + 1)),
                            SB_SHUFFLE(four[2], four[3], SB_IN_FOURS(0, N, 1, N + 1))};
        const sb_f high[] = {SB_SHUFFLE(four[0], four[1], SB_IN_FOURS(2, N + 2, 3, N + 3)),
                             SB_SHUFFLE(four[2], four[3], SB_IN_FOURS(2, N + 2, 3, N + 3))};
        four[0] = SB_SHUFFLE(low[0], low[1], SB_IN_FOURS(0, 1, N, N + 1));
        four[1] = SB_SHUFFLE(low[0], low[1], SB_IN_FOURS(2, 3, N + 2, N + 3));
        four[2] = SB_SHUFFLE(high[0], high[1], SB_IN_FOURS(0, 1, N, N + 1));
        four[3] = SB_SHUFFLE(high[0], high[1], SB_IN_FOURS(2, 3, N + 2, N + 3));
    }
#if SB_LANES > 4
    SB_UNROLL
    for (int apart = 4; apart < N; apart *= 2) {
        SB_UNROLL
        for (int pair = 0; pair < N / 2; pair++) {
            sb_f *first = rows + pair / apart * apart + pair;
            const sb_f even = SB_SHUFFLE(first[0], first[apart], SB_EVERY_OTHER_FOUR(0));
            first[apart] = SB_SHUFFLE(first[0], first[apart], SB_EVERY_OTHER_FOUR(4));
            first[0] = even;
        }
    }
#endif
}
