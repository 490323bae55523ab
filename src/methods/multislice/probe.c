#include "methods/multislice/probe.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "math/scalar.h"

#include "math/transfer.h"

/* The source's standard deviation to start from, in wavelengths over the semiangle. */
static const double SOURCE_WIDTH = 0.2;

static double aperture_at(const sb_probe_modes *p, size_t i)
{
    return fmin(1, fmax(0, (1 - hypotf(p->u[i][0], p->u[i][1])) * p->grid->radius + 0.5));
}

static void list_cells(sb_probe_modes *p)
{
    const sb_wave_grid *grid = p->grid;
    for (int cell = 0; cell < grid->side * grid->side; cell++) {
        double u[2];
        sb_cell_frequency(grid, cell, u);
        if (hypot(u[0], u[1]) < grid->probe_reach) {
            p->u[p->count][0] = (float)u[0];
            p->u[p->count][1] = (float)u[1];
            p->cells[p->count++] = cell;
        }
    }
}

static int degree_of(int mode)
{
    int n = 0;
    while (mode > n)
        mode -= ++n;
    return n;
}

/* A Gaussian source's coherence, exp(-|v - v'|^2 / 2), expands in |v|^n cos(m angle) and |v|^n sin(m angle). */
static double source_term(int mode, double size, double angle)
{
    const int n = degree_of(mode), place = mode - n * (n + 1) / 2, m = place + (place + n) % 2;
    const double weight = (m ? 2 : 1) / (pow(2, n) * tgamma((n - m) / 2.0 + 1) * tgamma((n + m) / 2.0 + 1));
    return sqrt(weight) * pow(size, n) * (m > place ? sin(m * angle) : cos(m * angle));
}

/* A weak specimen's mean pattern is the aperture's, blurred. One Richardson-Lucy step takes most of that out. */
static double measured_aperture_at(const sb_probe_modes *p, size_t i)
{
    const sb_wave_grid *grid = p->grid;
    const int row = p->cells[i] / grid->side, column = p->cells[i] % grid->side, reach = SB_SPREAD_REACH;
    double blurred = 0;
    for (int r = SB_MAX(0, row - reach); r <= SB_MIN(grid->side - 1, row + reach); r++)
        for (int c = SB_MAX(0, column - reach); c <= SB_MIN(grid->side - 1, column + reach); c++)
            blurred += grid->mean[r * grid->side + c] * grid->spread[abs(r - row)] * grid->spread[abs(c - column)];
    return grid->cells[p->cells[i]] > 0 && blurred > 0 ? pow(grid->mean[p->cells[i]], 2) / blurred : aperture_at(p, i);
}

static void start_shapes(sb_probe_modes *p, double (*aperture)(const sb_probe_modes *, size_t))
{
    double area = 0;
    for (size_t i = 0; i < p->count; i++)
        area += aperture(p, i);
    for (size_t i = 0; i < p->count; i++) {
        const double size = 2 * SB_PI * SOURCE_WIDTH * hypotf(p->u[i][0], p->u[i][1]);
        double power = 0;
        for (int mode = 0; mode < p->modes; mode++) {
            const double term = source_term(mode, size, atan2f(p->u[i][1], p->u[i][0]));
            p->shapes[mode * p->count + i].re = (float)term;
            power += term * term;
        }
        for (int mode = 0; mode < p->modes; mode++)
            p->shapes[mode * p->count + i].re *= (float)sqrt(
                aperture(p, i) * (p->grid->total - p->grid->first_background * p->grid->dark_total) / (area * power));
    }
}

static void lens_values_at(const float u[2], double monomials[SB_LENS_VALUES][SB_MONOMIALS], float *values)
{
    values[0] = 1;
    values[1] = u[0];
    values[2] = u[1];
    for (int degree = 2; degree <= 4; degree++)
        for (int j = 0; j <= degree; j++) {
            const double monomial = pow(u[0], degree - j) * pow(u[1], j);
            for (int value = 0; value < SB_REFINED_LENS; value++)
                values[3 + value] += (float)(monomials[value][SB_MONOMIAL(degree - j, j)] * monomial);
        }
}

static bool is_held(const sb_optics *held, int value)
{
    int term = 0;
    while (sb_lens_value_index(term + 1) <= value)
        term++;
    return !isnan(held->lens_nm[term]);
}

static double mean_product(const sb_probe_modes *p, int a, int b)
{
    double sum = 0, count = 0;
    for (size_t i = 0; i < p->count; i++)
        if (p->u[i][0] * p->u[i][0] + p->u[i][1] * p->u[i][1] < 1) {
            sum += (double)p->basis[i][a] * p->basis[i][b];
            count++;
        }
    return sum / fmax(1, count);
}

/* Number a of the basis becomes itself times `keep`, less number b times `take`. */
static void combine(sb_probe_modes *p, int a, double keep, int b, double take)
{
    for (size_t i = 0; i < p->count; i++)
        p->basis[i][a] = (float)(keep * p->basis[i][a] - take * p->basis[i][b]);
    for (int i = 0; i < SB_LENS_BASIS; i++)
        p->to_lens[a][i] = keep * p->to_lens[a][i] - take * p->to_lens[b][i];
}

static void make_basis(sb_probe_modes *p, const sb_optics *held)
{
    double monomials[SB_LENS_VALUES][SB_MONOMIALS];
    sb_lens_monomials(monomials);
    for (size_t i = 0; i < p->count; i++)
        lens_values_at(p->u[i], monomials, p->basis[i]);
    for (int a = 0; a < SB_LENS_BASIS; a++) {
        p->to_lens[a][a] = 1;
        for (int b = 0; b < a; b++)
            combine(p, a, 1, b, mean_product(p, a, b));
        const double square = mean_product(p, a, a);
        combine(p, a, (a >= 3 && is_held(held, a - 3)) || square < 1e-8 ? 0 : 1 / sqrt(square), a, 0);
    }
}

sb_status sb_probe_modes_make(sb_scope *scope, const sb_wave_grid *grid, const sb_optics *optics, const sb_optics *held,
                              int modes, sb_probe_modes *p, sb_error *err)
{
    const char *what = "the probe";
    *p = (sb_probe_modes){.grid = grid, .modes = modes};
    SB_NEW_IN(p->cells, scope, (size_t)grid->side * grid->side, what, err);
    SB_NEW_IN(p->u, scope, (size_t)grid->side * grid->side, what, err);
    list_cells(p);
    SB_NEW_IN(p->start_turns, scope, p->count, what, err);
    SB_NEW_IN(p->basis, scope, p->count, what, err);
    SB_NEW_IN(p->phasors, scope, p->count, what, err);
    SB_NEW_IN(p->phase_slopes, scope, p->count, what, err);
    SB_NEW_IN(p->sums, scope, p->count, what, err);
    SB_NEW_IN(p->shapes, scope, p->count * modes, what, err);
    const sb_probe lens = sb_probe_from(optics, (int[]){1, 1});
    for (size_t i = 0; i < p->count; i++)
        p->start_turns[i] = (float)(sb_lens_phase_rad(&lens, p->u[i][0], p->u[i][1]) / (2 * SB_PI));
    make_basis(p, held);
    start_shapes(p, grid->weak ? measured_aperture_at : aperture_at);
    return SB_OK;
}

static sb_c as_complex(sb_pair z)
{
    return sb_complex(z.re, z.im);
}

void sb_probe_modes_lay_out(sb_probe_modes *p, const double lens[SB_REFINED_LENS], double depth, const double tilt[2],
                            float *planes)
{
    const size_t cells = (size_t)p->grid->side * p->grid->side;
    for (size_t i = 0; i < p->count; i++) {
        double lens_rad = 0;
        for (int value = 0; value < SB_REFINED_LENS; value++)
            lens_rad += lens[value] * p->basis[i][3 + value];
        const sb_c z =
            sb_phasor((float)(sb_travel_turns(p->u[i], depth, tilt) - p->start_turns[i] - lens_rad / (2 * SB_PI)));
        p->phasors[i] = (sb_pair){z.re, z.im};
    }
    for (int mode = 0; mode < p->modes; mode++, planes += 2 * cells)
        for (size_t i = 0; i < p->count; i++) {
            const sb_c z = sb_mul(as_complex(p->shapes[mode * p->count + i]), as_complex(p->phasors[i]));
            planes[p->cells[i]] = z.re;
            planes[cells + p->cells[i]] = z.im;
        }
}

void sb_probe_modes_widen(sb_probe_modes *p, double widening)
{
    memset(p->sums, 0, p->count * sizeof *p->sums);
    for (int mode = 0; mode < p->modes; mode++) {
        const float power_gain = (float)exp(2 * widening * degree_of(mode));
        for (size_t i = 0; i < p->count; i++) {
            const float power = sb_norm(as_complex(p->shapes[mode * p->count + i]));
            p->sums[i][0] += power;
            p->sums[i][1] += power * power_gain;
        }
    }
    for (size_t i = 0; i < p->count; i++)
        p->sums[i][2] = p->sums[i][1] > 0 ? sqrtf(p->sums[i][0] / p->sums[i][1]) : 1;
    for (int mode = 0; mode < p->modes; mode++) {
        const float gain = (float)exp(widening * degree_of(mode));
        for (size_t i = 0; i < p->count; i++) {
            p->shapes[mode * p->count + i].re *= gain * p->sums[i][2];
            p->shapes[mode * p->count + i].im *= gain * p->sums[i][2];
        }
    }
}

sb_probe_slopes sb_probe_modes_learn(sb_probe_modes *p, const float *slopes, float step)
{
    const size_t cells = (size_t)p->grid->side * p->grid->side;
    sb_probe_slopes found = {0};
    memset(p->phase_slopes, 0, p->count * sizeof *p->phase_slopes);
    memset(p->sums, 0, p->count * sizeof *p->sums);
    for (int mode = 0; mode < p->modes; mode++, slopes += 2 * cells) {
        const float degree = (float)degree_of(mode);
        for (size_t i = 0; i < p->count; i++) {
            sb_pair *shape = &p->shapes[mode * p->count + i];
            const sb_c slope = sb_mul(sb_complex(slopes[p->cells[i]], slopes[cells + p->cells[i]]),
                                      sb_conj(as_complex(p->phasors[i])));
            const sb_c by_logarithm = sb_scale(sb_mul(slope, sb_conj(as_complex(*shape))), 2);
            p->phase_slopes[i] += by_logarithm.im;
            found.by_widening += degree * by_logarithm.re;
            p->sums[i][0] += sb_norm(as_complex(*shape));
            p->sums[i][1] += sb_norm(as_complex(*shape)) * degree;
            p->sums[i][2] += by_logarithm.re;
            shape->re -= step * slope.re;
            shape->im -= step * slope.im;
        }
    }
    double by_basis[SB_LENS_BASIS] = {0};
    for (size_t i = 0; i < p->count; i++) {
        const double slope = p->phase_slopes[i], row = p->u[i][0], column = p->u[i][1];
        for (int a = 0; a < SB_LENS_BASIS; a++)
            by_basis[a] += slope * p->basis[i][a];
        found.by_widening -= p->sums[i][0] > 0 ? p->sums[i][2] * p->sums[i][1] / p->sums[i][0] : 0;
        found.by_ramp[0] += slope * row;
        found.by_ramp[1] += slope * column;
        found.by_square += slope * (row * row + column * column);
    }
    for (int value = 0; value < SB_REFINED_LENS; value++)
        found.by_lens[value] = -by_basis[3 + value];
    for (size_t i = 0; step > 0 && i < p->count; i++) { /* turns back the step's smooth phase */
        double turn_rad = 0;
        for (int a = 0; a < SB_LENS_BASIS; a++)
            turn_rad += step * by_basis[a] * p->basis[i][a] / (2 * p->grid->total);
        const sb_c turn = sb_phasor((float)(turn_rad / (2 * SB_PI)));
        for (sb_pair *shape = p->shapes + i; shape < p->shapes + p->modes * p->count; shape += p->count) {
            const sb_c z = sb_mul(as_complex(*shape), turn);
            *shape = (sb_pair){z.re, z.im};
        }
    }
    return found;
}

void sb_probe_modes_add_lens(const sb_probe_modes *p, const double lens[SB_REFINED_LENS], sb_optics *optics)
{
    double rim_rad[SB_LENS_VALUES];
    sb_lens_to_rim(optics, rim_rad);
    for (int value = 0; value < SB_REFINED_LENS; value++)
        for (int a = 0; a < SB_REFINED_LENS; a++)
            rim_rad[value] += lens[a] * p->to_lens[3 + a][3 + value];
    sb_lens_from_rim(rim_rad, optics);
}
