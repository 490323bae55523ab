/* Takes chosen frequencies out of spectra, and scores optics on them. */
#include "device/gpu/kernels/terms.h"

#include "math/score.h"

typedef struct {
    int cell;
    float imaginary_sign;
} place;

SB_FN place place_of(sb_plane_shape shape, int2 index)
{
    int row = (index.x % shape.rows + shape.rows) % shape.rows;
    int column = (index.y % shape.columns + shape.columns) % shape.columns;
    place kept;
    kept.imaginary_sign = column < shape.half_columns ? 1.0f : -1.0f;
    if (column >= shape.half_columns) {
        row = (shape.rows - row) % shape.rows;
        column = shape.columns - column;
    }
    kept.cell = row * shape.half_columns + column;
    return kept;
}

/* A group has SB_SQUARE frequencies, and its rows of threads share out the planes. */
SB_KERNEL add_power(SB_VALUE(sb_plane_shape) shape, SB_IN(float2) spectra, int planes, SB_IN(int2) frequencies,
                    int count, SB_OUT(float) power)
{
    SB_SHARED float sums[256];
    const int at = sb_group() * SB_SQUARE + sb_thread() % SB_SQUARE, teams = 256 / SB_SQUARE;
    const int64_t cells = (int64_t)shape.rows * shape.half_columns;
    const int cell = place_of(shape, frequencies[min(at, count - 1)]).cell;
    float sum = 0.0f;
    for (int plane = sb_thread() / SB_SQUARE; plane < planes; plane += teams)
        sum += sb_norm(as_complex(spectra[plane * cells + cell]));
    sums[sb_thread()] = sum;
    sb_barrier();
    if (sb_thread() >= SB_SQUARE || at >= count)
        return;
    for (int team = 1; team < teams; team++)
        sum += sums[team * SB_SQUARE + sb_thread()];
    power[at] += sum;
}

/* Reads along frequencies and writes along pixels, a square at a time. */
SB_KERNEL gather(SB_VALUE(sb_plane_shape) shape, SB_IN(float2) spectra, int planes, SB_IN(int2) frequencies, int count,
                 int first_pixel, int64_t stride, SB_OUT(float) values)
{
    SB_SHARED float2 square[SB_SQUARE][SB_SQUARE + 1];
    const int runs = (count + SB_SQUARE - 1) / SB_SQUARE, lane = sb_thread() % SB_SQUARE, teams = 256 / SB_SQUARE;
    const int first = sb_group() % runs * SB_SQUARE, first_plane = sb_group() / runs * SB_SQUARE;
    const int64_t cells = (int64_t)shape.rows * shape.half_columns;
    const place kept = place_of(shape, frequencies[min(first + lane, count - 1)]);
    for (int i = sb_thread() / SB_SQUARE; i < SB_SQUARE; i += teams) {
        const float2 g = spectra[min(first_plane + i, planes - 1) * cells + kept.cell];
        square[i][lane] = sb_float2(g.x, kept.imaginary_sign * g.y);
    }
    sb_barrier();
    for (int i = sb_thread() / SB_SQUARE; i < SB_SQUARE; i += teams)
        if (first + i < count && first_plane + lane < planes) {
            const int64_t at = (first + i) * 2 * stride + first_pixel + first_plane + lane;
            values[at] = square[lane][i].x;
            values[at + stride] = square[lane][i].y;
        }
}

/* Sums over a group. Each thread writes its column, and after a barrier one thread adds up each row. The spare column
 * puts the rows in different banks. */
#define SLOPES (SB_MONOMIALS + 5)
#define WIDTH (SB_FEW_THREADS + 1)

SB_FN float sum_row(SB_LOCAL const float *table, int row)
{
    float sum = 0.0f;
    for (int i = 0; i < SB_FEW_THREADS; i++)
        sum += table[row * WIDTH + i];
    return sum;
}

typedef struct {
    SB_GLOBAL const float *offsets, *values; /* of one frequency */
    int stride;
    frequency q;
} sample_row;

SB_FN void sum_agreement(const sb_probe *probe, int degree, sample_row samples, SB_LOCAL float *column)
{
    sb_c n = sb_complex(0.0f, 0.0f);
    float d = 0.0f, power = 0.0f;
    for (int pixel = sb_thread(); pixel < samples.stride; pixel += SB_FEW_THREADS) {
        const sb_c g = sb_complex(samples.values[pixel], samples.values[samples.stride + pixel]);
        const sb_ray u = sb_ray_at(probe, degree, samples.offsets[pixel], samples.offsets[samples.stride + pixel]);
        power += sb_norm(g);
        if (u.aperture > 0.0f && is_open(u.u2, ray_along(u.row, u.column, samples.q), samples.q)) {
            const sb_c gamma = transfers_of(probe, degree, 1, u, samples.q).gamma;
            n = sb_add_mul_conj(n, g, gamma);
            d += sb_norm(gamma);
        }
    }
    column[0] = n.re;
    column[WIDTH] = n.im;
    column[2 * WIDTH] = d;
    column[3 * WIDTH] = power;
}

SB_FN void sum_slopes(const sb_probe *probe, int degree, sample_row samples, sb_c object, SB_LOCAL float *column)
{
    const frequency q = samples.q;
    sb_slopes slopes = {{0.0f}, 0.0f, {0.0f}, {0.0f}};
    for (int pixel = sb_thread(); pixel < samples.stride; pixel += SB_FEW_THREADS) {
        const sb_c g = sb_complex(samples.values[pixel], samples.values[samples.stride + pixel]);
        const sb_ray u = sb_ray_at(probe, degree, samples.offsets[pixel], samples.offsets[samples.stride + pixel]);
        if (u.aperture <= 0.0f)
            continue;
        const sb_sideband of_q = sb_lower(probe, degree, 1, u, q.row, q.column);
        const sb_sideband of_minus_q = sb_lower(probe, degree, 1, u, -q.row, -q.column);
        const sb_c pull = sb_pull(g, sb_gamma(of_q, of_minus_q), object);
        const float by_lag = sb_add_slopes(&slopes, probe, degree, 1, u, q.row, q.column, 1.0f, of_q, pull) +
                             sb_add_slopes(&slopes, probe, degree, 1, u, q.row, q.column, -1.0f, of_minus_q,
                                           sb_complex(-pull.re, pull.im));
        sb_add_monomials(&slopes, degree, by_lag, u.row, u.column);
    }
    SB_UNROLL
    for (int i = 0; i < SB_MONOMIALS; i++)
        column[i * WIDTH] = slopes.lens[i];
    column += SB_MONOMIALS * WIDTH;
    column[0] = slopes.depth;
    column[WIDTH] = slopes.tilt[0];
    column[2 * WIDTH] = slopes.tilt[1];
    column[3 * WIDTH] = slopes.frequency[0];
    column[4 * WIDTH] = slopes.frequency[1];
}

/* A group scores one probe on one frequency; the launch covers scores[probe][count] from `first_score` on. */
SB_FN void score(int degree, int with_slopes, SB_IN(sb_probe) probes, SB_IN(int2) frequencies, SB_IN(float) offsets,
                 SB_IN(float) values, int stride, int first, int count, int64_t first_score, SB_OUT(float) scores,
                 SB_LOCAL float *table, SB_LOCAL float *totals)
{
    const int64_t which = first_score + sb_group(), sample = first + which % count;
    const sb_probe probe = probes[which / count];
    SB_GLOBAL float *out = scores + (int64_t)sb_group() * (2 + SLOPES);
    sample_row samples;
    samples.offsets = offsets;
    samples.values = values + sample * 2 * stride;
    samples.stride = stride;
    samples.q = frequency_at(&probe, frequencies[sample].x, frequencies[sample].y);

    sum_agreement(&probe, degree, samples, table + sb_thread());
    sb_barrier();
    if (sb_thread() < 4)
        totals[sb_thread()] = sum_row(table, sb_thread());
    sb_barrier();
    const sb_c n = sb_complex(totals[0], totals[1]);
    const sb_c object = sb_scale(n, totals[2] > 1e-30f ? 1.0f / totals[2] : 0.0f);
    if (with_slopes) {
        sum_slopes(&probe, degree, samples, object, table + sb_thread());
        sb_barrier();
    }
    if (sb_thread() < SLOPES)
        out[2 + sb_thread()] = with_slopes ? sum_row(table, sb_thread()) : 0.0f;
    if (sb_thread() == 0) {
        out[0] = n.re * object.re + n.im * object.im;
        out[1] = totals[3];
    }
}

#define SCORE(name, degree, with_slopes)                                                                            \
    SB_KERNEL name(SB_IN(sb_probe) probes, SB_IN(int2) frequencies, SB_IN(float) offsets, SB_IN(float) values,      \
                   int stride, int first, int count, int64_t first_score, SB_OUT(float) scores)                     \
    {                                                                                                               \
        SB_SHARED float table[(with_slopes ? SLOPES : 4) * WIDTH], totals[4];                                       \
        score(degree, with_slopes, probes, frequencies, offsets, values, stride, first, count, first_score, scores, \
              table, totals);                                                                                       \
    }
#if SB_WANTED(low)
SCORE(score_low, 2, 0)
SCORE(slopes_low, 2, 1)
#endif
#if SB_WANTED(full)
SCORE(score_full, SB_MAX_DEGREE, 0)
SCORE(slopes_full, SB_MAX_DEGREE, 1)
#endif
