#pragma once
#include "device/cpu/vector/layout.h"

sb_status SB_AT_LEVEL(sb_make_spectra)(sb_device *device, const sb_store *store, sb_region region, sb_plane_list planes,
                                       sb_spectra *out, size_t first_plane, double *totals, sb_error *err);
