/* Stored values of any type. */
#pragma once
#include "base/error.h"

/* Markers (an integer type's largest value, NaN and infinity) add nothing. */
void sb_add_values(const void *restrict in, sb_type type, size_t count, double *restrict sums);
/* The same, but a marker makes its sum NaN. */
void sb_add_marked(const void *restrict in, sb_type type, size_t count, double *restrict sums);
/* NaN becomes a marker. False if a sum of integers is too large to be exact. */
bool sb_store_sums(const double *restrict sums, size_t count, sb_type type, void *restrict out);

/* Turns float16 values into float32 in place. */
void sb_widen_halves(void *values, size_t count);
/* From each of `groups` groups of `runs` runs of bytes, copies the run `index`. */
void sb_pick_runs(const void *restrict in, size_t groups, size_t runs, size_t index, size_t run_bytes,
                  void *restrict out);

/* A type that holds the sum of bin x bin values, up to 64 bits. Floats keep theirs. */
sb_type sb_binned_type(sb_type type, int bin);
/* Sums `count` squares that lie side by side in rows of `width` values. A square with a marker gives a marker. False if
 * a sum does not fit. */
bool sb_bin_row(const void *in, sb_type type, size_t width, int bin, size_t count, void *out);
