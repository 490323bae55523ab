/* The operations that the headers in this folder are written over, for one float on the host. The CPU's vector.h and
 * the GPU's prelude define the same names. */
#pragma once
#include <math.h>

typedef float sb_f;
#define SB_FN static inline
#define SB_UNROLL
#define SB_CONST const /* the address space of a probe's fields */

#define sb_splat(x) ((float)(x))
#define sb_min fminf
#define sb_max fmaxf
#define sb_abs fabsf
#define sb_sqrt sqrtf
#define sb_rsqrt(x) (1 / sqrtf(x))
#define sb_recip(x) (1 / (x))
/* x less the nearest whole number. */
#define sb_fraction(x) ((x)-rintf(x))
#define sb_if_less(a, b, yes, no) ((a) < (b) ? (yes) : (no))
