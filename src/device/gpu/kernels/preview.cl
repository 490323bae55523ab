/* Narrow spectra, and the sums of a drag. */
#define FORMAT planes.format
#include "device/gpu/kernels/accumulate.h"

/* A thread for each cell, and whole groups for each plane. */
SB_KERNEL pack(SB_IN(float2) spectra, int cells, SB_VALUE(sb_plane_format) planes, int first_plane,
               SB_OUT(uint8_t) packed)
{
    SB_SHARED float sizes[THREADS];
    const int runs = (cells + THREADS - 1) / THREADS, plane = sb_group() / runs;
    const int cell = sb_group() % runs * THREADS + sb_thread(), format = planes.format;
    const float2 g = cell < cells ? spectra[(int64_t)plane * cells + cell] : sb_float2(0.0f, 0.0f);
    sizes[sb_thread()] = sb_max(sb_abs(g.x), sb_abs(g.y));
    sb_barrier();
    if (cell >= cells)
        return;
    float largest = 0.0f;
    for (int i = 0; i < SB_SCALE_BLOCK; i++)
        largest = sb_max(largest, sizes[sb_thread() / SB_SCALE_BLOCK * SB_SCALE_BLOCK + i]);
    const uint32_t scale = sb_scale_code(format, largest);
    const float inverse = 1.0f / sb_scale_of(scale);
    const uint32_t codes = sb_encode(format, g.x * inverse) | sb_encode(format, g.y * inverse)
                                                                  << SB_FORMAT_BITS(format);
    packed += (first_plane + plane) * planes.bytes;
    if (format == SB_F16)
        ((SB_GLOBAL uint32_t *)packed)[cell] = codes;
    else
        ((SB_GLOBAL uint16_t *)packed)[cell] = (uint16_t)codes;
    if (cell % SB_SCALE_BLOCK == 0)
        ((SB_GLOBAL uint16_t *)(packed + planes.scales_at))[cell / SB_SCALE_BLOCK] = (uint16_t)scale;
}

SB_KERNEL blend(SB_IN(float2) moments, SB_VALUE(sb_blend) factors, int64_t count, SB_OUT(float2) sums)
{
    const int64_t at = sb_index();
    if (at >= count)
        return;
    sb_c sum = sb_complex(0.0f, 0.0f);
    SB_UNROLL
    for (int n = 0; n < SB_DRAG_MOMENTS; n++)
        sum = sb_add(sum, sb_mul(as_complex(moments[n * count + at]), sb_complex(factors.re[n], factors.im[n])));
    sums[at] = as_pair(sum);
}
