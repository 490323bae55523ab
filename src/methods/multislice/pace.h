/* How large the steps of a fit are. */
#pragma once
#include "methods/multislice/solver.h"

/* The held-out patterns' mean errors with no specimen, and with a perfect one. */
typedef struct {
    double blank, noise;
} sb_error_range;

/* The steps for a solver's next batch, at `share` of their full size, which `factor` multiplies. */
sb_pace sb_pace_of(const sb_solver *solver, const sb_error_range *range, double factor, double share);
/* The share of the signal that is left in an error. */
double sb_unexplained(const sb_error_range *range, double error);
