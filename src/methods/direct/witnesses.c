#include "methods/direct/witnesses.h"

#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/regression.h"
#include "device/cpu/fourier.h"
#include "optics/optics.h"

/* In aperture radii. Descan and charging lie below this band, and little is transferred above it. */
static const double LOWEST_Q = 0.1, HIGHEST_Q = 1.8;
/* Detail up to this frequency is strong enough to mislead when the scan folds it back. */
static const double FOLDED_Q = 1.4;
/* The taper ties so many neighbouring frequencies together. */
static const double TAPERED_FREQUENCIES = 4;
/* Scan distortions make the centre of mass curl by up to this share of its power. */
static const double LEAST_MODEL_SHARE = 1.0 / 400;
/* Without this lead over the other mirror, the swings show one direction only, as mains hum would. */
static const double LEAST_MIRROR_SIGMAS = 3;
enum { NOISE_SAMPLES = 2048 };

static double complex value_at(const float *spectrum, const int size[2], int row, int column)
{
    const float *at = spectrum + 2 * ((size_t)((row + size[0]) % size[0]) * size[1] + (column + size[1]) % size[1]);
    return at[0] + I * at[1];
}

double complex sb_dark_field_at(const sb_witnesses *witnesses, sb_frequency q)
{
    return value_at(witnesses->dark_field, witnesses->size, q.row, q.column);
}

static double norm(double complex z)
{
    return creal(z) * creal(z) + cimag(z) * cimag(z);
}

/* Most frequencies hold only noise, whose power is exponential. */
static double noise_power(const float *spectrum, size_t count)
{
    double powers[NOISE_SAMPLES];
    const size_t samples = SB_MIN(count, NOISE_SAMPLES);
    for (size_t i = 0; i < samples; i++) {
        const float *at = spectrum + 2 * (size_t)(fmod((double)i * 0.6180339887498949, 1) * (double)count);
        powers[i] = norm(at[0] + I * at[1]);
    }
    return sb_quantile(powers, samples, 0.5) / log(2);
}

/* Takes the mean out of every second float, and puts zero where a frame was unusable. */
static void take_out_mean(float *values, size_t count)
{
    double sum = 0, known = 0;
    for (size_t i = 0; i < 2 * count; i += 2)
        if (isfinite(values[i])) {
            sum += values[i];
            known++;
        }
    for (size_t i = 0; i < 2 * count; i += 2)
        values[i] = isfinite(values[i]) ? values[i] - (float)(sum / known) : 0;
}

/* A reflection's leakage into other frequencies would swing across them. */
static void taper(float *values, const int size[2], float *window)
{
    for (int column = 0; column < size[1]; column++)
        window[column] = (float)pow(sin(SB_PI * (column + 1) / (size[1] + 1)), 2);
    for (int row = 0; row < size[0]; row++) {
        const float down = (float)pow(sin(SB_PI * (row + 1) / (size[0] + 1)), 2);
        for (int i = 0; i < 2 * size[1]; i++)
            *values++ *= down * window[i / 2];
    }
}

/* Z is the DFT of the centre of mass as row + i column. A swing along q, seen on a detector turned by t, makes
 * Z(q) Z(-q) point along 2 (arg q - t); a mirror conjugates and negates that product. */
static sb_curl find_curl(const float *spectrum, const int size[2], const float step[2])
{
    const double nyquist = fmin(size[0] * (double)step[0], size[1] * (double)step[1]) / 2;
    const double highest = fmin(HIGHEST_Q, 2 * nyquist - FOLDED_Q), noise = noise_power(spectrum, sb_area(size));
    const double least_power = noise * (3 + log((double)sb_area(size))); /* chance passes about one frequency */
    sb_curl curl = {.noise = TAPERED_FREQUENCIES * noise};
    double complex sums[2] = {0, 0};
    for (int row = 0; row <= (size[0] - 1) / 2; row++)
        for (int column = row ? -(size[1] - 1) / 2 : 1; column <= (size[1] - 1) / 2; column++) {
            const double complex q = row * (double)step[0] + I * column * (double)step[1];
            const double complex a = value_at(spectrum, size, row, column), b = value_at(spectrum, size, -row, -column);
            const double power = norm(a) + norm(b);
            if (power <= least_power || cabs(q) < LOWEST_Q || cabs(q) > highest)
                continue;
            const double complex unturned = 2 * conj(q * q) / norm(q);
            sums[0] += a * b * unturned;
            sums[1] -= conj(a * b) * unturned;
            curl.power += power;
        }
    for (int flip = 0; flip < 2 && curl.power > 0; flip++) {
        curl.rotation_rad[flip] = -carg(sums[flip]) / 2;
        curl.coherence[flip] = cabs(sums[flip]) / curl.power;
    }
    curl.flip = curl.coherence[1] > curl.coherence[0];
    return curl;
}

/* What swings across q even in the best orientation shows how far the centre of mass is from a slope. */
static double loss_sigmas(const sb_curl *curl, double coherence)
{
    const double best = curl->coherence[curl->flip], across = (1 - best) / 2;
    const double variance = curl->noise + curl->power * (LEAST_MODEL_SHARE + across * across);
    return variance > 0 ? sqrt(fmax(0, best - coherence) * curl->power / variance) : 0;
}

double sb_curl_objection_sigmas(const sb_curl *curl, int flip, double rotation_rad)
{
    if (loss_sigmas(curl, curl->coherence[!curl->flip]) < LEAST_MIRROR_SIGMAS)
        return 0;
    return loss_sigmas(curl, curl->coherence[flip] * cos(2 * (rotation_rad - curl->rotation_rad[flip])));
}

static sb_status make(const sb_scan *scan, const sb_detector *measured, const sb_optics *optics, sb_scope *scope,
                      sb_witnesses *w, sb_error *err)
{
    const sb_count_totals *totals = sb_counts_totals(scan->counts);
    const size_t count = sb_area(w->size);
    const sb_matrix2 rounding = sb_stretch_matrix(sb_stretch_of(optics), -1);
    float *moves = NULL, *window = NULL, step[2];
    sb_frequency_step(optics, w->size, step);
    SB_NEW(w->dark_field, scope->host, 2 * count, "the dark field's spectrum", err);
    SB_NEW_IN(moves, scope, 2 * count, "the centre of mass", err);
    SB_NEW_IN(window, scope, (size_t)w->size[1], "the centre of mass", err);
    for (size_t row = 0, index = 0; row < (size_t)w->size[0]; row++)
        for (size_t column = 0; column < (size_t)w->size[1]; column++, index += 2) {
            const size_t at = (measured->region.first[0] + row) * totals->scan[1] + measured->region.first[1] + column;
            w->dark_field[index] =
                measured->unusable[at] ? NAN : (float)(totals->frame_sums[at] - measured->bright[at]);
            const double place[2] = {sb_scan_place((double)(measured->region.first[0] + row), totals->scan[0]),
                                     sb_scan_place((double)(measured->region.first[1] + column), totals->scan[1])};
            double move_px[2];
            for (int axis = 0; axis < 2; axis++)
                move_px[axis] = measured->moves_px[axis][at] - sb_plane_at(&measured->mass_drift, place, axis);
            sb_transform(&rounding, move_px);
            moves[index] = (float)move_px[0];
            moves[index + 1] = (float)move_px[1];
        }
    take_out_mean(w->dark_field, count);
    take_out_mean(moves, count);
    take_out_mean(moves + 1, count);
    taper(moves, w->size, window);
    SB_TRY(sb_fft2(scan->context->cpu, w->dark_field, w->size, false, err));
    SB_TRY(sb_fft2(scan->context->cpu, moves, w->size, false, err));
    w->dark_noise = noise_power(w->dark_field, count);
    w->curl = find_curl(moves, w->size, step);
    return SB_OK;
}

sb_status sb_witnesses_make(const sb_scan *scan, const sb_detector *measured, const sb_optics *optics,
                            sb_witnesses *witnesses, sb_error *err)
{
    const int *size = measured->region.size;
    *witnesses = (sb_witnesses){.size = {size[0], size[1]}};
    sb_scope scope = {.host = &scan->context->host};
    return sb_scope_end(&scope, make(scan, measured, optics, &scope, witnesses, err));
}

void sb_witnesses_release(sb_witnesses *witnesses)
{
    sb_free(witnesses->dark_field);
    *witnesses = (sb_witnesses){0};
}
