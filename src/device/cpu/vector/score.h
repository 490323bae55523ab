#pragma once
#include "base/vector.h"
#include "device/fit_steps.h"

sb_status SB_AT_LEVEL(sb_score_samples)(sb_device *device, const sb_samples *samples, size_t first, size_t count,
                                        const sb_probe *probes, size_t probe_count, bool slopes, sb_score *scores,
                                        sb_error *err);
