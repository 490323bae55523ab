/* Keeps float sums accurate along a drag. Each step rounds a sum by about 2^-53 of its size, and that error stays when
 * the values that made it large have left. So each sum has a tally of the sizes that it has had since it was fresh. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

void sb_rounding_start(const double *sums, double *tallies, size_t count);
/* Takes the sums after a step. False if any may have lost its accuracy, or is NaN: then all must be summed afresh. A
 * sum that is nothing but rounding becomes zero, as a fresh one would be. */
bool sb_rounding_step(double *sums, double *tallies, size_t count);
