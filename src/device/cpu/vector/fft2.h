#pragma once
#include "device/cpu/vector/fft.h"

/* As sb_fft2(). It uses the device's scratch memory. */
sb_status SB_AT_LEVEL(sb_fft2)(sb_device *device, float *values, const int size[2], bool inverse, sb_error *err);
