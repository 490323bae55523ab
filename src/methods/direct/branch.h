/* Which of the two branches shows matter. */
#pragma once

/* Atoms advance the phase in peaks, so the right branch's image is skewed upward. Gives that skew in standard errors,
 * judged by how well the parts of the image agree on it: negative for the wrong branch. */
double sb_skew_sigmas(const float *phase, const int size[2]);
