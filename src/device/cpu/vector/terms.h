/* The loops over terms: one pixel, a strip's rows in the lanes, and consecutive lines. */
#pragma once
#include "device/cpu/vector/layout.h"

enum { SB_LOWER = 1, SB_UPPER = 2, SB_BOTH = SB_LOWER | SB_UPPER };
/* Beside the kinds of sum: the ssb terms' moments along a drag. */
enum { SB_SUM_MOMENTS = SB_SUM_WDD + 1 };

typedef struct {
    float turns, re, im;
} sb_ramp_step;

/* One pixel's part of a run of lines. Arrays are indexed by the line within the run. */
typedef struct {
    const sb_probe *probe;
    const sb_drag *drag;
    sb_ray u;
    sb_f q_row;
    int frequency; /* of line 0 */
    const sb_c *g;
    sb_c *sums;
    size_t channel_count;
    const float *wdd_table;
    uintptr_t ahead; /* a later pixel's spectrum, to fetch meanwhile */
    size_t ahead_line_bytes;

    /* With a lens of degree 2, a sideband's phasor is exp(-i chi(q)), which all pixels share, times a ramp that turns
     * by the same step from each line to the next. The two sidebands share the ramp, so it is taken out of G instead.
     */
    const sb_c *lens; /* read one line past the last */
    sb_f ramp_turns;  /* at a column frequency of 0 */
    sb_ramp_step step;
} sb_stretch;

typedef struct {
    int first, end;
} sb_span;

/* The address need not be valid. */
SB_FN void sb_fetch(uintptr_t address)
{
    __builtin_prefetch((const void *)address); /* NOLINT(performance-no-int-to-ptr) */
}

SB_FN void sb_fetch_line(uintptr_t address)
{
    sb_fetch(address);
    if (sizeof(sb_c) > 64)
        sb_fetch(address + 64);
}

SB_FN void sb_add_to(sb_c *sum, sb_c g, sb_c weight)
{
    const sb_c next = sb_add_mul_conj(sb_complex(sum->re, sum->im), g, weight);
    sum->re = next.re;
    sum->im = next.im;
}

/* `open` says which sidebands may be open. `inner` promises that they are so in every lane, with apertures of 1. */
typedef void sb_term_loop(const sb_stretch *, sb_span lines, int open, bool inner);

/* Whether a kind has a term at every pixel, and not only where a sideband is open. */
SB_FN bool sb_sum_is_dense(int kind)
{
    return kind == SB_SUM_PARALLAX || kind == SB_SUM_WDD;
}

/* The loop for such a kind. That of SB_SUM_PARALLAX uses the stretch's ramp, whatever the degree. */
sb_term_loop *SB_AT_LEVEL(sb_dense_loop_for)(int kind, int degree);
/* The loop for another kind of sum. It uses the stretch's factors if `degree` is 2. */
sb_term_loop *SB_AT_LEVEL(sb_term_loop_for)(int kind, int degree, bool thick);
/* Whether the loops' short cut for inner terms is as good as float32 for this probe. */
bool SB_AT_LEVEL(sb_inner_terms_serve)(const sb_probe *probe);
