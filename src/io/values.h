/* Stored values of any type. */
#pragma once
#include "base/error.h"

/* Markers (an integer type's largest value, NaN and infinity) become 0. */
void sb_values_or_zero(const void *in, sb_type type, size_t count, double *out);
