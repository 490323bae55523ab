#pragma once
#include "device/cpu/vector/fft.h"

/* As sb_fft2(). It uses the device's scratch memory. */
sb_status SB_AT_LEVEL(sb_fft2)(sb_device *device, float *values, const int size[2], bool inverse, sb_error *err);

#if SB_LANES == 16
#define SB_EVERY_OTHER(i)                                                                                          \
    (i), (i) + 2, (i) + 4, (i) + 6, (i) + 8, (i) + 10, (i) + 12, (i) + 14, (i) + 16, (i) + 18, (i) + 20, (i) + 22, \
        (i) + 24, (i) + 26, (i) + 28, (i) + 30
#define SB_IN_TURN(i)                                                                                             \
    (i), (i) + 16, (i) + 1, (i) + 17, (i) + 2, (i) + 18, (i) + 3, (i) + 19, (i) + 4, (i) + 20, (i) + 5, (i) + 21, \
        (i) + 6, (i) + 22, (i) + 7, (i) + 23
#elif SB_LANES == 8
#define SB_EVERY_OTHER(i) (i), (i) + 2, (i) + 4, (i) + 6, (i) + 8, (i) + 10, (i) + 12, (i) + 14
#define SB_IN_TURN(i) (i), (i) + 8, (i) + 1, (i) + 9, (i) + 2, (i) + 10, (i) + 3, (i) + 11
#else
#define SB_EVERY_OTHER(i) (i), (i) + 2, (i) + 4, (i) + 6
#define SB_IN_TURN(i) (i), (i) + 4, (i) + 1, (i) + 5
#endif

/* SB_LANES complex numbers, from and to interleaved floats. */
SB_FN sb_c sb_deinterleave(const float *from)
{
    const sb_f low = sb_load(from), high = sb_load(from + SB_LANES);
    return sb_complex(SB_SHUFFLE(low, high, SB_EVERY_OTHER(0)), SB_SHUFFLE(low, high, SB_EVERY_OTHER(1)));
}

SB_FN void sb_interleave(float *to, sb_c z)
{
    sb_put(to, SB_SHUFFLE(z.re, z.im, SB_IN_TURN(0)));
    sb_put(to + SB_LANES, SB_SHUFFLE(z.re, z.im, SB_IN_TURN(SB_LANES / 2)));
}
