#include "series/correlate.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "base/regression.h"
#include "device/cpu/fourier.h"
#include "math/scalar.h"

#include "math/grid.h"

enum { RINGS = 48, RING_SAMPLES = 512, LEAST_LATTICE_PEAKS = 5 };
/* The band that is used, in aperture radii. Below it lie ramps and charging, and above it mostly noise. */
static const double LOWEST_Q = 0.1, HIGHEST_Q = 1.3;
/* A frequency with so many times its ring's median power is a reflection. */
static const double REFLECTION_RATIO = 3;
/* Weak reflections, and the streaks that edges draw from strong ones, show in the mean of nine frequencies. */
static const double STREAK_RATIO = 1.5;
/* Peaks below this share of the highest are not considered. Distortions may cost the true one the second share. */
static const double LEAST_PEAK_SHARE = 0.45, FAIR_PEAK_SHARE = 0.85;
/* Distortions, and not noise, limit a match beyond this. */
static const double MOST_SIGMAS = 12;
/* The highest of many lattice peaks gains this much log-likelihood from the second map by chance. */
static const double CHANCE_LIKELIHOOD = 3;
/* A lead in the second map that settles the lattice vector. */
static const double SETTLING_SIGMAS = 3;
/* A drift's step usually differs from the expected one by about this much, but now and then by far more. */
static const double USUAL_SURPRISE_A = 0.4;

sb_status sb_correlator_open(sb_correlator *c, sb_scope *scope, sb_error *err)
{
    const size_t pixels = sb_area(c->grid->size);
    SB_NEW_IN(c->power, scope, pixels, "the alignment", err);
    SB_NEW_IN(c->weights, scope, 2 * pixels, "the alignment", err);
    SB_NEW_IN(c->maps, scope, 2 * pixels, "the alignment", err);
    SB_NEW_IN(c->spectrum, scope, 2 * pixels, "the alignment", err);
    return SB_OK;
}

/* The cover serves as the window. */
static sb_status transform(const sb_correlator *c, const sb_layer *image, float *spectrum, sb_error *err)
{
    const size_t pixels = sb_area(c->grid->size);
    double sum = 0, cover = 0;
    for (size_t i = 0; i < pixels; i++) {
        sum += image->cover[i] * image->values[i];
        cover += image->cover[i];
    }
    const float mean = cover > 0 ? (float)(sum / cover) : 0;
    for (size_t i = 0; i < pixels; i++) {
        spectrum[2 * i] = image->cover[i] * (image->values[i] - mean);
        spectrum[2 * i + 1] = 0;
    }
    return sb_fft2(c->cpu, spectrum, c->grid->size, false, err);
}

static float power_at(const float *spectrum, size_t i)
{
    return spectrum[2 * i] * spectrum[2 * i] + spectrum[2 * i + 1] * spectrum[2 * i + 1];
}

sb_status sb_correlator_learn(sb_correlator *c, const sb_layer *image, sb_error *err)
{
    SB_TRY(transform(c, image, c->spectrum, err));
    for (size_t i = 0; i < sb_area(c->grid->size); i++)
        c->power[i] += power_at(c->spectrum, i);
    return SB_OK;
}

static void signed_place(const sb_image_grid *g, size_t index, int place[2])
{
    place[0] = sb_signed_index((int)(index / (size_t)g->size[1]), g->size[0]);
    place[1] = sb_signed_index((int)(index % (size_t)g->size[1]), g->size[1]);
}

static size_t index_of(const int size[2], int row, int column)
{
    return (size_t)((row + size[0]) % size[0]) * size[1] + (column + size[1]) % size[1];
}

/* In aperture radii. */
static double frequency_at(const sb_correlator *c, size_t index)
{
    const sb_image_grid *g = c->grid;
    int place[2];
    signed_place(g, index, place);
    return hypot(place[0] / (g->size[0] * g->pixel_A[0]), place[1] / (g->size[1] * g->pixel_A[1])) / c->aperture_per_A;
}

/* Rings span two aperture radii, and are wide enough that a reflection does not fill one. */
static sb_status find_ring_medians(const sb_correlator *c, int rings, double medians[RINGS], sb_error *err)
{
    const size_t pixels = sb_area(c->grid->size);
    double(*samples)[RING_SAMPLES] = NULL;
    size_t counts[RINGS] = {0};
    SB_NEW(samples, c->cpu->host, RINGS, "the alignment", err);
    for (size_t n = 0; n < pixels; n++) {
        const size_t i = n * 2654435761U % pixels; /* a prime stride fills each ring's samples from all directions */
        const double ring = frequency_at(c, i) / 2 * rings;
        if (ring < rings && counts[(int)ring] < RING_SAMPLES)
            samples[(int)ring][counts[(int)ring]++] = c->power[i];
    }
    for (int ring = 0; ring < rings; ring++)
        medians[ring] = counts[ring] ? sb_quantile(samples[ring], counts[ring], 0.5) : 0;
    sb_free(samples);
    return SB_OK;
}

static double mean_of_nine(const sb_correlator *c, size_t index)
{
    const int *size = c->grid->size;
    int place[2];
    double sum = 0;
    signed_place(c->grid, index, place);
    for (int near = 0; near < 9; near++)
        sum += c->power[index_of(size, place[0] + near / 3 - 1, place[1] + near % 3 - 1)];
    return sum / 9;
}

sb_status sb_correlator_make_weights(sb_correlator *c, size_t images, sb_error *err)
{
    const sb_image_grid *g = c->grid;
    const double field_A = fmin(g->size[0] * g->pixel_A[0], g->size[1] * g->pixel_A[1]);
    const int rings = (int)fmax(2, fmin(RINGS, 2 * c->aperture_per_A * field_A / 4));
    double medians[RINGS] = {0};
    SB_TRY(find_ring_medians(c, rings, medians, err));
    const double least = 0.01 * medians[rings / 4] + 1e-30; /* lest an empty ring be amplified */
    for (size_t i = 0; i < sb_area(g->size); i++) {
        const double q = frequency_at(c, i), level = least + medians[(int)fmin(rings - 1, q / 2 * rings)];
        const double band = exp(-pow(q / HIGHEST_Q, 4)) * (1 - exp(-pow(q / LOWEST_Q, 2)));
        const double ratio = c->power[i] / level, whitened = band * least / level;
        const double lattice = fmax(ratio / REFLECTION_RATIO, mean_of_nine(c, i) / level / STREAK_RATIO);
        c->weights[2 * i] = (float)(whitened * fmin(ratio, REFLECTION_RATIO));
        c->weights[2 * i + 1] = (float)(whitened / (1 + pow(lattice, 8)));
        c->maps[i] = (float)(level / (double)images);
    }
    memcpy(c->power, c->maps, sb_area(g->size) * sizeof *c->power);
    return SB_OK;
}

/* Both maps are real, so they share one transform. Chance is what the image's noise gives, its reflections aside. */
sb_status sb_correlate(sb_correlator *c, const sb_layer *image, const sb_layer *reference, sb_error *err)
{
    const size_t pixels = sb_area(c->grid->size);
    float *a = c->maps, *b = c->spectrum;
    double variances[2] = {0, 0};
    SB_TRY(transform(c, image, a, err));
    SB_TRY(transform(c, reference, b, err));
    for (size_t i = 0; i < pixels; i++) {
        const float *w = c->weights + 2 * i, own = power_at(a, i), other = power_at(b, i);
        const float re = a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1];
        const float im = a[2 * i + 1] * b[2 * i] - a[2 * i] * b[2 * i + 1];
        variances[0] += (double)w[0] * w[0] * other * SB_MIN(own, 2 * REFLECTION_RATIO * c->power[i]);
        variances[1] += (double)w[1] * w[1] * other * own;
        a[2 * i] = re * w[0] - im * w[1];
        a[2 * i + 1] = im * w[0] + re * w[1];
    }
    SB_TRY(sb_fft2(c->cpu, a, c->grid->size, true, err));
    const double scales[2] = {variances[0] > 0 ? 1 / sqrt(variances[0]) : 0,
                              variances[1] > 0 ? 1 / sqrt(variances[1]) : 0};
    for (size_t i = 0; i < 2 * pixels; i++)
        a[i] = (float)(a[i] * scales[i % 2]);
    return SB_OK;
}

sb_status sb_matched_filter(sb_correlator *c, const sb_layer *image, float *filtered, sb_error *err)
{
    const size_t pixels = sb_area(c->grid->size);
    SB_TRY(transform(c, image, c->spectrum, err));
    for (size_t i = 0; i < 2 * pixels; i++)
        c->spectrum[i] *= c->weights[i / 2 * 2];
    SB_TRY(sb_fft2(c->cpu, c->spectrum, c->grid->size, true, err));
    for (size_t i = 0; i < pixels; i++)
        filtered[i] = c->spectrum[2 * i];
    return SB_OK;
}

static float map_at(const sb_correlator *c, int row, int column, int map)
{
    return c->maps[2 * index_of(c->grid->size, row, column) + map];
}

static bool is_peak(const sb_correlator *c, const int place[2])
{
    for (int near = 0; near < 9; near++)
        if (map_at(c, place[0] + near / 3 - 1, place[1] + near % 3 - 1, 0) > map_at(c, place[0], place[1], 0))
            return false;
    return true;
}

static sb_match match_at(const sb_correlator *c, const int place[2])
{
    sb_match match = {.sigmas = map_at(c, place[0], place[1], 0)};
    for (int axis = 0; axis < 2; axis++) {
        const double before = map_at(c, place[0] - !axis, place[1] - axis, 0);
        const double after = map_at(c, place[0] + !axis, place[1] + axis, 0), bend = 2 * match.sigmas - before - after;
        match.move_A[axis] = -(place[axis] + (bend > 0 ? (after - before) / (2 * bend) : 0)) * c->grid->pixel_A[axis];
    }
    return match;
}

static double overlap_at(const sb_image_grid *g, const int place[2])
{
    return (1 - fabs((double)place[0]) / g->size[0]) * (1 - fabs((double)place[1]) / g->size[1]);
}

static bool is_candidate(const sb_correlator *c, size_t index, double height, int place[2])
{
    if (!(c->maps[2 * index] > LEAST_PEAK_SHARE * height && height > 0))
        return false;
    signed_place(c->grid, index, place);
    return is_peak(c, place);
}

/* Some of a lattice leaks into the second map, and raises it at every peak of the first, by this share. */
static double leaked_share(const sb_correlator *c, double height)
{
    double products = 0, squares = 0;
    int place[2], peaks = 0;
    for (size_t i = 0; i < sb_area(c->grid->size); i++)
        if (is_candidate(c, i, height, place)) {
            products += (double)c->maps[2 * i] * c->maps[2 * i + 1];
            squares += (double)c->maps[2 * i] * c->maps[2 * i];
            peaks++;
        }
    return peaks >= LEAST_LATTICE_PEAKS ? fmax(0, products / squares) : 0;
}

sb_match sb_best_match(const sb_correlator *c, const double other_A[2])
{
    const size_t pixels = sb_area(c->grid->size);
    size_t top = 0;
    for (size_t i = 0; i < pixels; i++)
        top = c->maps[2 * i] > c->maps[2 * top] ? i : top;
    int place[2];
    signed_place(c->grid, top, place);
    const double height = c->maps[2 * top], top_overlap = overlap_at(c->grid, place), leak = leaked_share(c, height);
    sb_match best = {0};
    double best_likelihood = -INFINITY, best_detail = 0, details[2] = {-INFINITY, -INFINITY},
           lengths_A[2] = {INFINITY, INFINITY};
    for (size_t i = 0; i < pixels; i++) {
        if (!is_candidate(c, i, height, place))
            continue;
        const sb_match match = match_at(c, place);
        const double fair = FAIR_PEAK_SHARE * fmin(1, overlap_at(c->grid, place) / top_overlap);
        const double lack = fmax(0, fair - match.sigmas / height),
                     detail = fmax(0, c->maps[2 * i + 1] - leak * match.sigmas);
        const double length_A = hypot(match.move_A[0], match.move_A[1]);
        const double surprise_A = fmin(length_A, hypot(match.move_A[0] - other_A[0], match.move_A[1] - other_A[1]));
        const double likelihood = fmax(0, detail * detail / 2 - CHANCE_LIKELIHOOD) -
                                  lack * pow(fmin(height, MOST_SIGMAS), 2) -
                                  3 * log1p(pow(surprise_A / USUAL_SURPRISE_A, 2));
        if (lack == 0) { /* the two highest, and the two shortest, among the peaks that match in full */
            details[1] = fmax(details[1], fmin(details[0], detail));
            details[0] = fmax(details[0], detail);
            lengths_A[1] = fmin(lengths_A[1], fmax(lengths_A[0], length_A));
            lengths_A[0] = fmin(lengths_A[0], length_A);
        }
        if (likelihood > best_likelihood) {
            best = match;
            best_likelihood = likelihood;
            best_detail = detail;
        }
    }
    best.by_lattice = isfinite(details[1]) && best_detail - details[1] < SETTLING_SIGMAS;
    best.rival_A = lengths_A[hypot(best.move_A[0], best.move_A[1]) == lengths_A[0]];
    return best;
}
