/* Each kind of kernel on a tiny scan, beside the CPU. It is small enough for a simulator that looks for data races and
 * stray accesses; the tests of the steps themselves have the double-precision answers. */
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "counts/counts.h"
#include "device/cpu/cpu.h"
#include "device/fit_steps.h"
#include "device/preview_steps.h"
#include "support/devices.h"
#include "support/fake_scan.h"

enum { ROWS = 4, COLUMNS = 6, POSITIONS = ROWS * COLUMNS, SIDE = 7, PIXELS = SIDE * SIDE, PLANES = 5, MOST = 512 };
enum { SPECTRA, VIEW, MOMENTS, PATTERN, SSB, PHASE, COMPLEX, AGREEMENT, LOSS, POWER, SCORES, SEARCH, DRAG, ANSWERS };

static const uint32_t CHOSEN[PLANES] = {17, 23, 24, 26, 32};
static const sb_offset OFFSETS[PLANES] = {{-1.1F, 0.2F}, {-0.1F, -0.8F}, {-0.1F, 0.2F}, {-0.1F, 2.2F}, {0.9F, 1.2F}};
static const sb_probe PROBE = {.to_scan = {{0.4F, 0.1F}, {-0.1F, 0.4F}},
                               .radius_px = 2.425F,
                               .frequency_step = {0.37F, 0.26F},
                               .lens_turns = {0.8F, 0.1F, 0.6F, 0.2F, -0.1F},
                               .degree = 3,
                               .depth = 0.7F,
                               .tilt = {0.1F, -0.05F}};

typedef float answers[ANSWERS][MOST];

static void take(sb_device *device, sb_buffer *buffer, float *out)
{
    sb_error err;
    assert_ok(device->memory->download(device, buffer, 0, out, buffer->bytes, &err));
    device->memory->release(device, buffer);
}

static void narrow(const double *values, size_t count, float *out)
{
    for (size_t i = 0; i < count; i++)
        out[i] = (float)values[i];
}

static void make_spectra(sb_device *device, sb_counts *counts, sb_spectra *spectra, float *out)
{
    sb_error err;
    const sb_store *store = NULL;
    size_t ready = 0;
    double totals[PLANES];
    assert_ok(sb_counts_hold(counts, CHOSEN, PLANES, PLANES, &store, &ready, &err));
    assert_ok(device->image->spectra(device, store, (sb_region){{0, 0}, {ROWS, COLUMNS}},
                                     (sb_plane_list){CHOSEN, NULL, PLANES}, spectra, 0, totals, &err));
    narrow(totals, PLANES, out);
}

static void run_counts(sb_device *device, sb_reader *reader, sb_spectra *spectra, answers out)
{
    sb_error err;
    sb_counts *counts = NULL, *steady = NULL;
    const uint8_t bad[PIXELS] = {[23] = 1}, mask[PIXELS] = {[3] = 1, [23] = 1, [40] = 1};
    const uint8_t blank[POSITIONS] = {[5] = 1};
    double sums[3][POSITIONS], pattern[PIXELS];
    assert_ok(sb_counts_load(device, reader, &(sb_load_plan){NULL, bad, SB_BAD_PIXELS_MEDIAN, 0}, &counts, &err));
    assert_ok(sb_counts_descan(counts, &(sb_drift){{0.5, 0}, {0.2, -1}}, blank, NULL, &steady, &err));
    for (int view = 0; view < 2; view++) {
        assert_ok(sb_counts_moments(view ? steady : counts, mask, sums[0], sums[1], sums[2], &err));
        for (size_t i = 0; i < 3; i++)
            narrow(sums[i], POSITIONS, out[MOMENTS] + (3 * (size_t)view + i) * POSITIONS);
    }
    sb_buffer patterns = buffer_of(device, NULL, sizeof(float[2][3]));
    assert_ok(
        sb_counts_patterns(steady, (uint32_t[]){POSITIONS - 1, 5}, 2, (uint32_t[]){3, 23, 40}, 3, &patterns, &err));
    take(device, &patterns, out[PATTERN] + PIXELS);
    assert_ok(sb_counts_mean_pattern(counts, blank, pattern, &err));
    narrow(pattern, PIXELS, out[PATTERN]);
    make_spectra(device, steady, spectra, out[VIEW]);
    make_spectra(device, counts, spectra, out[SPECTRA]);
    sb_counts_release(steady);
    sb_counts_release(counts);
}

static void run_images(sb_device *device, const sb_spectra *spectra, answers out)
{
    sb_error err;
    const sb_image_steps *steps = device->image;
    for (sb_sum_kind kind = SB_SUM_SSB; kind <= SB_SUM_AGREEMENT; kind++) {
        sb_sums sums = {{0}, kind, {ROWS, COLUMNS}, kind == SB_SUM_PHASE || kind == SB_SUM_COMPLEX ? 3 : 1, .reach = 9};
        sums.values = buffer_of(device, NULL, steps->sums_bytes(device, &sums));
        assert_ok(steps->accumulate(device, spectra, OFFSETS, &PROBE, &sums, &err));
        if (sums.upsample > 1)
            assert_ok(steps->solve(device, OFFSETS, PLANES, &PROBE, 0.1F, &sums, &err));
        if (kind == SB_SUM_SSB)
            assert_ok(steps->image(device, &sums, (sb_readout){0, 1e-3F, 1, true}, out[SSB], &err));
        else
            assert_ok(steps->unfold(device, &sums, kind == SB_SUM_COMPLEX, out[SSB + kind], &err));
        device->memory->release(device, &sums.values);
    }
    sb_buffer moments = buffer_of(device, NULL, 2 * sizeof(float[POSITIONS]));
    assert_ok(steps->phase_moments(device, spectra, OFFSETS, &PROBE, 200, &moments, &err));
    take(device, &moments, out[LOSS]);
    float *squares = out[LOSS] + POSITIONS;
    for (int i = 1; i < POSITIONS; i++) {
        squares[0] += squares[i];
        squares[i] = 0;
    }
    squares[0] /= POSITIONS;
}

static void run_fit(sb_device *device, const sb_spectra *spectra, answers out)
{
    enum { COUNT = 2, STRIDE = SB_SAMPLE_ALIGNMENT };
    sb_error err;
    float offsets[2][STRIDE];
    for (int i = 0; i < STRIDE; i++) {
        offsets[0][i] = i < PLANES ? OFFSETS[i].row_px : 99;
        offsets[1][i] = i < PLANES ? OFFSETS[i].column_px : 99;
    }
    sb_samples samples = {buffer_of(device, (sb_frequency[COUNT]){{1, 1}, {-1, -2}}, sizeof(sb_frequency[COUNT])),
                          buffer_of(device, offsets, sizeof offsets), buffer_of(device, NULL, COUNT * sizeof offsets),
                          COUNT, STRIDE};
    sb_buffer power = buffer_of(device, NULL, COUNT * sizeof(float));
    sb_score scores[COUNT] = {{0}};
    assert_ok(device->fit->power(device, spectra, &samples.frequencies, COUNT, &power, &err));
    take(device, &power, out[POWER]);
    assert_ok(device->fit->gather(device, spectra, &samples, 0, &err));
    assert_ok(device->fit->score(device, &samples, 0, COUNT, &PROBE, 1, true, scores, &err));
    for (int i = 0; i < COUNT; i++) {
        const float some[] = {scores[i].explained, scores[i].power, scores[i].by_lens[4], scores[i].by_frequency[1]};
        memcpy(out[SCORES] + i * SB_COUNT(some), some, sizeof some);
    }
    device->memory->release(device, &samples.frequencies);
    device->memory->release(device, &samples.offsets);
    device->memory->release(device, &samples.values);

    float cells[2 * PIXELS];
    for (size_t i = 0; i < SB_COUNT(cells); i++)
        cells[i] = sinf((float)(i * i));
    const sb_trial trials[] = {{{9, 2}, 0.1F, 0}, {{-3, 7.5F}, 0.7F, 1}, {{90, 0}, 0, 0}};
    const float q[][2] = {{0.3F, -0.2F}}, astigmatisms[][2] = {{0, 0}, {4, -3}};
    const sb_search search = {cells, SIDE, {3.1F, 2.9F}, 2.4F, 16, q, 1, trials, 3, astigmatisms, 2};
    assert_ok(device->fit->search(device, &search, out[SEARCH], &err));
}

/* Back ends may part lone from paired terms differently, so this blends the moments at the drag's middle. */
static void run_drag(sb_device *device, const sb_spectra *spectra, answers out)
{
    sb_error err;
    const sb_preview_steps *steps = device->preview;
    sb_spectra packed = {.scan = {ROWS, COLUMNS}, .count = PLANES, .format = SB_NARROW_FLOAT16};
    sb_sums sums = {{0}, SB_SUM_SSB, {ROWS, COLUMNS}, 2, .reach = 9}, moments = sums;
    packed.planes = buffer_of(device, NULL, PLANES * steps->plane_bytes(device, packed.scan, packed.format));
    sums.values = buffer_of(device, NULL, device->image->sums_bytes(device, &sums));
    moments.values = buffer_of(device, NULL, SB_DRAG_MOMENTS * sums.values.bytes);
    assert_ok(steps->pack(device, spectra, &packed, 0, &err));
    assert_ok(steps->add_moments(device, &packed, OFFSETS, &PROBE, &(sb_drag){{1, 0, 1}, 2}, &moments, &err));
    assert_ok(steps->blend(device, &moments, &(sb_blend){.re = {1}}, &sums, &err));
    assert_ok(steps->add_paired(device, &packed, OFFSETS, &PROBE, &sums, &err));
    assert_ok(device->image->unfold(device, &sums, 0, out[DRAG], &err));
    device->memory->release(device, &packed.planes);
    device->memory->release(device, &moments.values);
    device->memory->release(device, &sums.values);
}

static void run_all(sb_device *device, answers out)
{
    uint64_t seed = 1;
    fake_scan *scan =
        fake_scan_create((int[]){ROWS, COLUMNS}, (int[]){SIDE, SIDE}, SB_UINT16, SB_PACKING_BITSHUFFLE_LZ4);
    for (size_t i = 0; i < (size_t)POSITIONS * PIXELS; i++)
        fake_scan_set(scan, i, i % 200 == 17 ? 65535 : (long double)(sb_random(&seed) % 20));
    sb_spectra spectra = {.scan = {ROWS, COLUMNS}, .count = PLANES};
    spectra.planes = buffer_of(device, NULL, PLANES * device->image->plane_bytes(device, spectra.scan));
    memset(out, 0, sizeof(answers));
    run_counts(device, &scan->reader, &spectra, out);
    run_images(device, &spectra, out);
    run_fit(device, &spectra, out);
    run_drag(device, &spectra, out);
    device->memory->release(device, &spectra.planes);
    scan->reader.close(&scan->reader);
}

static void check_against_cpu(sb_device *device)
{
    static answers got, wanted;
    sb_error err;
    sb_host host;
    sb_device *cpu = NULL;
    sb_host_init(&host, 1, 0);
    assert_ok(sb_cpu_open(&host, sb_cpu_best_level(), &cpu, &err));
    run_all(cpu, wanted);
    cpu->memory->close(cpu);
    sb_host_finish(&host);
    run_all(device, got);
    for (int answer = 0; answer < ANSWERS; answer++) {
        double errors = 0, squares = 0;
        for (int i = 0; i < MOST; i++) {
            errors += pow(got[answer][i] - wanted[answer][i], 2);
            squares += pow(wanted[answer][i], 2);
        }
        /* Both are float32, with sines good to 1e-6; but each rounds to float16 in blocks of its own. */
        if (!(sqrt(errors / squares) < (answer == DRAG ? 5e-4 : 3e-5)))
            fail_msg("answer %d is off by %.1e", answer, sqrt(errors / squares));
    }
}

/* On a card this small, the steps work in several pieces. */
static void every_kernel_gives_the_cpus_answer(void **state)
{
    on_every_gpu((sb_gpu_request){.card_bytes = (size_t)512 << 10}, check_against_cpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_kernel_gives_the_cpus_answer)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
