#pragma once
#include "device/cpu/vector/layout.h"

sb_status SB_AT_LEVEL(sb_phase_moments)(sb_device *device, const sb_spectra *spectra, const sb_offset *offsets,
                                        const sb_probe *probe, float zero, sb_buffer *moments, sb_error *err);
