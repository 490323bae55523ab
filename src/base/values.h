/* Stored values of any type. */
#pragma once
#include "base/error.h"

/* Markers (an integer type's largest value, NaN and infinity) add nothing. */
void sb_add_values(const void *restrict in, sb_type type, size_t count, double *restrict sums);

/* A type that holds the sum of bin x bin values, up to 64 bits. Floats keep theirs. */
sb_type sb_binned_type(sb_type type, int bin);
/* Sums `count` squares that lie side by side in rows of `width` values. A square with a marker gives a marker. False if
 * a sum does not fit. */
bool sb_bin_row(const void *in, sb_type type, size_t width, int bin, size_t count, void *out);
