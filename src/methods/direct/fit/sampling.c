#include "methods/direct/fit/sampling.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/regression.h"
#include "methods/direct/fit/joint.h"
#include "methods/direct/fit/peaks.h"

/* Noise has a longer tail than a normal distribution, the more so on a blurred detector. */
static const double STANDING_OUT_SIGMAS = 6;
/* A set of scans gets up to so many times the work of one. Beyond that its scans give fewer frequencies each, but
 * enough to point in all directions. */
enum { MOST_WORK_FACTOR = 4, LEAST_FREQUENCIES_PER_SCAN = 12 };

static bool is_in_band(sb_frequency q, const float step[2], const double band[2])
{
    const double down = q.row * (double)step[0], across = q.column * (double)step[1];
    const double q2 = down * down + across * across;
    return q2 > band[0] * band[0] && q2 < band[1] * band[1];
}

size_t sb_list_band(const int scan[2], const float frequency_step[2], const double band[2], sb_frequency *frequencies)
{
    size_t count = 0; /* Nyquist lines are left out: each is two frequencies at once */
    const int last_column = (scan[1] - 1) / 2;
    for (int row = 0; row <= (scan[0] - 1) / 2; row++)
        for (int column = row ? -last_column : 1; column <= last_column; column++) {
            if (!is_in_band((sb_frequency){row, column}, frequency_step, band))
                continue;
            if (frequencies)
                frequencies[count] = (sb_frequency){row, column};
            count++;
        }
    return count;
}

/* Squares of bin x bin pixels over the bright field. */
typedef struct {
    int bin, side;
    float corner_px[2]; /* the offset of the first pixel of the first cell */
    float center_px[2]; /* the disk's, in cells */
    uint32_t *cell_of;  /* each of the bright field's pixels */
    /* The cells that hold any pixel. Number n holds those from starts[n] on, in a list ordered by cell. */
    uint32_t *cells, *starts;
    size_t used;
} grid;

static sb_status number_cells(const sb_bright_field *bright, sb_scope *scope, grid *g, sb_error *err)
{
    const size_t squares = (size_t)g->side * (size_t)g->side;
    SB_NEW_IN(g->cells, scope, squares, "the binned detector", err);
    SB_NEW_IN(g->starts, scope, squares + 1, "the binned detector", err);
    for (size_t i = 0; i < bright->count; i++)
        g->cells[g->cell_of[i]]++;
    for (uint32_t cell = 0; cell < squares; cell++)
        if (g->cells[cell]) {
            g->starts[g->used + 1] = g->starts[g->used] + g->cells[cell];
            g->cells[g->used++] = cell;
        }
    return SB_OK;
}

static sb_status lay_grid(const sb_bright_field *bright, int bin, sb_scope *scope, grid *g, sb_error *err)
{
    *g = (grid){.bin = bin, .corner_px = {INFINITY, INFINITY}};
    float width_px = 0;
    for (size_t i = 0; i < bright->count; i++) {
        g->corner_px[0] = fminf(g->corner_px[0], bright->offsets[i].row_px);
        g->corner_px[1] = fminf(g->corner_px[1], bright->offsets[i].column_px);
    }
    for (size_t i = 0; i < bright->count; i++)
        width_px = fmaxf(width_px, fmaxf(bright->offsets[i].row_px - g->corner_px[0],
                                         bright->offsets[i].column_px - g->corner_px[1]));
    g->side = (int)lroundf(width_px) / bin + 1;
    SB_NEW_IN(g->cell_of, scope, bright->count, "the binned detector", err);
    for (size_t i = 0; i < bright->count; i++)
        g->cell_of[i] = (uint32_t)(lroundf(bright->offsets[i].row_px - g->corner_px[0]) / bin * g->side +
                                   lroundf(bright->offsets[i].column_px - g->corner_px[1]) / bin);
    for (int axis = 0; axis < 2; axis++)
        g->center_px[axis] = -(g->corner_px[axis] + (float)(bin - 1) / 2) / (float)bin;
    return number_cells(bright, scope, g, err);
}

static sb_status binned_planes(const sb_bright_field *bright, const grid *g, sb_scope *scope, sb_plane_list *planes,
                               sb_error *err)
{
    uint32_t *pixels = NULL, *next = NULL;
    SB_NEW_IN(pixels, scope, bright->count, "the binned detector", err);
    SB_NEW_IN(next, scope, (size_t)g->side * (size_t)g->side, "the binned detector", err);
    for (size_t n = 0; n < g->used; n++)
        next[g->cells[n]] = g->starts[n];
    for (size_t i = 0; i < bright->count; i++)
        pixels[next[g->cell_of[i]]++] = bright->pixels[i];
    *planes = (sb_plane_list){pixels, g->starts, g->used};
    return SB_OK;
}

static sb_status buffer_of(sb_device *device, const void *values, size_t bytes, sb_buffer *buffer, sb_error *err)
{
    SB_TRY(device->memory->allocate(device, bytes, "the fit's frequencies", buffer, err));
    return values ? device->memory->upload(device, buffer, 0, values, bytes, err) : SB_OK;
}

typedef struct {
    sb_device *device;
    size_t count;
    sb_buffer frequencies, power;
} power_sums;

static sb_status add_power(void *user, const sb_spectra *spectra, size_t first, sb_error *err)
{
    power_sums *r = user;
    return r->device->fit->power(r->device, spectra, &r->frequencies, r->count, &r->power, err);
}

typedef struct {
    float power;
    sb_frequency frequency;
} ranked;

static int in_grid_order(const sb_frequency *a, const sb_frequency *b)
{
    return a->row != b->row ? a->row - b->row : a->column - b->column;
}

static int strongest_first(const void *first, const void *second)
{
    const ranked *a = first, *b = second;
    return a->power != b->power ? (a->power < b->power ? 1 : -1) : in_grid_order(&a->frequency, &b->frequency);
}

/* The weakest quarter holds next to no signal, so its quantiles give the mean and spread of the noise. */
sb_status sb_ranking_find_floor(sb_host *host, sb_ranking *ranking, sb_error *err)
{
    double *powers = NULL;
    SB_NEW(powers, host, ranking->count, "the fit's frequencies", err);
    for (size_t i = 0; i < ranking->count; i++)
        powers[i] = ranking->power[i];
    const double twentieth = sb_quantile(powers, ranking->count, 0.05),
                 quarter = sb_quantile(powers, ranking->count, 0.25);
    ranking->floor_sigma = (quarter - twentieth) / (1.645 - 0.674);
    ranking->floor_power = quarter + 0.674 * ranking->floor_sigma;
    sb_free(powers);
    return SB_OK;
}

static sb_status rank(const sb_bright_field *bright, sb_scope *scope, power_sums *r, sb_ranking *ranking, sb_error *err)
{
    sb_plane_list planes;
    grid g;
    SB_TRY(lay_grid(bright, ranking->bin, scope, &g, err));
    SB_TRY(binned_planes(bright, &g, scope, &planes, err));
    SB_TRY(buffer_of(r->device, ranking->frequencies, r->count * sizeof(sb_frequency), &r->frequencies, err));
    SB_TRY(buffer_of(r->device, NULL, r->count * sizeof(float), &r->power, err));
    SB_TRY(sb_bright_field_pass_planes(bright, planes, (sb_pass){.stage = "frequencies", .take = add_power, .user = r},
                                       &ranking->total, err));
    SB_TRY(r->device->memory->download(r->device, &r->power, 0, ranking->power, r->count * sizeof(float), err));
    for (size_t i = 0; i < r->count; i++)
        if (!isfinite(ranking->power[i]))
            return sb_fail(err, SB_BAD_INPUT,
                           "the disk holds NaN or values too large to square; use --bad-pixels median");
    return sb_ranking_find_floor(scope->host, ranking, err);
}

sb_status sb_ranking_open(const sb_bright_field *bright, const float step[2], int bin, sb_ranking *ranking,
                          sb_error *err)
{
    sb_device *device = bright->device;
    const double everything[2] = {0, INFINITY};
    *ranking = (sb_ranking){
        .bin = bin, .step = {step[0], step[1]}, .count = sb_list_band(bright->region.size, step, everything, NULL)};
    SB_NEW(ranking->frequencies, device->host, ranking->count, "the fit's frequencies", err);
    SB_NEW(ranking->power, device->host, ranking->count, "the fit's frequencies", err);
    sb_list_band(bright->region.size, step, everything, ranking->frequencies);
    return SB_OK;
}

sb_status sb_rank(const sb_bright_field *bright, const float step[2], int bin, sb_ranking *ranking, sb_error *err)
{
    sb_device *device = bright->device;
    SB_TRY(sb_ranking_open(bright, step, bin, ranking, err));
    sb_scope scope = {.host = device->host};
    power_sums r = {.device = device, .count = ranking->count};
    const sb_status status = sb_scope_end(&scope, rank(bright, &scope, &r, ranking, err));
    device->memory->release(device, &r.frequencies);
    device->memory->release(device, &r.power);
    return status;
}

void sb_ranking_release(sb_ranking *ranking)
{
    sb_free(ranking->frequencies);
    sb_free(ranking->power);
    *ranking = (sb_ranking){0};
}

bool sb_stands_out(const sb_ranking *ranking, double power)
{
    return power > ranking->floor_power + STANDING_OUT_SIGMAS * ranking->floor_sigma;
}

double sb_ranked_signal(const sb_ranking *ranking, const double band[2])
{
    double signal = 0;
    for (size_t i = 0; i < ranking->count; i++)
        if (sb_stands_out(ranking, ranking->power[i]) && is_in_band(ranking->frequencies[i], ranking->step, band))
            signal += ranking->power[i] - ranking->floor_power;
    return signal;
}

static sb_status list_strongest(const double band[2], size_t most, sb_scope *scope, sb_sampling *s, sb_error *err)
{
    const sb_ranking *ranking = s->ranking;
    ranked *order = NULL;
    SB_NEW_IN(order, scope, sb_list_band(s->bright->region.size, ranking->step, band, NULL), "the fit's frequencies",
              err);
    for (size_t i = 0; i < ranking->count; i++)
        if (is_in_band(ranking->frequencies[i], ranking->step, band))
            order[s->band_count++] = (ranked){ranking->power[i], ranking->frequencies[i]};
    qsort(order, s->band_count, sizeof *order, strongest_first);
    s->samples.count = SB_MIN(sb_frequencies_per_scan(s, s->band_count), most);
    SB_NEW(s->frequencies, scope->host, s->samples.count, "the fit's frequencies", err);
    SB_NEW(s->fine, scope->host, s->samples.count, "the fit's frequencies", err);
    SB_NEW(s->power, scope->host, s->samples.count, "the fit's frequencies", err);
    for (size_t i = 0; i < s->samples.count; i++) {
        const sb_frequency q = s->frequencies[i] = order[i].frequency;
        s->fine[i] = (sb_frequency){SB_FINE * q.row, SB_FINE * q.column};
        s->power[i] = order[i].power;
    }
    return SB_OK;
}

size_t sb_frequencies_per_scan(const sb_sampling *sampling, size_t count)
{
    return SB_MIN(count, SB_MAX(LEAST_FREQUENCIES_PER_SCAN, count * MOST_WORK_FACTOR / sampling->scans));
}

sb_optics sb_sampled_optics(const sb_sampling *sampling, size_t scan, const sb_optics *shared)
{
    sb_optics optics = *shared;
    optics.lens_nm[0] += sampling->set ? sampling->set->changes[scan].focus_nm : 0;
    return optics;
}

static sb_status put_frequencies(sb_device *device, const sb_frequency *frequencies, size_t scans, sb_samples *samples,
                                 sb_error *err)
{
    const size_t bytes = samples->count * sizeof *frequencies;
    for (size_t scan = 0; scan < scans; scan++)
        SB_TRY(device->memory->upload(device, &samples->frequencies, scan * bytes, frequencies, bytes, err));
    return SB_OK;
}

/* `offsets` has room for two rows of the stride, the first `pixels` of each filled. */
static sb_status open_samples(sb_device *device, size_t scans, float *offsets, size_t pixels, double radius_px,
                              sb_samples *samples, sb_error *err)
{
    const size_t rows = scans * samples->count;
    for (size_t i = pixels; i < samples->stride; i++)
        offsets[i] = sb_offset_left_out(radius_px).row_px;
    SB_TRY(buffer_of(device, NULL, rows * sizeof(sb_frequency), &samples->frequencies, err));
    SB_TRY(buffer_of(device, offsets, 2 * samples->stride * sizeof *offsets, &samples->offsets, err));
    return buffer_of(device, NULL, 2 * rows * samples->stride * sizeof(float), &samples->values, err);
}

static sb_status open_pixel_samples(const sb_bright_field *bright, size_t scans, sb_samples *samples, sb_error *err)
{
    const size_t stride = samples->stride = sb_round_up(bright->count, SB_SAMPLE_ALIGNMENT);
    float *offsets = NULL;
    SB_NEW(offsets, bright->device->host, 2 * stride, "the list of pixels", err);
    for (size_t i = 0; i < bright->count; i++) {
        offsets[i] = bright->offsets[i].row_px;
        offsets[stride + i] = bright->offsets[i].column_px;
    }
    const sb_status status =
        open_samples(bright->device, scans, offsets, bright->count, bright->radius_px, samples, err);
    sb_free(offsets);
    return status;
}

static sb_status open_cell_samples(const sb_sampling *s, const grid *g, sb_scope *scope, sb_samples *samples,
                                   sb_error *err)
{
    const size_t stride = samples->stride = sb_round_up(g->used, SB_SAMPLE_ALIGNMENT);
    float *offsets = NULL;
    SB_NEW_IN(offsets, scope, 2 * stride, "the binned detector", err);
    for (size_t n = 0; n < g->used; n++) {
        const div_t at = div((int)g->cells[n], g->side);
        offsets[n] = (float)at.quot - g->center_px[0];
        offsets[stride + n] = (float)at.rem - g->center_px[1];
    }
    return open_samples(s->bright->device, s->scans, offsets, g->used, s->bright->radius_px / g->bin, samples, err);
}

void sb_samples_release(sb_device *device, sb_samples *samples)
{
    device->memory->release(device, &samples->frequencies);
    device->memory->release(device, &samples->offsets);
    device->memory->release(device, &samples->values);
}

typedef struct {
    sb_device *device;
    sb_samples *samples;
} gathering;

static sb_status gather(void *user, const sb_spectra *spectra, size_t first, sb_error *err)
{
    const gathering *g = user;
    return g->device->fit->gather(g->device, spectra, g->samples, first, err);
}

sb_status sb_gather(sb_bright_field *bright, const sb_frequency *frequencies, size_t count, sb_samples *samples,
                    sb_error *err)
{
    *samples = (sb_samples){.count = count};
    SB_TRY(open_pixel_samples(bright, 1, samples, err));
    SB_TRY(put_frequencies(bright->device, frequencies, 1, samples, err));
    return sb_bright_field_pass(
        bright, (sb_pass){"spectra", gather, &(gathering){bright->device, samples}, {&samples->frequencies, count}},
        err);
}

static sb_status gather_cells(sb_sampling *s, sb_scope *scope, sb_error *err)
{
    sb_device *device = s->bright->device;
    sb_samples *samples = &s->cells;
    samples->count = s->samples.count;
    grid g;
    sb_plane_list planes;
    double total = 0;
    SB_TRY(lay_grid(s->bright, s->ranking->bin, scope, &g, err));
    SB_TRY(binned_planes(s->bright, &g, scope, &planes, err));
    SB_TRY(open_cell_samples(s, &g, scope, samples, err));
    SB_TRY(put_frequencies(device, s->frequencies, 1, samples, err));
    const sb_pass pass = {"spectra", gather, &(gathering){device, samples}, {&samples->frequencies, samples->count}};
    return sb_bright_field_pass_planes(s->bright, planes, pass, &total, err);
}

/* Cells on the edge of a sideband are lit off their centres, so cells alone would put the defocus up to 1% too low. */
static sb_status gather_thinned(sb_sampling *s, sb_scope *scope, sb_error *err)
{
    SB_TRY(gather_cells(s, scope, err));
    sb_bright_field streamed = *s->bright, thin;
    streamed.kept = NULL; /* a subset of kept spectra would still list every pixel */
    streamed.kept_count = 0;
    sb_status status = sb_bright_field_subset(&streamed, s->ranking->bin * s->ranking->bin, &thin, err);
    s->pixel_share = thin.area_px / streamed.area_px;
    if (status == SB_OK)
        status = sb_gather(&thin, s->frequencies, s->samples.count, &s->samples, err);
    sb_bright_field_release(&thin);
    return status;
}

static sb_status take_samples(sb_bright_field *bright, const sb_sampling_plan *plan, sb_sampling *s, sb_scope *scope,
                              sb_error *err)
{
    const size_t terms = s->scans * sb_round_up(bright->count, SB_SAMPLE_ALIGNMENT);
    SB_TRY(list_strongest(plan->band, SB_MAX(plan->most_terms / terms, 1), scope, s, err));
    if (s->set) {
        SB_TRY(open_pixel_samples(bright, s->scans, &s->samples, err));
        SB_TRY(sb_gather_set(s, err));
    } else if (plan->thinned) {
        SB_TRY(gather_thinned(s, scope, err));
    } else {
        SB_TRY(sb_gather(bright, s->frequencies, s->samples.count, &s->samples, err));
    }
    SB_TRY(sb_place_peaks(s, err));
    return put_frequencies(bright->device, s->fine, s->scans, &s->samples, err);
}

sb_status sb_sample(sb_bright_field *bright, const sb_ranking *ranking, const sb_sampling_plan *plan,
                    sb_sampling *sampling, sb_error *err)
{
    const sb_noise *noise = &bright->noise;
    *sampling = (sb_sampling){.bright = bright,
                              .ranking = ranking,
                              .set = plan->set,
                              .scans = plan->set ? plan->set->count : 1,
                              .fine_step = {ranking->step[0] / SB_FINE, ranking->step[1] / SB_FINE},
                              .floor_power = ranking->floor_power * sb_noise_excess(noise, ranking->bin) /
                                             sb_noise_excess(noise, 1),
                              .pixel_share = 1};
    sb_scope scope = {.host = bright->device->host};
    return sb_scope_end(&scope, take_samples(bright, plan, sampling, &scope, err));
}

void sb_sampling_release(sb_sampling *sampling)
{
    if (sampling->bright) {
        sb_samples_release(sampling->bright->device, &sampling->samples);
        sb_samples_release(sampling->bright->device, &sampling->cells);
    }
    sb_free(sampling->frequencies);
    sb_free(sampling->fine);
    sb_free(sampling->power);
    *sampling = (sb_sampling){0};
}

static sb_status fill_cells(const sb_sampling *s, const grid *g, sb_scope *scope, sb_binned *b, sb_error *err)
{
    const bool has_cells = s->cells.count > 0;
    const sb_samples *from = has_cells ? &s->cells : &s->samples;
    const size_t stride = from->stride, at_once = 32, row_bytes = 2 * stride * sizeof(float);
    const size_t count = b->samples.count, floats = 2 * (size_t)g->side * (size_t)g->side;
    const size_t planes = has_cells ? g->used : s->bright->count;
    const uint32_t *cell_of = has_cells ? g->cells : g->cell_of;
    float *rows = NULL;
    SB_NEW_IN(rows, scope, at_once * 2 * stride, "the binned detector", err);
    for (size_t n = 0; n < s->scans * count; n++) {
        const size_t scan = n / count, i = n % count;
        float *cells = b->cells + (i * s->scans + scan) * floats;
        if (i % at_once == 0)
            SB_TRY(b->device->memory->download(b->device, &from->values, (scan * from->count + i) * row_bytes, rows,
                                               SB_MIN(at_once, count - i) * row_bytes, err));
        const float *re = rows + i % at_once * 2 * stride, *im = re + stride;
        for (size_t plane = 0; plane < planes; plane++) {
            cells[2 * (size_t)cell_of[plane]] += re[plane];
            cells[2 * (size_t)cell_of[plane] + 1] += im[plane];
        }
    }
    return SB_OK;
}

static sb_status bin_samples(const sb_sampling *s, sb_scope *scope, sb_binned *b, sb_error *err)
{
    grid g;
    SB_TRY(lay_grid(s->bright, b->bin, scope, &g, err));
    SB_TRY(open_cell_samples(s, &g, scope, &b->samples, err));
    const size_t side = (size_t)g.side, stride = b->samples.stride, count = s->scans * b->samples.count;
    b->side = g.side;
    for (int axis = 0; axis < 2; axis++)
        b->center_px[axis] = g.center_px[axis];
    SB_NEW(b->cells, scope->host, 2 * count * side * side, "the binned detector", err);
    SB_TRY(fill_cells(s, &g, scope, b, err));

    float *values = NULL;
    SB_NEW_IN(values, scope, 2 * count * stride, "the binned detector", err);
    for (size_t i = 0; i < 2 * count; i++) {
        const size_t scan = i / 2 / b->samples.count, row = i / 2 % b->samples.count * s->scans + scan;
        for (size_t n = 0; n < g.used; n++)
            values[i * stride + n] = b->cells[2 * (row * side * side + g.cells[n]) + i % 2];
    }
    SB_TRY(put_frequencies(b->device, s->fine, s->scans, &b->samples, err));
    return b->device->memory->upload(b->device, &b->samples.values, 0, values, 2 * count * stride * sizeof *values,
                                     err);
}

sb_status sb_bin(const sb_sampling *sampling, int bin, size_t count, sb_binned *binned, sb_error *err)
{
    *binned = (sb_binned){.device = sampling->bright->device, .bin = bin, .samples = {.count = count}};
    sb_scope scope = {.host = binned->device->host};
    return sb_scope_end(&scope, bin_samples(sampling, &scope, binned, err));
}

void sb_binned_release(sb_binned *binned)
{
    if (binned->device)
        sb_samples_release(binned->device, &binned->samples);
    sb_free(binned->cells);
    *binned = (sb_binned){0};
}
