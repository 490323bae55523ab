/* Each wave along the lines is a problem of its own across them. Every line is projected back, through the transfer
 * and a Wiener filter, onto the specimen under the lines around it; two lines agree as far as their projections do. */
#include "methods/direct/fit/neighbours.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "device/cpu/fourier.h"
#include "math/scalar.h"
#include "methods/direct/fit/cells.h"
#include "methods/direct/fit/sampling.h"
#include "methods/direct/image.h"
#include "optics/optics.h"
#include "read/order/traces.h"

#include "math/grid.h"
#include "math/transfer.h"

/* A projection covers so many lines, and so needs the transfer at as many frequencies across them. */
enum { SPAN = 32 };
/* A faint scan needs every wave, but so many frequencies times cells bound the time. */
enum { MOST_TERMS = 32 << 20, LINES_PER_TASK = 16 };
/* A bright one needs only so many as tie its lines together by this much. */
enum { LEAST_WAVES = 16 };
static const double AMPLE_NATS = 500;
/* In aperture radii. Faster waves hold too little to be worth their time. */
static const double FASTEST_WAVE = 0.8;
/* The disk's radius in cells follows the lens phase at its rim, since a cell must be narrower than a fringe. */
static const double CELLS_PER_RAD = 0.5, LEAST_RADIUS_CELLS = 6, MOST_RADIUS_CELLS = 18;
/* The specimen's spectrum is smoothed over these shares of the scan's band, across the lines and along them. */
static const double SMOOTHING[2] = {0.04, 0.016};
/* No model is exact, so noise counts as at least this share of a wave's strongest signal. */
static const double LEAST_NOISE_SHARE = 0.01;

typedef struct {
    float re[SPAN], im[SPAN];
} span;

typedef struct {
    int index;
    double worth, nats;  /* as the ranking foretells them */
    double signal[SPAN]; /* over the noise, before it is smoothed along the lines */
} wave;

typedef struct {
    const sb_bright_field *bright;
    const sb_ranking *ranking;
    int axis, lines, length;
    sb_probe probe; /* for the cells */
    sb_cells cells;
    double noise; /* the variance of a cell's G */
    wave *waves;
    sb_samples samples;
    float *values;            /* one wave's samples */
    span *transfers;          /* its conjugate gamma for each cell, of unit length over the cells */
    float complex *projected; /* [wave][line][SPAN] */
    size_t current;           /* wave */
    sb_neighbours *out;
} job;

static int worthiest_first(const void *first, const void *second)
{
    const wave *a = first, *b = second;
    return a->worth != b->worth ? (a->worth < b->worth ? 1 : -1) : a->index - b->index;
}

/* A very large scan has time for only some. Fast waves say most about a shift. */
static sb_status choose_waves(job *j, sb_scope *scope, sb_error *err)
{
    const sb_ranking *ranking = j->ranking;
    const int count = (int)fmin((j->length - 1) >> 1, ceil(FASTEST_WAVE / ranking->step[!j->axis]));
    const double noise = j->noise * pow((double)ranking->bin / j->cells.bin, 2); /* of the ranking's cells */
    SB_NEW_IN(j->waves, scope, (size_t)count, SB_TESTING_ORDER, err);
    for (size_t i = 0; i < ranking->count; i++) {
        const int index = abs(j->axis ? ranking->frequencies[i].row : ranking->frequencies[i].column);
        if (index < 1 || index > count ||
            !sb_is_in_band(ranking->frequencies[i], ranking->step, (double[]){SB_BAND_LOW, FASTEST_WAVE}))
            continue;
        const double signal = (ranking->power[i] - ranking->floor_power) / noise;
        j->waves[index - 1].worth += index * signal;
        j->waves[index - 1].nats += sb_stands_out(ranking, ranking->power[i]) ? signal / j->lines : 0;
    }
    for (int i = 0; i < count; i++)
        j->waves[i].index = i + 1;
    qsort(j->waves, (size_t)count, sizeof *j->waves, worthiest_first);
    size_t wanted = 0;
    for (double nats = 0; wanted < (size_t)count && (wanted < LEAST_WAVES || nats < AMPLE_NATS); wanted++)
        nats += fmin(j->waves[wanted].nats, 1 / LEAST_NOISE_SHARE);
    const size_t in_room = sb_room_bytes(scope->host) / 2 / sizeof(float complex) / (SPAN + SB_NEIGHBOURS);
    const size_t frequencies = SB_MIN(MOST_TERMS / j->cells.planes.count, in_room);
    j->out->waves = SB_MAX(1, SB_MIN(wanted, frequencies / j->out->lines));
    return SB_OK;
}

/* From the current wave on. */
static sb_status sample_waves(job *j, size_t waves, sb_error *err)
{
    const size_t lines = j->out->lines;
    sb_frequency *frequencies = NULL;
    sb_samples_release(j->bright->device, &j->samples);
    SB_NEW(frequencies, j->bright->device->host, waves * lines, SB_TESTING_ORDER, err);
    for (size_t i = 0; i < waves * lines; i++) {
        const int along = j->waves[j->current + i / lines].index, across = sb_signed_index((int)(i % lines), j->lines);
        frequencies[i] = j->axis ? (sb_frequency){along, across} : (sb_frequency){across, along};
    }
    const sb_status status = sb_gather_cells(j->bright, &j->cells, frequencies, waves * lines, &j->samples, err);
    sb_free(frequencies);
    return status;
}

static sb_status find_transfer(void *argument, size_t index, int worker, sb_error *err)
{
    const job *j = argument;
    const sb_probe *probe = &j->probe;
    const int thick = probe->depth != 0;
    float q[2], power = 0.01F;
    q[j->axis] = probe->frequency_step[j->axis] * (float)(sb_signed_index((int)index, SPAN) * j->lines) / SPAN;
    q[!j->axis] = probe->frequency_step[!j->axis] * (float)j->waves[j->current].index;
    for (size_t i = 0; i < j->cells.planes.count; i++) {
        const sb_offset at = sb_cell_offset(&j->cells, i);
        const sb_ray u = sb_ray_at(probe, probe->degree, at.row_px, at.column_px);
        const sb_c gamma = sb_gamma(sb_lower(probe, probe->degree, thick, u, q[0], q[1]),
                                    sb_lower(probe, probe->degree, thick, u, -q[0], -q[1]));
        j->transfers[i].re[index] = gamma.re;
        j->transfers[i].im[index] = -gamma.im;
        power += sb_norm(gamma);
    }
    const float scale = (float)(1 / sqrt(power * j->noise));
    for (size_t i = 0; i < j->cells.planes.count; i++) {
        j->transfers[i].re[index] *= scale;
        j->transfers[i].im[index] *= scale;
    }
    return SB_OK;
}

static float complex *projected_at(const job *j, size_t wave_number, size_t line)
{
    return j->projected + (wave_number * j->out->lines + line) * SPAN;
}

static sb_status project(void *argument, size_t index, int worker, sb_error *err)
{
    const job *j = argument;
    for (size_t line = index * LINES_PER_TASK; line < SB_MIN(j->out->lines, (index + 1) * LINES_PER_TASK); line++) {
        const float *re = j->values + 2 * line * j->samples.stride, *im = re + j->samples.stride;
        span sum = {{0}, {0}};
        for (size_t i = 0; i < j->cells.planes.count; i++)
            for (int k = 0; k < SPAN; k++) {
                sum.re[k] += re[i] * j->transfers[i].re[k] - im[i] * j->transfers[i].im[k];
                sum.im[k] += re[i] * j->transfers[i].im[k] + im[i] * j->transfers[i].re[k];
            }
        for (int k = 0; k < SPAN; k++)
            projected_at(j, j->current, line)[k] = sum.re[k] + sum.im[k] * I;
    }
    return SB_OK;
}

static double nearness(double turns, double width)
{
    return fabs(turns) < 3 * width ? exp(-0.5 * turns * turns / (width * width)) : 0;
}

static void measure_signal(const job *j)
{
    for (int k = 0; k < SPAN; k++) {
        double power = 0, weights = 0;
        for (int line = 0; line < j->lines; line++) {
            const double weight = nearness(remainder((double)line / j->lines - (double)k / SPAN, 1), SMOOTHING[0]);
            const float complex value = projected_at(j, j->current, (size_t)line)[k];
            power += weight * sb_norm(sb_complex(crealf(value), cimagf(value)));
            weights += weight;
        }
        j->waves[j->current].signal[k] = power / weights - 1;
    }
}

static sb_status project_waves(job *j, sb_scope *scope, sb_error *err)
{
    sb_device *device = j->bright->device;
    const size_t floats = 2 * j->out->lines * sb_round_up(j->cells.planes.count, SB_SAMPLE_ALIGNMENT),
                 bytes = floats * sizeof(float);
    SB_NEW_IN(j->values, scope, floats, SB_TESTING_ORDER, err);
    SB_NEW_IN(j->transfers, scope, j->cells.planes.count, SB_TESTING_ORDER, err);
    SB_NEW_IN(j->projected, scope, j->out->waves * j->out->lines * SPAN, SB_TESTING_ORDER, err);
    const size_t room = SB_MIN(device->memory->room_bytes(device) / 3, device->memory->largest_bytes(device));
    const size_t at_once = SB_MAX(1, room / bytes);
    for (j->current = 0; j->current < j->out->waves; j->current++) {
        if (j->current % at_once == 0)
            SB_TRY(sample_waves(j, SB_MIN(at_once, j->out->waves - j->current), err));
        SB_TRY(
            device->memory->download(device, &j->samples.values, j->current % at_once * bytes, j->values, bytes, err));
        SB_TRY(sb_parallel(scope->host, SPAN, find_transfer, j, err));
        SB_TRY(sb_parallel(scope->host, sb_div_up(j->out->lines, LINES_PER_TASK), project, j, err));
        measure_signal(j);
    }
    return SB_OK;
}

/* Each of a pair of lines gets the root of the filter. */
static void filter(const job *j, size_t number)
{
    const int index = j->waves[number].index;
    double signal[SPAN] = {0}, weights = 0, noise = 1;
    for (size_t other = 0; other < j->out->waves; other++) {
        const double weight = nearness((double)(j->waves[other].index - index) / j->length, SMOOTHING[1]);
        weights += weight;
        for (int k = 0; k < SPAN; k++)
            signal[k] += weight * j->waves[other].signal[k];
    }
    for (int k = 0; k < SPAN; k++) {
        signal[k] = fmax(0, signal[k] / weights);
        noise = fmax(noise, 1 + LEAST_NOISE_SHARE * signal[k]);
    }
    for (int k = 0; k < SPAN; k++) {
        const float gain = (float)sqrt(signal[k] / (noise + signal[k]) / noise);
        for (size_t line = 0; line < j->out->lines; line++)
            projected_at(j, number, line)[k] *= gain;
    }
}

static sb_status compare_lines(void *argument, size_t number, int worker, sb_error *err)
{
    const job *j = argument;
    const size_t lines = j->out->lines;
    for (size_t apart = 1; apart <= SB_NEIGHBOURS; apart++) {
        const float scale = (float)(2 * cos(SB_PI * (double)apart / (2 * SB_NEIGHBOURS + 2)) / SPAN / SPAN / j->lines);
        for (size_t line = 0; line < lines; line++) {
            const float complex *earlier = projected_at(j, number, line);
            const float complex *later = projected_at(j, number, (line + apart) % lines);
            sb_c sum = {0, 0};
            for (size_t k = 0; k < SPAN; k++) {
                const float complex a = later[k], b = earlier[(k + apart) % SPAN];
                sum = sb_add_mul_conj(sum, sb_complex(crealf(a), cimagf(a)), sb_complex(crealf(b), cimagf(b)));
            }
            sb_neighbour_nats(j->out, line, apart)[number] = scale * sum.re + scale * sum.im * I;
        }
    }
    return SB_OK;
}

static int choose_bin(const sb_bright_field *bright, const sb_optics *optics)
{
    const double rim_rad = (fabs(optics->lens_nm[0]) + fabs(optics->lens_nm[1])) * sb_rim_rad_per_nm(optics, 0);
    const double radius_cells = fmin(MOST_RADIUS_CELLS, fmax(LEAST_RADIUS_CELLS, CELLS_PER_RAD * rim_rad));
    return (int)fmax(1, round(bright->radius_px / radius_cells));
}

static sb_status compare(job *j, const sb_optics *optics, sb_device *cpu, sb_scope *scope, sb_error *err)
{
    const sb_bright_field *bright = j->bright;
    const int bin = choose_bin(bright, optics);
    sb_optics binned = *optics;
    binned.detector_step_mrad *= bin;
    j->probe = sb_probe_from(&binned, bright->region.size);
    j->noise = j->ranking->floor_power * sb_noise_excess(&bright->noise, j->ranking->bin) * bin * bin / bright->area_px;
    SB_TRY(sb_lay_cells(bright, bin, scope, &j->cells, err));
    SB_TRY(choose_waves(j, scope, err));
    SB_TRY(project_waves(j, scope, err));
    sb_samples_release(bright->device, &j->samples);
    SB_NEW_IN(j->out->cycles, scope, j->out->waves, SB_TESTING_ORDER, err);
    SB_NEW_IN(j->out->nats, scope, j->out->lines * SB_NEIGHBOURS * j->out->waves, SB_TESTING_ORDER, err);
    for (size_t number = 0; number < j->out->waves; number++) {
        j->out->cycles[number] = j->waves[number].index;
        filter(j, number);
        SB_TRY(sb_fft2(cpu, (float *)projected_at(j, number, 0), (int[]){j->lines, SPAN}, true, err));
    }
    return sb_parallel(scope->host, j->out->waves, compare_lines, j, err);
}

sb_status sb_compare_neighbours(sb_device *cpu, const sb_bright_field *bright, const sb_ranking *ranking,
                                const sb_optics *optics, int axis, sb_scope *scope, sb_neighbours *neighbours,
                                sb_error *err)
{
    const int *size = bright->region.size;
    job j = {.bright = bright, .ranking = ranking, .axis = axis, .lines = size[axis], .length = size[!axis]};
    *(j.out = neighbours) = (sb_neighbours){.lines = (size_t)j.lines, .length = j.length};
    const sb_status status = compare(&j, optics, cpu, scope, err);
    sb_samples_release(bright->device, &j.samples);
    return status;
}
