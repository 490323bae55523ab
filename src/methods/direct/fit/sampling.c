#include "methods/direct/fit/sampling.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "methods/direct/fit/joint.h"
#include "methods/direct/fit/peaks.h"

/* A set of scans gets up to so many times the work of one. Beyond that its scans give fewer frequencies each, but
 * enough to point in all directions. */
enum { MOST_WORK_FACTOR = 4, LEAST_FREQUENCIES_PER_SCAN = 12 };

static sb_status buffer_of(sb_device *device, const void *values, size_t bytes, sb_buffer *buffer, sb_error *err)
{
    return sb_buffer_of(device, values, bytes, "the fit's frequencies", buffer, err);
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

static sb_status list_strongest(const double band[2], size_t most, sb_scope *scope, sb_sampling *s, sb_error *err)
{
    const sb_ranking *ranking = s->ranking;
    ranked *order = NULL;
    SB_NEW_IN(order, scope, sb_list_band(s->bright->region.size, ranking->step, band, NULL), "the fit's frequencies",
              err);
    for (size_t i = 0; i < ranking->count; i++)
        if (sb_is_in_band(ranking->frequencies[i], ranking->step, band))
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

sb_status sb_put_frequencies(sb_device *device, const sb_frequency *frequencies, size_t scans, sb_samples *samples,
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

static sb_status open_cell_samples(const sb_sampling *s, const sb_cells *g, sb_scope *scope, sb_samples *samples,
                                   sb_error *err)
{
    const size_t stride = samples->stride = sb_round_up(g->planes.count, SB_SAMPLE_ALIGNMENT);
    float *offsets = NULL;
    SB_NEW_IN(offsets, scope, 2 * stride, "the binned detector", err);
    for (size_t n = 0; n < g->planes.count; n++) {
        offsets[n] = sb_cell_offset(g, n).row_px;
        offsets[stride + n] = sb_cell_offset(g, n).column_px;
    }
    return open_samples(s->bright->device, s->scans, offsets, g->planes.count, s->bright->radius_px / g->bin, samples,
                        err);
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
    SB_TRY(sb_put_frequencies(bright->device, frequencies, 1, samples, err));
    return sb_bright_field_pass(
        bright,
        (sb_pass){"spectra", gather, &(gathering){bright->device, samples}, .picks = {&samples->frequencies, count}},
        err);
}

sb_status sb_gather_cells(const sb_bright_field *bright, const sb_cells *cells, const sb_frequency *frequencies,
                          size_t count, sb_samples *samples, sb_error *err)
{
    sb_device *device = bright->device;
    double total = 0;
    *samples = (sb_samples){.count = count, .stride = sb_round_up(cells->planes.count, SB_SAMPLE_ALIGNMENT)};
    SB_TRY(buffer_of(device, frequencies, count * sizeof *frequencies, &samples->frequencies, err));
    SB_TRY(buffer_of(device, NULL, 2 * count * samples->stride * sizeof(float), &samples->values, err));
    const sb_pass pass = {"spectra", gather, &(gathering){device, samples}, .picks = {&samples->frequencies, count}};
    return sb_bright_field_pass_planes(bright, cells->planes, pass, &total, err);
}

static const float *likely_values(const sb_ranking *ranking, sb_frequency q)
{
    for (size_t i = 0; i < ranking->likely_count; i++)
        if (in_grid_order(&ranking->likely[i], &q) == 0)
            return ranking->likely_values + 2 * i * ranking->likely_stride;
    return NULL;
}

/* Fills all but the first few cells from the ranking, if it has every frequency. Then *left is those few. */
static sb_status copy_likely(sb_sampling *s, const sb_cells *g, sb_scope *scope, size_t *left, sb_error *err)
{
    const sb_samples *samples = &s->cells;
    float *values = NULL;
    *left = g->planes.count;
    SB_NEW_IN(values, scope, 2 * samples->count * samples->stride, "the binned detector", err);
    for (size_t i = 0; i < samples->count; i++) {
        const float *known = likely_values(s->ranking, s->frequencies[i]);
        if (!known)
            return SB_OK;
        for (size_t part = 0; part < 2; part++)
            memcpy(values + (2 * i + part) * samples->stride + g->first_few, known + part * s->ranking->likely_stride,
                   (g->planes.count - g->first_few) * sizeof *values);
    }
    *left = g->first_few;
    return s->bright->device->memory->upload(s->bright->device, &s->cells.values, 0, values, samples->values.bytes,
                                             err);
}

static sb_status gather_cells(sb_sampling *s, sb_scope *scope, sb_error *err)
{
    sb_device *device = s->bright->device;
    sb_samples *samples = &s->cells;
    samples->count = SB_MIN(s->samples.count, SB_COARSE_FREQUENCIES);
    sb_cells g;
    size_t left = 0;
    double total = 0;
    SB_TRY(sb_lay_cells(s->bright, s->ranking->bin, scope, &g, err));
    SB_TRY(open_cell_samples(s, &g, scope, samples, err));
    SB_TRY(sb_put_frequencies(device, s->frequencies, 1, samples, err));
    SB_TRY(copy_likely(s, &g, scope, &left, err));
    const sb_pass pass = {"spectra", gather, &(gathering){device, samples},
                          .picks = {&samples->frequencies, samples->count}};
    return sb_bright_field_pass_planes(s->bright, sb_some_cells(&g, 0, left), pass, &total, err);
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
    return sb_put_frequencies(bright->device, s->fine, s->scans, &s->samples, err);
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

static sb_status fill_cells(const sb_sampling *s, const sb_cells *g, sb_scope *scope, sb_binned *b, sb_error *err)
{
    const bool has_cells = s->cells.count > 0;
    const sb_samples *from = has_cells ? &s->cells : &s->samples;
    const size_t stride = from->stride, at_once = 32, row_bytes = 2 * stride * sizeof(float);
    const size_t count = b->samples.count, floats = 2 * (size_t)g->side * (size_t)g->side;
    const size_t planes = has_cells ? g->planes.count : s->bright->count;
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
    sb_cells g;
    SB_TRY(sb_lay_cells(s->bright, b->bin, scope, &g, err));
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
        for (size_t n = 0; n < g.planes.count; n++)
            values[i * stride + n] = b->cells[2 * (row * side * side + g.cells[n]) + i % 2];
    }
    SB_TRY(sb_put_frequencies(b->device, s->fine, s->scans, &b->samples, err));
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
