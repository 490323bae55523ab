#include "methods/direct/spots.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "math/scalar.h"
#include "optics/optics.h"

#include "math/grid.h"
#include "math/transfer.h"

/* In aperture radii. Lower frequencies mostly show the beam's flicker, and closer ones belong to one reflection. */
static const double LOWEST_SPOT = 0.13, LEAST_APART = 0.1;
/* Binning aims at this ratio of the signal's power to the noise's, but leaves so many cells across the disk. */
static const double WANTED_SIGNAL = 4, LEAST_CELLS = 16;
/* So many pixels are enough to choose among frequencies. */
enum { JUDGING_PIXELS = 1500, MOST_FOLDS = 3 };

static double distance(const sb_ranking *ranking, sb_frequency a, sb_frequency b, int sign)
{
    const double down = a.row - sign * b.row, across = a.column - sign * b.column;
    const bool neighbours = fabs(down) < 3 && fabs(across) < 3;
    return neighbours ? 0 : hypot(down * ranking->step[0], across * ranking->step[1]);
}

static bool is_new_spot(const sb_ranking *ranking, sb_frequency q, const sb_frequency *spots, size_t count)
{
    bool apart = distance(ranking, q, (sb_frequency){0, 0}, 1) > LOWEST_SPOT;
    for (size_t i = 0; i < count; i++)
        apart = apart && fmin(distance(ranking, q, spots[i], 1), distance(ranking, q, spots[i], -1)) > LEAST_APART;
    return apart;
}

size_t sb_strongest_spots(const sb_ranking *ranking, sb_frequency spots[SB_REPORTED_SPOTS])
{
    for (size_t count = 0; count < SB_REPORTED_SPOTS; count++) {
        float most = 0;
        for (size_t i = 0; i < ranking->count; i++)
            if (ranking->power[i] > most && is_new_spot(ranking, ranking->frequencies[i], spots, count)) {
                most = ranking->power[i];
                spots[count] = ranking->frequencies[i];
            }
        if (most == 0 || !sb_stands_out(ranking, most))
            return count;
    }
    return SB_REPORTED_SPOTS;
}

static int folded(int frequency, int n)
{
    return sb_signed_index((frequency % n + n) % n, n);
}

static size_t value_bytes(const sb_samples *samples)
{
    return 2 * samples->count * samples->stride * sizeof(float);
}

sb_status sb_spot_samples_open(const sb_bright_field *bright, const sb_frequency *frequencies, size_t count,
                               sb_spot_samples *spots, sb_error *err)
{
    const char *what = "the spots of the transform";
    sb_device *device = bright->device;
    sb_samples *samples = &spots->samples;
    sb_frequency native[SB_MOST_SPOTS];
    *spots = (sb_spot_samples){.bright = bright,
                               .samples = {.count = count, .stride = sb_round_up(bright->count, SB_SAMPLE_ALIGNMENT)}};
    for (size_t i = 0; i < count; i++) {
        const sb_frequency q = spots->frequencies[i] = frequencies[i];
        native[i] = (sb_frequency){folded(q.row, bright->region.size[0]), folded(q.column, bright->region.size[1])};
    }
    SB_NEW(spots->values, device->host, value_bytes(samples) / sizeof(float), what, err);
    SB_TRY(device->memory->allocate(device, value_bytes(samples), what, &samples->values, err));
    return sb_buffer_of(device, native, count * sizeof *native, what, &samples->frequencies, err);
}

sb_status sb_spot_samples_take(void *spots, const sb_spectra *spectra, size_t first, sb_error *err)
{
    sb_spot_samples *s = spots;
    sb_device *device = s->bright->device;
    return device->fit->gather(device, spectra, &s->samples, first, err);
}

sb_status sb_spot_samples_finish(sb_spot_samples *spots, sb_error *err)
{
    sb_device *device = spots->bright->device;
    return device->memory->download(device, &spots->samples.values, 0, spots->values, value_bytes(&spots->samples),
                                    err);
}

void sb_spot_samples_release(sb_spot_samples *spots)
{
    if (spots->bright) {
        sb_device *device = spots->bright->device;
        device->memory->release(device, &spots->samples.values);
        device->memory->release(device, &spots->samples.frequencies);
    }
    sb_free(spots->values);
    *spots = (sb_spot_samples){0};
}

static sb_c g_at(const sb_spot_samples *spots, size_t index, size_t pixel)
{
    const float *re = spots->values + 2 * index * spots->samples.stride;
    return sb_complex(re[pixel], re[spots->samples.stride + pixel]);
}

static sb_c gamma_at(const sb_probe *probe, sb_offset at, sb_frequency q)
{
    const float row = (float)q.row * probe->frequency_step[0], column = (float)q.column * probe->frequency_step[1];
    const sb_ray u = sb_ray_at(probe, probe->degree, at.row_px, at.column_px);
    return sb_gamma(sb_lower(probe, probe->degree, true, u, row, column),
                    sb_lower(probe, probe->degree, true, u, -row, -column));
}

/* The least-squares fit of G as a factor times gamma. */
typedef struct {
    sb_c factor;
    double explained_power;
} match;

static match match_of(const sb_spot_samples *spots, size_t index, const sb_probe *probe, sb_frequency q, size_t stride)
{
    sb_c n = {0, 0};
    float d = SB_GAMMA_FLOOR;
    for (size_t pixel = 0; pixel < spots->bright->count; pixel += stride) {
        const sb_c gamma = gamma_at(probe, spots->bright->offsets[pixel], q);
        n = sb_add_mul_conj(n, g_at(spots, index, pixel), gamma);
        d += sb_norm(gamma);
    }
    return (match){sb_scale(n, 1 / d), ((double)n.re * n.re + (double)n.im * n.im) / d};
}

static double merit(const sb_spot_samples *spots, size_t index, const sb_probe *probe, sb_frequency q)
{
    const double size = hypot(q.row * (double)probe->frequency_step[0], q.column * (double)probe->frequency_step[1]);
    const size_t stride = sb_div_up(spots->bright->count, JUDGING_PIXELS);
    return size < 2 ? match_of(spots, index, probe, q, stride).explained_power : 0;
}

size_t sb_best_spot(const sb_spot_samples *spots, const sb_optics *optics)
{
    const sb_probe probe = sb_probe_from(optics, spots->bright->region.size);
    size_t best = spots->samples.count / 2;
    double most = 0;
    for (size_t i = 0; i < spots->samples.count; i++) {
        const double power = merit(spots, i, &probe, spots->frequencies[i]);
        best = power > most ? i : best;
        most = fmax(most, power);
    }
    return best;
}

void sb_unfold_spots(sb_spot_samples *spots, const sb_optics *optics)
{
    const int *scan = spots->bright->region.size;
    const sb_probe probe = sb_probe_from(optics, scan);
    for (size_t i = 0; i < spots->samples.count; i++) {
        const sb_frequency native = spots->frequencies[i];
        double most = 0;
        for (int down = -MOST_FOLDS; down <= MOST_FOLDS; down++)
            for (int across = -MOST_FOLDS; across <= MOST_FOLDS; across++) {
                const sb_frequency q = {native.row + down * scan[0], native.column + across * scan[1]};
                const double power = merit(spots, i, &probe, q);
                spots->frequencies[i] = power > most ? q : spots->frequencies[i];
                most = fmax(most, power);
            }
    }
}

/* It does not depend on the optics, so the maps keep their size while those change. */
static int choose_bin(const sb_spot_samples *spots, size_t index)
{
    const sb_bright_field *bright = spots->bright;
    const double noise = bright->noise.variance * (double)sb_area(bright->region.size);
    double power = 0;
    for (size_t pixel = 0; pixel < bright->count; pixel++)
        power += sb_norm(g_at(spots, index, pixel)) / bright->area_px;
    const double wanted = power > noise ? ceil(sqrt(WANTED_SIGNAL * noise / (power - noise))) : INFINITY;
    return (int)fmax(1, fmin(wanted, 2 * bright->radius_px / LEAST_CELLS));
}

typedef struct {
    sb_c g, model;
    int pixels;
} cell;

static float amplitude_of(sb_c z, float scale)
{
    return scale * hypotf(z.re, z.im);
}

/* Of a conj(b). */
static float phase_of(sb_c a, sb_c b)
{
    const sb_c z = sb_mul(a, sb_conj(b));
    return sb_norm(z) > 0 ? atan2f(z.im, z.re) : 0;
}

/* Returns the share of the power that the model explains. */
static double fill_maps(const cell *cells, size_t count, sb_c specimen, float *maps)
{
    double power = 0, left = 0;
    for (size_t i = 0; i < count; i++) {
        const cell *c = &cells[i];
        const float scale = c->pixels ? 1 / (float)c->pixels : 0;
        maps[SB_SPOT_AMPLITUDE * count + i] = amplitude_of(c->g, scale);
        maps[SB_SPOT_PHASE * count + i] = phase_of(c->g, specimen);
        maps[SB_SPOT_MODEL_AMPLITUDE * count + i] = amplitude_of(c->model, scale);
        maps[SB_SPOT_MODEL_PHASE * count + i] = phase_of(c->model, specimen);
        maps[SB_SPOT_DIFFERENCE_AMPLITUDE * count + i] = amplitude_of(sb_sub(c->g, c->model), scale);
        maps[SB_SPOT_PHASE_DIFFERENCE * count + i] = phase_of(c->g, c->model);
        power += sb_norm(c->g) * scale;
        left += sb_norm(sb_sub(c->g, c->model)) * scale;
    }
    return power > 0 ? fmax(0, 1 - left / power) : 0;
}

/* An elliptical disk reaches further than its radius. */
static int reach_px_of(const sb_bright_field *bright)
{
    float reach_px = (float)bright->radius_px + 0.5F;
    for (const sb_offset *at = bright->offsets; at < bright->offsets + bright->count; at++)
        reach_px = fmaxf(reach_px, fmaxf(fabsf(at->row_px), fabsf(at->column_px)));
    return (int)ceilf(reach_px);
}

static sb_status compare(sb_scope *scope, const sb_spot_samples *spots, size_t index, const sb_optics *optics,
                         sb_spot *spot, sb_error *err)
{
    const sb_bright_field *bright = spots->bright;
    const sb_frequency q = spots->frequencies[index];
    const sb_probe probe = sb_probe_from(optics, bright->region.size);
    const int bin = choose_bin(spots, index), reach_px = reach_px_of(bright);
    const int side = 2 * reach_px / bin + 1;
    const size_t count = (size_t)side * (size_t)side;
    const sb_c factor = match_of(spots, index, &probe, q, 1).factor;
    const double total = sb_bright_field_total(bright);
    const float to_share = total > 0 ? (float)(bright->area_px / total) : 0;
    cell *cells = NULL;
    float *maps = NULL;
    SB_NEW_IN(cells, scope, count, "a spot's maps", err);
    for (size_t pixel = 0; pixel < bright->count; pixel++) {
        const sb_offset at = bright->offsets[pixel];
        cell *c = &cells[(reach_px + (int)floorf(at.row_px + 0.5F)) / bin * side +
                         (reach_px + (int)floorf(at.column_px + 0.5F)) / bin];
        c->g = sb_add(c->g, sb_scale(g_at(spots, index, pixel), to_share));
        c->model = sb_add(c->model, sb_scale(sb_mul(factor, gamma_at(&probe, at, q)), to_share));
        c->pixels++;
    }
    SB_NEW(maps, scope->host, SB_SPOT_MAPS * count, "a spot's maps", err);
    const sb_c specimen = sb_scale(sb_complex(factor.im, -factor.re), to_share); /* the factor is i times its phase */
    *spot = (sb_spot){
        .per_A = {q.row / (bright->region.size[0] * optics->scan_step_A[0]),
                  q.column / (bright->region.size[1] * optics->scan_step_A[1])},
        .explained = fill_maps(cells, count, specimen, maps),
        .bin = bin,
        .maps = {.name = "spot", .values = maps, .size = {side, side}, .pixel_A = {NAN, NAN}, .slices = SB_SPOT_MAPS}};
    return SB_OK;
}

sb_status sb_spot_compare(const sb_spot_samples *spots, size_t index, const sb_optics *optics, sb_spot *spot,
                          sb_error *err)
{
    sb_scope scope = {.host = spots->bright->device->host};
    return sb_scope_end(&scope, compare(&scope, spots, index, optics, spot, err));
}
