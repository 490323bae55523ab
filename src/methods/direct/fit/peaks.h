#pragma once
#include "methods/direct/fit/sampling.h"

/* A crystal's reflections fall between the grid's frequencies, and leak into their neighbours. Scored at the grid's
 * frequencies they pull the rotation and defocus by a tenth of a grid step, which in a small scan is a degree. So this
 * finds the sharp peaks, and moves the frequencies that they dominate to the peak's own. */
sb_status sb_place_peaks(sb_sampling *sampling, sb_error *err);
