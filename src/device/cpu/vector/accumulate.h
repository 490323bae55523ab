#pragma once
#include "device/cpu/vector/layout.h"

sb_status SB_AT_LEVEL(sb_accumulate)(sb_device *device, const sb_spectra *spectra, const sb_offset *offsets,
                                     const sb_probe *probe, sb_sums *sums, sb_error *err);
/* The same on the calling thread, for one plane of the spectra and sums that are not upsampled. */
void SB_AT_LEVEL(sb_accumulate_plane)(const sb_spectra *spectra, size_t plane, sb_offset offset, const sb_probe *probe,
                                      sb_sums *sums);
