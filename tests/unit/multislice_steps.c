/* The multislice steps against a plain model in double precision, and their slopes against its finite differences. */
#include "device/multislice_steps.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/random.h"
#include "support/devices.h"
#include "support/reference.h"

enum { MOST_PLACEMENTS = 3, PROBE = 0, OBJECT, BACKGROUND, SHIFT, GAP = SHIFT + 2, WAYS = GAP + SB_GAP_MOMENTS };

typedef struct {
    sb_model_shape shape;
    size_t cells, plane, count;
    float *transmission, *probe, *propagator, *weights, *patterns;
    float *object_way, *probe_way; /* random directions to move in */
    sb_placed_pattern placements[MOST_PLACEMENTS];
} problem;

static float *random_phasors(size_t count, size_t plane, double size, uint64_t *seed)
{
    float *values = malloc(2 * count * plane * sizeof *values);
    for (size_t i = 0; i < count * plane; i++) {
        const double complex z = size * (1 - 0.2 * sb_random_unit(seed)) * cexp(I * 2 * sb_random_unit(seed));
        values[i / plane * 2 * plane + i % plane] = (float)creal(z);
        values[(i / plane * 2 + 1) * plane + i % plane] = (float)cimag(z);
    }
    return values;
}

static problem make_problem(int side, int slices, int modes, size_t count)
{
    uint64_t seed = (uint64_t)side;
    problem p = {.shape = {.side = side,
                           .slices = slices,
                           .modes = modes,
                           .height = side + 7,
                           .width = side + 16,
                           .spread = {0.6F, 0.15F, 0.05F},
                           .background = 0.3F},
                 .cells = (size_t)side * side,
                 .plane = (size_t)(side + 7) * (side + 16),
                 .count = count};
    p.transmission = random_phasors(slices, p.plane, 1, &seed);
    p.probe = random_floats(2 * p.cells * modes, -1, 1, &seed);
    p.propagator = random_phasors(1, p.cells, 1.0 / (double)p.cells, &seed);
    p.weights = random_floats(3 * p.cells, 0.2, 1, &seed);
    p.weights[5] = 0;
    p.patterns = random_floats(count * p.cells, 0, 2, &seed);
    p.object_way = random_floats(2 * p.plane * slices, -1, 1, &seed);
    p.probe_way = random_floats(2 * p.cells * modes, -1, 1, &seed);
    for (size_t i = 0; i < count; i++)
        p.placements[i] = (sb_placed_pattern){.top = (int)(7 - 3 * i),
                                              .left = (int)(16 - 5 * i),
                                              .shift = {(float)side / 2 + 0.3F, (float)side / 2 - 0.4F * (float)i},
                                              .slot = (int)(count - 1 - i)};
    return p;
}

static void free_problem(problem *p)
{
    float *arrays[] = {p->transmission, p->probe, p->propagator, p->weights, p->patterns, p->object_way, p->probe_way};
    for (size_t i = 0; i < SB_COUNT(arrays); i++)
        free(arrays[i]);
}

static double complex pair_at(const float *planes, size_t index, size_t plane, size_t at)
{
    return planes[2 * index * plane + at] + I * planes[(2 * index + 1) * plane + at];
}

/* Unitary, and it transposes. */
static void transform(double complex *wave, size_t side, int sign)
{
    reference_dft2(wave, (int[]){(int)side, (int)side}, sign);
    for (size_t row = 0; row < side; row++)
        for (size_t column = 0; column <= row; column++) {
            const double complex below = wave[row * side + column];
            wave[row * side + column] = wave[column * side + row] / (double)side;
            wave[column * side + row] = below / (double)side;
        }
}

/* Adds one mode's intensity, after moving so far in each of the ways. */
static void add_mode(const problem *p, const sb_placed_pattern *e, int mode, const double moves[WAYS],
                     double *intensity, double *illumination)
{
    const size_t side = (size_t)p->shape.side;
    double complex *wave = malloc(p->cells * sizeof *wave);
    for (int slice = 0; slice < p->shape.slices; slice++) {
        for (size_t at = 0; at < p->cells; at++) {
            const size_t row = at / side;
            const double a = (double)row - (double)side / 2, b = (double)(at % side) - (double)side / 2,
                         *g = moves + GAP;
            const double shifted = a * (e->shift[0] + moves[SHIFT]) + b * (e->shift[1] + moves[SHIFT + 1]);
            if (slice)
                wave[at] *= pair_at(p->propagator, 0, p->cells, at) * (double)p->cells *
                            cexp(I * (g[0] * a + g[1] * b + g[2] * a * a + g[3] * a * b + g[4] * b * b));
            else
                wave[at] =
                    cexp(-2 * SB_PI * I * shifted / (double)side) *
                    (pair_at(p->probe, mode, p->cells, at) + moves[PROBE] * pair_at(p->probe_way, mode, p->cells, at));
        }
        transform(wave, side, 1);
        for (size_t at = 0; at < p->cells; at++) {
            const size_t pixel = (e->top + at / side) * p->shape.width + e->left + at % side;
            wave[at] *= pair_at(p->transmission, slice, p->plane, pixel) *
                        cexp(moves[OBJECT] * pair_at(p->object_way, slice, p->plane, pixel));
            illumination[pixel] += creal(wave[at] * conj(wave[at]));
        }
        transform(wave, side, -1);
    }
    for (size_t at = 0; at < p->cells; at++)
        intensity[at] += creal(wave[at] * conj(wave[at]));
    free(wave);
}

typedef struct {
    double loss, error;
} score;

static score score_of(const problem *p, const double moves[WAYS], double *illumination)
{
    const int side = p->shape.side;
    score sum = {0};
    for (const sb_placed_pattern *e = p->placements; e < p->placements + p->count; e++) {
        double *intensity = calloc(p->cells, sizeof *intensity);
        for (int mode = 0; mode < p->shape.modes; mode++)
            add_mode(p, e, mode, moves, intensity, illumination);
        for (int at = 0; at < side * side; at++) {
            double expected = (p->shape.background + moves[BACKGROUND]) * p->weights[2 * p->cells + at];
            for (int i = SB_MAX(-2, -(at / side)); i <= 2 && at / side + i < side; i++)
                for (int j = SB_MAX(-2, -(at % side)); j <= 2 && at % side + j < side; j++)
                    expected += intensity[at + i * side + j] * p->shape.spread[abs(i)] * p->shape.spread[abs(j)];
            const double counts = p->patterns[e->slot * p->cells + at], least = p->weights[p->cells + at];
            sum.loss += p->weights[at] * (expected - (counts + least) * log(expected + least));
            sum.error += p->weights[at] * (expected - counts) * (expected - counts) / least;
        }
        free(intensity);
    }
    return sum;
}

/* The reference is the same on every device, and is by far the slower. */
typedef struct {
    problem problem;
    double error, slopes[WAYS], *illumination;
} answer;

static answer current;

static void solve(answer *a, int ways)
{
    const problem *p = &a->problem;
    const double side = p->shape.side;
    double *unused = calloc(p->plane, sizeof *unused);
    a->illumination = calloc(p->plane, sizeof *a->illumination);
    a->error = score_of(p, (double[WAYS]){0}, a->illumination).error;
    for (int way = 0; way < WAYS; way++) {
        double moves[WAYS] = {0};
        const double step = way < GAP ? 1e-5 : way < GAP + 2 ? 1e-5 / side : 1e-5 / (side * side);
        a->slopes[way] = NAN;
        if (way >= ways)
            continue;
        moves[way] = step;
        const double above = score_of(p, moves, unused).loss;
        moves[way] = -step;
        a->slopes[way] = (above - score_of(p, moves, unused).loss) / (2 * step);
    }
    free(unused);
}

static sb_buffer float_buffer(sb_device *device, const float *values, size_t count)
{
    return buffer_of(device, values, count * sizeof *values);
}

static float *floats_of(sb_device *device, const sb_buffer *buffer, size_t count)
{
    sb_error err;
    float *values = malloc(count * sizeof *values);
    assert_ok(device->memory->download(device, buffer, 0, values, count * sizeof *values, &err));
    return values;
}

static void release_model(sb_device *device, sb_multislice_model *m)
{
    sb_buffer *buffers[] = {&m->object, &m->velocity,     &m->transmission, &m->slopes, &m->usual_illumination,
                            &m->probe,  &m->probe_slopes, &m->propagator,   &m->cells};
    for (size_t i = 0; i < SB_COUNT(buffers); i++)
        device->memory->release(device, buffers[i]);
}

static double dot(const float *a, const float *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static void assert_near(double got, double wanted, double tolerance)
{
    if (!isnan(wanted) && !(fabs(got - wanted) <= tolerance))
        fail_msg("%.8g is not within %.3g of %.8g", got, tolerance, wanted);
}

/* A sum of so many random terms is about `side` times one of them, and rounding must stay far below that. */
static void check_fits(const sb_pattern_fit *fits, sb_wanted wanted)
{
    const double side = current.problem.shape.side;
    double error = 0, slopes[WAYS] = {0};
    for (size_t i = 0; i < current.problem.count; i++) {
        error += fits[i].error;
        slopes[BACKGROUND] += fits[i].by_background;
        for (int axis = 0; axis < 2; axis++)
            slopes[SHIFT + axis] += fits[i].by_shift[axis];
        for (int moment = 0; moment < SB_GAP_MOMENTS; moment++)
            slopes[GAP + moment] += fits[i].by_gap[moment];
    }
    assert_near(error, current.error, 2e-5 * current.error);
    assert_near(slopes[BACKGROUND], current.slopes[BACKGROUND], 1e-5 * side * side);
    for (int way = SHIFT; way < (wanted == SB_FIND_GAPS ? WAYS : wanted == SB_FIND_ERROR ? SHIFT : GAP); way++)
        assert_near(slopes[way], current.slopes[way],
                    1e-4 * side *
                        pow(side / 4, way < GAP       ? 0
                                      : way < GAP + 2 ? 1
                                                      : 2));
}

static void check_slopes(sb_device *device)
{
    const problem *p = &current.problem;
    const size_t object_floats = 2 * p->plane * p->shape.slices, probe_floats = 2 * p->cells * p->shape.modes;
    sb_error err;
    sb_buffer patterns = float_buffer(device, p->patterns, p->count * p->cells);
    sb_multislice_model model = {.shape = p->shape,
                                 .transmission = float_buffer(device, p->transmission, object_floats),
                                 .slopes = float_buffer(device, NULL, object_floats + p->plane),
                                 .probe = float_buffer(device, p->probe, probe_floats),
                                 .probe_slopes = float_buffer(device, NULL, probe_floats),
                                 .propagator = float_buffer(device, p->propagator, 2 * p->cells),
                                 .cells = float_buffer(device, p->weights, 3 * p->cells)};
    for (sb_wanted wanted = SB_FIND_ERROR; wanted <= SB_FIND_GAPS; wanted++) {
        sb_pattern_fit fits[MOST_PLACEMENTS];
        const sb_batch batch = {
            .patterns = &patterns, .placements = p->placements, .count = p->count, .wanted = wanted};
        assert_ok(device->multislice->evaluate(device, &model, &batch, fits, &err));
        check_fits(fits, wanted);
    }
    /* The last two have each added the slopes. */
    float *slopes = floats_of(device, &model.slopes, object_floats + p->plane);
    float *probe_slopes = floats_of(device, &model.probe_slopes, probe_floats);
    assert_near(dot(slopes, p->object_way, object_floats) / 2, current.slopes[OBJECT], 1e-4 * p->shape.side);
    assert_near(dot(probe_slopes, p->probe_way, probe_floats), current.slopes[PROBE], 1e-4 * p->shape.side);
    for (size_t i = 0; i < p->plane; i++)
        assert_near(slopes[object_floats + i] / 2, current.illumination[i], 1e-3 * (1 + current.illumination[i]));
    free(slopes);
    free(probe_slopes);
    release_model(device, &model);
    device->memory->release(device, &patterns);
}

static void check_problem(problem p, int ways)
{
    current.problem = p;
    solve(&current, ways);
    on_every_device(check_slopes);
    free(current.illumination);
    free_problem(&p);
}

static void slopes_match_finite_differences(void **state)
{
    check_problem(make_problem(32, 1, 1, 1), WAYS);
    check_problem(make_problem(48, 3, 2, 3), WAYS);
}

static void every_side_has_the_right_slopes(void **state)
{
#define SIDE(a, b) 8 * (a) * (b),
    const int sides[] = {SB_WAVE_SIDES(SIDE)};
    for (size_t i = 2; i < SB_COUNT(sides); i++)
        check_problem(make_problem(sides[i], 2, 1, 1), SHIFT);
}

static void check_update(sb_device *device)
{
    enum { SLICES = 3, PLANE = 19 * 32, FLOATS = 2 * SLICES * PLANE };
    const sb_update_rule rule = {.common_step = 0.8F,
                                 .own_step = 0.3F,
                                 .amplitude_share = 0.5F,
                                 .momentum = 0.7F,
                                 .least_phase_rad = -0.2F,
                                 .least_illumination = 0.1F,
                                 .memory = 0.75F};
    uint64_t seed = 1;
    sb_error err;
    float *object = random_floats(FLOATS, -0.3, 0, &seed), *velocity = random_floats(FLOATS, -0.1, 0.1, &seed);
    float *slopes = random_floats(FLOATS + PLANE, 0, 1, &seed), *usual = random_floats(PLANE, 0, 1, &seed);
    for (size_t i = 0; i < FLOATS; i++)
        slopes[i] -= 0.7F;
    sb_multislice_model model = {.shape = {.slices = SLICES, .height = 19, .width = 32},
                                 .object = float_buffer(device, object, FLOATS),
                                 .velocity = float_buffer(device, velocity, FLOATS),
                                 .transmission = float_buffer(device, NULL, FLOATS),
                                 .slopes = float_buffer(device, slopes, FLOATS + PLANE),
                                 .usual_illumination = float_buffer(device, usual, PLANE)};
    assert_ok(device->multislice->update(device, &model, &rule, &err));
    float *moved = floats_of(device, &model.object, FLOATS), *t = floats_of(device, &model.transmission, FLOATS);
    float *left = floats_of(device, &model.slopes, FLOATS + PLANE), *speed = floats_of(device, &model.velocity, FLOATS);
    for (size_t i = 0; i < FLOATS; i++) {
        const size_t pixel = i % PLANE, first = i % (2 * (size_t)PLANE);
        const bool phase = i / PLANE % 2;
        const double lit = slopes[FLOATS + pixel], curvature = 4 * (lit + 0.75 * usual[pixel] + 0.25 * lit + 0.1);
        const double mean =
            (slopes[first] + slopes[first + 2 * (size_t)PLANE] + slopes[first + 4 * (size_t)PLANE]) / 3.0;
        const double step = -(0.8 * mean + 0.3 * (slopes[i] - mean)) / curvature * (phase ? 1 : 0.5);
        const double free_value = object[i] + 0.7 * velocity[i] + step;
        assert_near(moved[i], phase ? fmax(free_value, -0.2) : fmax(fmin(free_value, 0), -0.9), 1e-5);
        assert_near(speed[i], moved[i] - object[i], 1e-6);
        if (phase)
            assert_near(cabs(t[i - PLANE] + I * t[i] - (1 + moved[i - PLANE]) * cexp(I * moved[i])), 0, 1e-5);
    }
    assert_true(dot(left, left, FLOATS + PLANE) == 0);
    float *arrays[] = {object, velocity, slopes, usual, moved, t, left, speed};
    for (size_t i = 0; i < SB_COUNT(arrays); i++)
        free(arrays[i]);
    release_model(device, &model);
}

static void the_update_follows_its_rule(void **state)
{
    on_every_device(check_update);
}

static void check_binning(sb_device *device)
{
    enum { SIDE = 32, ROWS = 15, COLUMNS = 21, BOX = ROWS * COLUMNS, CELLS = SIDE * SIDE };
    const sb_binning binning = {.side = SIDE, .first = {2, 9}, .cells = {5, 7}, .bin = 3, .pedestal = 2, .scale = 0.5F};
    uint64_t seed = 2;
    sb_error err;
    float *pixels = random_floats(2 * (size_t)BOX, 0, 9, &seed);
    double wanted[3][SIDE][SIDE] = {0};
    for (int i = 0; i < 2 * BOX; i++)
        wanted[1 + i / BOX][2 + i % BOX / COLUMNS / 3][9 + i % COLUMNS / 3] += 0.5 * (pixels[i] - 2.0 / 9);
    sb_buffer boxes = float_buffer(device, pixels, 2 * (size_t)BOX),
              patterns = float_buffer(device, NULL, 3 * (size_t)CELLS);
    assert_ok(device->multislice->prepare(device, &boxes, &binning, 2, 1, &patterns, &err));
    float *got = floats_of(device, &patterns, 3 * (size_t)CELLS);
    for (int i = 0; i < 3 * CELLS; i++)
        assert_near(got[i], wanted[i / CELLS][i / SIDE % SIDE][i % SIDE], 1e-4);
    free(got);
    free(pixels);
    device->memory->release(device, &boxes);
    device->memory->release(device, &patterns);
}

static void patterns_are_binned_into_their_slots(void **state)
{
    on_every_device(check_binning);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slopes_match_finite_differences),
        cmocka_unit_test(every_side_has_the_right_slopes),
        cmocka_unit_test(the_update_follows_its_rule),
        cmocka_unit_test(patterns_are_binned_into_their_slots),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
