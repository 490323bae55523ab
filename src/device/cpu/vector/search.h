#pragma once
#include "base/vector.h"
#include "device/fit_steps.h"

sb_status SB_AT_LEVEL(sb_search_shifts)(sb_device *device, const sb_search *search, float *scores, sb_error *err);
