#include "device/cpu/vector/terms.h"

#include <math.h>

#include "math/preview.h"

/* What a loop is compiled for. */
typedef struct {
    int kind, degree, open;
    bool thick, inner;
} variant;

/* An inner lone term's ssb weight is the sign of its sinc, but for a narrow ramp across each zero. There the sine is as
 * good as straight, so a triangle wave serves. */
SB_FN sb_f clipped_sinc(sb_f turns)
{
    const sb_f away = sb_max(sb_abs(turns), sb_splat(0.125F));
    const sb_f triangle = 0.25F / SB_GAMMA_FLOOR - sb_abs(sb_fraction(away - 0.25F)) * (1 / SB_GAMMA_FLOOR);
    return sb_min(sb_max(triangle / away, sb_splat(-1)), sb_splat(1));
}

/* The ramp reaches out to a sine of SB_GAMMA_FLOOR times the argument. Up to 0.03, it errs by under 1e-5 rms. */
bool SB_AT_LEVEL(sb_inner_terms_serve)(const sb_probe *probe)
{
    const float most_turns = fabsf(probe->depth) * (0.25F + hypotf(probe->tilt[0], probe->tilt[1]));
    return SB_TAU * most_turns * SB_GAMMA_FLOOR < 0.03F;
}

SB_FN bool is_normalised(variant v)
{
    return v.kind == SB_SUM_SSB || v.kind == SB_SUM_MOMENTS;
}

/* Once the ramp is out, these ssb terms' sidebands are conjugates, and the weight needs no root. */
SB_FN bool has_imaginary_gamma(variant v)
{
    return v.kind == SB_SUM_SSB && v.open == SB_BOTH && v.inner && !v.thick && v.degree == 2;
}

/* sb_lower() of `sign` times q, less the work that the variant can spare. */
SB_FN sb_sideband sideband(const sb_stretch *s, const sb_probe *probe, variant v, int line, sb_f q_column, float sign)
{
    const sb_ray u = s->u;
    const sb_f q_row = sign * s->q_row, row = u.row - q_row, column = u.column - sign * q_column;
    const sb_f v2 = row * row + column * column;
    /* sb_depth_turns(), as a polynomial in the column */
    const sb_f at_axis = probe->depth * sb_depth_turns(u.u2, row * row + u.column * u.column, probe->tilt[0] * q_row);
    const sb_f slope = (sign * 0.5F * probe->depth) * (u.column - probe->tilt[1]);
    const sb_f envelope_turns = at_axis + q_column * (slope - (0.25F * probe->depth) * q_column);
    sb_sideband band = sb_sideband_from(v.inner ? sb_splat(1) : u.aperture * sb_aperture(v2, probe->radius_px),
                                        u.lens_turns - sb_lens_turns(probe->lens_turns, v.degree, row, column),
                                        envelope_turns, v.thick);
    if (v.degree == 2)
        band.phasor = sb_complex(s->lens[line].re, s->lens[line].im);
    if (v.inner && v.thick && is_normalised(v) && v.open != SB_BOTH)
        band.amplitude = clipped_sinc(envelope_turns);
    return band;
}

SB_FN void add_moments(sb_c *sums, size_t channel_count, sb_c term, sb_f share)
{
    sb_f earlier = share, chebyshev = sb_splat(1);
    SB_UNROLL
    for (size_t n = 0; n < SB_DRAG_MOMENTS; n++) {
        sums[n * channel_count].re += chebyshev * term.re;
        sums[n * channel_count].im += chebyshev * term.im;
        sb_next_chebyshev(share, &earlier, &chebyshev);
    }
}

/* How a term carries the phase, before any root is taken to normalise it, and the amplitude. */
typedef struct {
    sb_c phase, amplitude;
} transfers;

SB_FN transfers transfers_at(const sb_stretch *s, variant v, int line, sb_f q_column)
{
    const sb_sideband lower = sideband(s, s->probe, v, line, q_column, 1);
    const sb_sideband mirror = sideband(s, s->probe, v, line, q_column, -1);
    if (v.open == SB_BOTH)
        return (transfers){sb_gamma(lower, mirror), sb_amplitude_transfer(lower, mirror)};
    const sb_sideband lone = v.open == SB_LOWER ? lower : mirror;
    const sb_c value = is_normalised(v) && !v.inner ? sb_lone_ssb_weight(lone) : sb_sideband_value(lone);
    return v.open == SB_LOWER ? (transfers){value, value} : (transfers){{-value.re, value.im}, sb_conj(value)};
}

SB_FN void add_term(const sb_stretch *s, variant v, int line, sb_f q_column, sb_c ramp, transfers transfer)
{
    sb_c g = sb_complex(s->g[line].re, s->g[line].im), *sum = &s->sums[line], *second = sum + s->channel_count;
    if (v.kind == SB_SUM_AGREEMENT)
        second->im += sb_norm(g);
    if (!v.open)
        return;
    if (v.degree == 2)
        g = sb_mul(g, sb_conj(ramp));
    if (has_imaginary_gamma(v)) {
        const sb_f sign = sb_clamped_weight(transfer.phase.im);
        sum->re += sign * g.im;
        sum->im -= sign * g.re;
        return;
    }
    const sb_c weight = is_normalised(v) && v.open == SB_BOTH ? sb_ssb_weight(transfer.phase) : transfer.phase;
    if (v.kind == SB_SUM_MOMENTS) {
        const float sign = v.open == SB_LOWER ? 1 : -1;
        add_moments(sum, s->channel_count, sb_mul(g, sb_conj(weight)),
                    sign * sb_drag_share(s->drag, v.degree, s->u, sign * s->q_row, sign * q_column));
        return;
    }
    sb_add_to(sum, g, weight);
    if (v.kind == SB_SUM_COMPLEX)
        sb_add_to(second, g, transfer.amplitude);
    if (v.kind == SB_SUM_AGREEMENT || v.kind == SB_SUM_OBF)
        second->re += sb_norm(weight);
}

SB_FN void add_lines(const sb_stretch *given, sb_span lines, variant v)
{
    /* Copies, so that what depends only on the row leaves the loop. */
    sb_stretch s = *given;
    const sb_probe probe = *s.probe;
    const sb_drag drag = v.kind == SB_SUM_MOMENTS ? *s.drag : (sb_drag){0};
    s.probe = &probe;
    s.drag = &drag;
    sb_f frequency = sb_splat((float)(s.frequency + lines.first));
    const sb_c step = sb_complex(sb_splat(s.step.re), sb_splat(s.step.im)), two_steps = sb_mul(step, step);
    sb_c ramp = sb_phasor(s.ramp_turns + frequency * s.step.turns), next_ramp = sb_mul(ramp, step);
    uintptr_t ahead = s.ahead + (size_t)lines.first * s.ahead_line_bytes;
    /* A term is one long chain of operations. Working a line ahead halves it, so that more of them overlap. */
    transfers next = transfers_at(&s, v, lines.first, frequency * probe.frequency_step[1]);
    for (int line = lines.first; line < lines.end; line++, frequency += 1.0F, ahead += s.ahead_line_bytes) {
        sb_fetch_line(ahead);
        const transfers now = next;
        next = transfers_at(&s, v, line + 1, (frequency + 1) * probe.frequency_step[1]);
        add_term(&s, v, line, frequency * probe.frequency_step[1], ramp, now);
        /* The cheapest terms would wait for the ramp, unless it too runs a line ahead. */
        const sb_c later = sb_mul(ramp, two_steps);
        ramp = has_imaginary_gamma(v) ? next_ramp : sb_mul(ramp, step);
        next_ramp = later;
    }
}

SB_FN void add_open_lines(const sb_stretch *s, sb_span lines, variant v)
{
#define IF_OPEN(sidebands)     \
    if (v.open == (sidebands)) \
    add_lines(s, lines, (variant){v.kind, v.degree, sidebands, v.thick, v.inner})
    IF_OPEN(SB_LOWER);
    IF_OPEN(SB_UPPER);
    if (v.kind != SB_SUM_MOMENTS)
        IF_OPEN(SB_BOTH);
    if (v.kind == SB_SUM_AGREEMENT)
        IF_OPEN(0);
}

/* `phase` and `complex` spend their time in the solver, and have no inner loops. */
#define LOOP(kind, degree, thick)                                                                   \
    static void kind##_##degree##_##thick(const sb_stretch *s, sb_span lines, int open, bool inner) \
    {                                                                                               \
        if (inner && SB_SUM_##kind != (int)SB_SUM_PHASE && SB_SUM_##kind != (int)SB_SUM_COMPLEX)    \
            add_open_lines(s, lines, (variant){SB_SUM_##kind, degree, open, thick, true});          \
        else                                                                                        \
            add_open_lines(s, lines, (variant){SB_SUM_##kind, degree, open, thick, false});         \
    }
#define LOOPS(kind) LOOP(kind, 2, 0) LOOP(kind, 2, 1) LOOP(kind, 6, 0) LOOP(kind, 6, 1)
#define NAMES(kind) [SB_SUM_##kind] = {{kind##_2_0, kind##_2_1}, {kind##_6_0, kind##_6_1}}
LOOPS(SSB)
LOOPS(PHASE)
LOOPS(COMPLEX)
LOOPS(AGREEMENT)
LOOPS(OBF)
LOOPS(MOMENTS)

sb_term_loop *SB_AT_LEVEL(sb_term_loop_for)(int kind, int degree, bool thick)
{
    static sb_term_loop *const ALL[][2][2] = {NAMES(SSB),       NAMES(PHASE), NAMES(COMPLEX),
                                              NAMES(AGREEMENT), NAMES(OBF),   NAMES(MOMENTS)};
    return ALL[kind][degree > 2][thick];
}
