/* A missed trigger moves every later row sideways by a whole step, which jitter and drift do not. */
#pragma once
#include "methods/direct/fit/neighbours.h"

/* Adds to slips[row] the triggers that were missed at its start or in it, less the extra ones. */
sb_status sb_find_slips(sb_scope *scope, const sb_neighbours *rows, int *slips, sb_error *err);
