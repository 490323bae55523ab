/* The fit's kernels, on every device, against the method in double precision. */
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "device/fit_steps.h"
#include "methods/direct/fit/sampling.h"
#include "optics/optics.h"
#include "support/devices.h"
#include "support/random_scan.h"

enum { ROWS = 22, COLUMNS = 19, COUNT = 6, STRIDE = 64 };
static const sb_frequency FREQUENCIES[COUNT] = {{3, 2}, {0, 4}, {-2, 3}, {4, -1}, {-11, -5}, {-1, 0}};

static double complex g_at(const random_scan *s, size_t pixel, sb_frequency q)
{
    return s
        ->spectra[(pixel * ROWS + (size_t)(q.row + ROWS) % ROWS) * COLUMNS + (size_t)(q.column + COLUMNS) % COLUMNS];
}

static double explained(const random_scan *s, const sb_optics *optics, sb_frequency at)
{
    const double complex q =
        at.row / (ROWS * optics->scan_step_A[0]) + I * at.column / (COLUMNS * optics->scan_step_A[1]);
    double complex n = 0;
    double d = 0;
    for (size_t pixel = 0; pixel < s->bright.count; pixel++) {
        const sb_offset offset = s->bright.offsets[pixel];
        const double complex gamma =
            reference_gamma(optics, q, reference_pixel_k(optics, offset.row_px, offset.column_px));
        n += g_at(s, pixel, at) * conj(gamma);
        d += pow(cabs(gamma), 2);
    }
    return pow(cabs(n), 2) / d;
}

typedef struct {
    sb_device *device;
    sb_samples samples;
    sb_buffer power;
} picked;

static sb_status pick(void *user, const sb_spectra *spectra, size_t first, sb_error *err)
{
    picked *p = user;
    SB_TRY(p->device->fit->gather(p->device, spectra, &p->samples, first, err));
    return p->device->fit->power(p->device, spectra, &p->samples.frequencies, COUNT, &p->power, err);
}

/* What the slopes predict for a small change of the optics, beside what the reference does. */
static void check_slopes(const random_scan *s, const sb_score *score, sb_frequency at, int change)
{
    const double h = 1e-6;
    sb_optics moved[2] = {s->optics, s->optics};
    for (int side = 0; side < 2; side++) {
        sb_optics *o = &moved[side];
        double *values[] = {&o->depth_nm, &o->tilt_mrad[0], &o->tilt_mrad[1], &o->scan_step_A[0], &o->scan_step_A[1]};
        *(change < 5 ? values[change] : &o->lens_nm[change - 5]) *= side ? 1 + h : 1 - h;
    }
    const double wanted = (explained(s, &moved[1], at) - explained(s, &moved[0], at)) / (2 * h);
    const sb_probe probe = sb_probe_from(&s->optics, s->scan);
    const double by_setting[] = {score->by_depth * probe.depth, score->by_tilt[0] * probe.tilt[0],
                                 score->by_tilt[1] * probe.tilt[1],
                                 -score->by_frequency[0] * (float)at.row * probe.frequency_step[0],
                                 -score->by_frequency[1] * (float)at.column * probe.frequency_step[1]};
    double got = change < 5 ? by_setting[change] : 0;
    if (change >= 5) {
        sb_optics alone = s->optics;
        for (int term = 0; term < SB_LENS_TERMS; term++)
            alone.lens_nm[term] *= term == change - 5;
        const sb_probe part = sb_probe_from(&alone, s->scan);
        for (int i = 0; i <= SB_MONOMIAL(0, probe.degree); i++)
            got += score->by_lens[i] * part.lens_turns[i];
    }
    if (!(fabs(got - wanted) < 2e-5 * score->power)) /* float32 sums of terms as large as the power */
        fail_msg("slope %d at (%d, %d) is %g, not %g", change, at.row, at.column, got, wanted);
}

static void check_scores(sb_device *device, int order, bool thick)
{
    sb_error err;
    const sb_optics optics = random_optics((uint64_t)order, order, thick);
    random_scan s = random_scan_open(device, &optics, ROWS, COLUMNS, 0);
    float offsets[2][STRIDE], power[COUNT];
    for (size_t i = 0; i < STRIDE; i++) {
        offsets[0][i] = i < s.bright.count ? s.bright.offsets[i].row_px : 7;
        offsets[1][i] = i < s.bright.count ? s.bright.offsets[i].column_px : 0;
    }
    picked p = {device,
                {buffer_of(device, FREQUENCIES, sizeof FREQUENCIES), buffer_of(device, offsets, sizeof offsets),
                 buffer_of(device, NULL, COUNT * sizeof offsets), COUNT, STRIDE},
                buffer_of(device, NULL, sizeof power)};
    const sb_picks picks = {&p.samples.frequencies, order % 2 ? COUNT : 0}; /* whole planes for the even orders */
    assert_ok(sb_bright_field_pass(&s.bright, (sb_pass){"test", pick, &p, .picks = picks}, &err));
    assert_ok(device->memory->download(device, &p.power, 0, power, sizeof power, &err));
    const sb_optics twin = sb_optics_other_branch(&optics);
    const sb_probe probes[2] = {sb_probe_from(&optics, s.scan), sb_probe_from(&twin, s.scan)};
    sb_score scores[2][COUNT - 1];
    assert_ok(device->fit->score(device, &p.samples, 1, COUNT - 1, probes, 2, true, scores[0], &err));
    for (int i = 1; i < COUNT; i++) {
        double wanted_power = 0;
        for (size_t pixel = 0; pixel < s.bright.count; pixel++)
            wanted_power += pow(cabs(g_at(&s, pixel, FREQUENCIES[i])), 2);
        assert_float_equal(power[i] / wanted_power, 1, 1e-5);
        for (int branch = 0; branch < 2; branch++) {
            assert_float_equal(scores[branch][i - 1].power / wanted_power, 1, 1e-5);
            assert_float_equal(scores[branch][i - 1].explained, explained(&s, &optics, FREQUENCIES[i]),
                               1e-5 * wanted_power);
        }
        for (int change = 0; change < 5 + SB_LENS_TERMS; change++)
            check_slopes(&s, &scores[0][i - 1], FREQUENCIES[i], change);
    }
    sb_buffer *buffers[] = {&p.samples.frequencies, &p.samples.offsets, &p.samples.values, &p.power};
    for (size_t i = 0; i < SB_COUNT(buffers); i++)
        device->memory->release(device, buffers[i]);
    random_scan_close(&s);
}

static void check_every_order(sb_device *device)
{
    for (int order = 1; order <= 5; order++) {
        check_scores(device, order, true);
        check_scores(device, order, false);
    }
}

/* Trials whose shifts fall on cells, and whose q points along one of the maps' directions, must give the exact score.
 */
static void check_search(sb_device *device)
{
    enum { SIDE = 10, MAP_SIDE = 32, ASTIGMATISMS = 19, TRIALS = 4 };
    sb_error err;
    sb_optics optics = random_optics(0, 0, false);
    random_scan s = random_scan_open(device, &optics, ROWS, COLUMNS, 0);
    const sb_frequency at = {4, 0};
    const float q[1][2] = {{4 * sb_probe_from(&optics, s.scan).frequency_step[0], 0}}, unit = 1 / q[0][0];
    float cells[SIDE][SIDE][2] = {{{0}}}, astigmatisms[ASTIGMATISMS][2], scores[TRIALS][ASTIGMATISMS];
    for (size_t i = 0; i < s.bright.count; i++) {
        cells[s.bright.pixels[i] / SIDE][s.bright.pixels[i] % SIDE][0] = (float)creal(g_at(&s, i, at));
        cells[s.bright.pixels[i] / SIDE][s.bright.pixels[i] % SIDE][1] = (float)cimag(g_at(&s, i, at));
    }
    for (int i = 0; i < ASTIGMATISMS; i++) {
        astigmatisms[i][0] = unit * (float)(i == ASTIGMATISMS - 1 ? 40 : i % 5 - 2);
        astigmatisms[i][1] = unit * (float)(i % 4 - 1);
    }
    const sb_trial trials[TRIALS] = {
        {{3 * unit, 0}, 0, 0}, {{0, -5 * unit}, 0.25F, 0}, {{-2 * unit, -2 * unit}, 0.125F, 1}, {{0, 0}, 0.40625F, 1}};
    const sb_search search = {&cells[0][0][0],
                              SIDE,
                              {4.2F, 4.6F},
                              (float)s.bright.radius_px,
                              MAP_SIDE,
                              q,
                              1,
                              trials,
                              TRIALS,
                              (const float(*)[2])astigmatisms,
                              ASTIGMATISMS};
    assert_ok(device->fit->search(device, &search, scores[0], &err));
    const double nm_per_cell = SB_PI * s.bright.radius_px / MAP_SIDE / sb_rim_rad_per_nm(&optics, 0);
    for (int t = 0; t < TRIALS; t++) {
        optics.flip = trials[t].flip;
        optics.rotation_deg = 360 * trials[t].rotation_turns;
        const double complex turn = cexp((optics.flip ? -I : I) * optics.rotation_deg * SB_RAD_PER_DEG) * nm_per_cell;
        optics.lens_nm[0] = creal((trials[t].defocus[0] + I * trials[t].defocus[1]) * turn);
        for (int i = 0; i < ASTIGMATISMS - 1; i++) {
            const double complex b = (astigmatisms[i][0] + I * astigmatisms[i][1]) * turn;
            optics.lens_nm[1] = cabs(b);
            optics.lens_deg[1] = carg(optics.flip ? -conj(b) : b) / 2 / SB_RAD_PER_DEG;
            const double wanted = explained(&s, &optics, at);
            assert_float_equal(scores[t][i], wanted, 1e-4 * wanted + 0.1);
        }
        assert_true(scores[t][ASTIGMATISMS - 1] == 0);
    }
    random_scan_close(&s);
}

/* The cells' sums stay within a byte, pass it at a few positions, and pass it at all. */
static void check_cells(sb_device *device)
{
    static const uint32_t STARTS[] = {0, 1, 3, 12, 28}, ALL[] = {0, 40};
    sb_error err;
    const sb_optics optics = random_optics(1, 1, false);
    for (int trial = 0; trial < 4; trial++) {
        random_scan s = random_scan_open(device, &optics, ROWS, COLUMNS, trial < 3 ? 7 * trial : 0);
        const sb_plane_list cells = {s.bright.pixels, trial < 3 ? STARTS : ALL, trial < 3 ? SB_COUNT(STARTS) - 1 : 1};
        assert_true(cells.starts[cells.count] <= s.bright.count);
        float values[COUNT][2][STRIDE];
        double total = 0;
        picked p = {device,
                    {.frequencies = buffer_of(device, FREQUENCIES, sizeof FREQUENCIES),
                     .values = buffer_of(device, NULL, sizeof values),
                     .count = COUNT,
                     .stride = STRIDE},
                    buffer_of(device, NULL, COUNT * sizeof(float))};
        assert_ok(sb_bright_field_pass_planes(&s.bright, cells, (sb_pass){"test", pick, .user = &p}, &total, &err));
        assert_ok(device->memory->download(device, &p.samples.values, 0, values, sizeof values, &err));
        for (size_t i = 0; i < COUNT * cells.count; i++) {
            const size_t f = i % COUNT, cell = i / COUNT;
            double complex wanted = 0;
            for (size_t pixel = cells.starts[cell]; pixel < cells.starts[cell + 1]; pixel++)
                wanted += g_at(&s, pixel, FREQUENCIES[f]);
            assert_true(cabs(values[f][0][cell] + I * values[f][1][cell] - wanted) < 1e-7 * total);
        }
        device->memory->release(device, &p.samples.frequencies);
        device->memory->release(device, &p.samples.values);
        device->memory->release(device, &p.power);
        random_scan_close(&s);
    }
}

enum { BINNED = 12, MOST_CELLS = 16 };

/* With `gain`, the ranking keeps its likely frequencies, and they are multiplied by it. Returns the ranking's total. */
static double sample_cells(random_scan *s, float gain, float cells[BINNED * 2 * MOST_CELLS])
{
    sb_error err;
    sb_ranking ranking;
    sb_sampling sampling;
    sb_binned binned;
    const sb_sampling_plan plan = {.band = {0.13, 1.5}, .most_terms = (size_t)BINNED * STRIDE, .thinned = true};
    assert_ok(sb_rank(&s->bright, sb_probe_from(&s->optics, s->scan).frequency_step, 2, gain != 0, &ranking, &err));
    for (size_t i = 0; i < 2 * ranking.likely_count * ranking.likely_stride; i++)
        ranking.likely_values[i] *= gain;
    assert_ok(sb_sample(&s->bright, &ranking, &plan, &sampling, &err));
    assert_ok(sb_bin(&sampling, 2, BINNED, &binned, &err));
    assert_int_equal(binned.side * binned.side, MOST_CELLS);
    for (int i = 0; i < BINNED * 2 * MOST_CELLS; i++)
        cells[i] = binned.cells[i];
    const double total = ranking.total;
    sb_binned_release(&binned);
    sb_sampling_release(&sampling);
    sb_ranking_release(&ranking);
    return total;
}

static void check_likely(sb_device *device)
{
    const sb_optics optics = random_optics(1, 1, false);
    random_scan s = random_scan_open(device, &optics, ROWS, COLUMNS, 0);
    s.bright.noise.pedestal = 2;
    float fresh[BINNED * 2 * MOST_CELLS], kept[SB_COUNT(fresh)], doubled[SB_COUNT(fresh)];
    const double total = sample_cells(&s, 0, fresh);
    assert_float_equal(sample_cells(&s, 1, kept), total, 1e-6 * total);
    sample_cells(&s, 2, doubled);
    size_t reused = 0;
    for (size_t i = 0; i < SB_COUNT(fresh); i++) {
        assert_float_equal(kept[i], fresh[i], 1e-7 * total);
        reused += doubled[i] != kept[i];
    }
    assert_true(reused > SB_COUNT(fresh) / 2);
    random_scan_close(&s);
}

static void cells_kept_from_the_ranking_equal_fresh_ones(void **state)
{
    on_every_device(check_likely);
}

static void binned_cells_equal_the_reference(void **state)
{
    on_every_device(check_cells);
}

static void scores_and_slopes_equal_the_reference(void **state)
{
    on_every_device(check_every_order);
}

static void the_search_equals_the_reference(void **state)
{
    on_every_device(check_search);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(binned_cells_equal_the_reference),
                                       cmocka_unit_test(cells_kept_from_the_ranking_equal_fresh_ones),
                                       cmocka_unit_test(scores_and_slopes_equal_the_reference),
                                       cmocka_unit_test(the_search_equals_the_reference)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
