/* The loops of the sums that have a term at every pixel and frequency. */
#include "device/cpu/vector/terms.h"
#include "math/wdd.h"

SB_FN void fetch_line(const sb_stretch *s, int line)
{
    sb_fetch_line(s->ahead + (size_t)line * s->ahead_line_bytes);
}

/* The ramp runs a line ahead, or each term would wait for it. */
static void parallax(const sb_stretch *given, sb_span lines, int open, bool inner)
{
    const sb_stretch s = *given;
    const sb_c step = sb_complex(sb_splat(s.step.re), sb_splat(s.step.im)), two_steps = sb_mul(step, step);
    sb_c ramp = sb_phasor(s.ramp_turns + (float)(s.frequency + lines.first) * s.step.turns), next = sb_mul(ramp, step);
    for (int line = lines.first; line < lines.end; line++) {
        fetch_line(&s, line);
        sb_add_to(&s.sums[line], sb_complex(s.g[line].re, s.g[line].im), ramp);
        const sb_c later = sb_mul(ramp, two_steps);
        ramp = next;
        next = later;
    }
}

/* Each lane's cell is contiguous, so whole vectors are loaded and then transposed. */
SB_FN void read_cells(const float *table, sb_f cells, sb_f values[SB_WDD_CELL_FLOATS])
{
    const sb_i at = __builtin_convertvector(cells * (float)SB_WDD_CELL_FLOATS, sb_i);
    SB_UNROLL
    for (int part = 0; part < SB_WDD_CELL_FLOATS; part += SB_LANES) {
        SB_UNROLL
        for (int lane = 0; lane < SB_LANES; lane++)
            values[part + lane] = sb_load(table + at[lane] + part);
        sb_transpose(values + part);
    }
}

SB_FN void add_wdd_lines(const sb_stretch *given, sb_span lines, int degree)
{
    const sb_stretch s = *given;
    const sb_probe probe = *s.probe;
    for (int line = lines.first; line < lines.end; line++) {
        fetch_line(&s, line);
        const sb_f q_column = sb_splat((float)(s.frequency + line) * probe.frequency_step[1]);
        const sb_wdd_place at = sb_wdd_place_of(&probe, s.u, s.q_row, q_column);
        sb_sideband lower = sb_lower(&probe, degree, false, s.u, s.q_row, q_column);
        sb_sideband mirror = sb_lower(&probe, degree, false, s.u, -s.q_row, -q_column);
        sb_f cell[SB_WDD_CELL_FLOATS];
        read_cells(s.wdd_table, at.cell, cell);
        sb_wdd_weights(cell, at, &lower, &mirror);
        sb_add_to(&s.sums[line], sb_complex(s.g[line].re, s.g[line].im), sb_gamma(lower, mirror));
        sb_add_to(&s.sums[line] + s.channel_count, sb_complex(s.g[line].re, s.g[line].im),
                  sb_amplitude_transfer(lower, mirror));
    }
}

static void wdd_2(const sb_stretch *s, sb_span lines, int open, bool inner)
{
    add_wdd_lines(s, lines, 2);
}

static void wdd_6(const sb_stretch *s, sb_span lines, int open, bool inner)
{
    add_wdd_lines(s, lines, SB_MAX_DEGREE);
}

sb_term_loop *SB_AT_LEVEL(sb_dense_loop_for)(int kind, int degree)
{
    return kind == SB_SUM_PARALLAX ? parallax : degree > 2 ? wdd_6 : wdd_2;
}
