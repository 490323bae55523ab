/* The narrow number formats: their one definition, for the host, the CPU's vectors and the GPUs. Include it after the
 * header that defines sb_f. A code sits in the low bits of an sb_u. Nothing here makes a subnormal float32, so devices
 * that flush those give the same answers. */
#ifndef SB_MATH_NARROW_H
#define SB_MATH_NARROW_H

/* Numbered as the public sb_narrow_format. */
enum { SB_F32, SB_F16, SB_E4M3FN, SB_E5M2, SB_I8, SB_I4 };

#define SB_FORMAT_BITS(format) ((format) == SB_F32 ? 32 : (format) == SB_F16 ? 16 : (format) == SB_I4 ? 4 : 8)
#define SB_FORMAT_LARGEST(format)       \
    ((format) == SB_F16      ? 65504.0f \
     : (format) == SB_E4M3FN ? 448.0f   \
     : (format) == SB_E5M2   ? 57344.0f \
     : (format) == SB_I8     ? 127.0f   \
                             : 7.0f)

/* sb_u holds the bits of an sb_f. sb_all_if_above(a, b) is all ones where a > b, for numbers below 2^31. */
#if defined(SB_LANES)
typedef uint32_t sb_u __attribute__((vector_size(sizeof(sb_f))));
#define sb_bits_of(x) ((sb_u)(x))
#define sb_float_of(bits) ((sb_f)(bits))
#define sb_all_if_above(a, b) ((sb_u)((sb_i)(a) > (int)(b)))
#else
typedef unsigned int sb_u;
#define sb_all_if_above(a, b) ((a) > (b) ? ~0U : 0U)
#if defined(__OPENCL_C_VERSION__)
#define sb_bits_of as_uint
#define sb_float_of as_float
#elif defined(__CUDACC__)
#define sb_bits_of __float_as_uint
#define sb_float_of __uint_as_float
#else
typedef union {
    float value;
    sb_u bits;
} sb_either;
#define sb_bits_of(x) ((sb_either){.value = (x)}.bits)
#define sb_float_of(x) ((sb_either){.bits = (x)}.value)
#endif
#endif

SB_FN sb_u sb_pick_bits(sb_u mask, sb_u yes, sb_u no)
{
    return (mask & yes) | (~mask & no);
}

/* Adding a power of two whose last place is the format's step makes the adder round to nearest even, and leaves the
 * number of steps in the sum's low bits. Subnormals share the lowest step, so they need no case of their own. */
SB_FN sb_u sb_encode_float(sb_f x, int format, unsigned fraction_bits, unsigned bias, unsigned nan_code)
{
    const unsigned lowest = (128 - bias) << 23;
    const sb_f size = sb_min(sb_abs(x), sb_splat(SB_FORMAT_LARGEST(format)));
    const sb_u exponent = sb_bits_of(sb_max(size, sb_splat(2.0f / (float)(1U << bias)))) & 0x7f800000;
    const sb_u rounder = exponent + ((23 - fraction_bits) << 23);
    const sb_u code = sb_bits_of(size + sb_float_of(rounder)) - rounder + ((exponent - lowest) >> (23 - fraction_bits));
    const sb_u is_nan = sb_all_if_above(sb_bits_of(x) & 0x7fffffff, 0x7f800000);
    return (code & ~is_nan) | (nan_code & is_nan) | (sb_bits_of(x) >> 31 << (SB_FORMAT_BITS(format) - 1));
}

/* Rounds to nearest even and saturates, infinities too. NaN stays NaN; keep it away from the integer formats. */
SB_FN sb_u sb_encode(int format, sb_f x)
{
    if (format == SB_F32)
        return sb_bits_of(x);
    if (format == SB_F16)
        return sb_encode_float(x, format, 10, 15, 0x7e00);
    if (format == SB_E4M3FN)
        return sb_encode_float(x, format, 3, 7, 0x7f);
    if (format == SB_E5M2)
        return sb_encode_float(x, format, 2, 15, 0x7e);
    const sb_f largest = sb_splat(SB_FORMAT_LARGEST(format));
    return sb_bits_of(sb_max(sb_min(x, largest), -largest) + 0x1.8p23f) & (format == SB_I8 ? 0xffU : 0xfU);
}

/* Both FP8 formats decode through float16, which nearly every processor converts in one step. An e4m3fn code lands on
 * its value divided by this; kernels fold the factor into their scales. */
#define SB_FORMAT_UNIT(format) ((format) == SB_E4M3FN ? 256.0f : 1.0f)

/* Takes a code from the high byte of each half of `pair`, and gives two float16s. */
SB_FN sb_u sb_fp8_as_halves(int format, sb_u pair)
{
    if (format == SB_E5M2)
        return pair & 0xff00ff00;
    /* Only NaN's seven ones carry into the exponent's top bit, which makes a float16 NaN. */
    const sb_u size = (pair >> 1) & 0x3f803f80;
    return (pair & 0x80008000) | size | ((size + 0x00800080) & 0x40004000);
}

SB_FN sb_f sb_decode_half(sb_u code)
{
    const sb_u size = code & 0x7fff, normal = (size << 13) + (112U << 23);
    const sb_u subnormal = sb_bits_of(sb_float_of(normal + (1U << 23)) - 0x1p-14f);
    const sb_u finite = sb_pick_bits(sb_all_if_above(size, 0x3ff), normal, subnormal);
    return sb_float_of(finite | (sb_all_if_above(size, 0x7bff) & 0x7f800000) | ((code & 0x8000) << 16));
}

/* Bits above the code are ignored. */
SB_FN sb_f sb_decode(int format, sb_u code)
{
    if (format == SB_F32)
        return sb_float_of(code);
    if (format == SB_F16)
        return sb_decode_half(code);
    if (format == SB_E4M3FN || format == SB_E5M2)
        return sb_decode_half(sb_fp8_as_halves(format, code << 8)) * SB_FORMAT_UNIT(format);
    /* Two's complement, read from the low bits of 2^23: GPUs convert integers at a fraction of their adders' speed. */
    const unsigned sign = format == SB_I8 ? 0x80 : 8;
    return sb_float_of((code & (2 * sign - 1)) ^ (0x4b000000 | sign)) - (0x1p23f + (float)sign);
}

#endif
