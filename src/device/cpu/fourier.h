/* The two-dimensional DFT of a host array, of any size. */
#pragma once
#include "device/device.h"

/* In place and unnormalised, on interleaved complex numbers. The device must be a CPU. */
sb_status sb_fft2(sb_device *device, float *values, const int size[2], bool inverse, sb_error *err);
