/* The repair of bad pixels, for frames that stay dense on the host. */
#pragma once
#include "device/count_steps.h"

/* Repairs consecutive frames of info's type and detector in place, as a load would. `bad` may be NULL. Any thread may
 * call it. */
sb_status sb_repair_frames(sb_host *host, const sb_scan_info *info, const uint8_t *bad, sb_bad_pixels repair,
                           void *frames, size_t count, sb_error *err);
