#include "methods/direct/bright_field.h"

#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/preview_steps.h"

/* Wide squares keep the detector's blur from tying the two halves together, but each half must cover the disk. */
static int square_px(double radius_px, const sb_noise *noise)
{
    const double most_correlation = 0.15;
    int square = (int)fmin(4, ceil(radius_px / 8));
    while (square < radius_px / 2 && sb_noise_between_squares(noise, square) > most_correlation)
        square++;
    return square;
}

static double aperture_at(const sb_bright_field *bright, double down_px, double across_px)
{
    double at_px[2] = {down_px, across_px};
    sb_transform(&bright->rounding, at_px);
    return fmin(1, bright->radius_px + 0.5 - sqrt(at_px[0] * at_px[0] + at_px[1] * at_px[1]));
}

static sb_status allocate_lists(sb_bright_field *bright, sb_error *err)
{
    SB_NEW(bright->pixels, bright->device->host, bright->count, "the list of pixels", err);
    SB_NEW(bright->offsets, bright->device->host, bright->count, "the list of pixels", err);
    SB_NEW(bright->totals, bright->device->host, bright->count, "the list of pixels", err);
    bright->count = 0;
    return SB_OK;
}

/* Appends the bright-field pixels of one colour, or only counts them while the bright field has no arrays. */
static void list_pixels(sb_bright_field *bright, const sb_optics *optics, const uint8_t *holes, int colour)
{
    const int *detector = sb_counts_totals(bright->counts)->detector, square = bright->square_px;
    for (int row = 0; row < detector[0]; row++)
        for (int column = 0; column < detector[1]; column++) {
            if ((row / square + column / square) % 2 != colour || (holes && holes[(size_t)row * detector[1] + column]))
                continue;
            double offset_px[2];
            sb_pixel_offset(optics, row, column, offset_px);
            const double aperture = aperture_at(bright, offset_px[0], offset_px[1]);
            if (aperture <= 0)
                continue;
            if (bright->pixels) {
                bright->pixels[bright->count] = (uint32_t)row * (uint32_t)detector[1] + (uint32_t)column;
                bright->offsets[bright->count] = (sb_offset){(float)offset_px[0], (float)offset_px[1]};
                bright->area_px += aperture * aperture;
            }
            bright->count++;
        }
}

sb_status sb_bright_field_of(const sb_detector *measured, sb_region region, const sb_optics *optics,
                             sb_bright_field *bright, sb_error *err)
{
    *bright = (sb_bright_field){.counts = measured->counts,
                                .device = sb_counts_device(measured->counts),
                                .region = region,
                                .rounding = sb_stretch_matrix(sb_stretch_of(optics), -1),
                                .hole_share = measured->hole_share,
                                .noise = measured->noise};
    bright->radius_px = optics->semiangle_mrad / optics->detector_step_mrad;
    bright->square_px = square_px(bright->radius_px, &bright->noise);
    for (int colour = 0; colour < 2; colour++)
        list_pixels(bright, optics, measured->holes, colour);
    if (bright->count == 0)
        return sb_fail(
            err, SB_BAD_OPTION,
            "a disk at (%.1f, %.1f), %.1f pixels in radius, misses the detector's working pixels; check center_px and "
            "detector_step_mrad in the --calibration",
            optics->center_px[0], optics->center_px[1], bright->radius_px);
    SB_TRY(allocate_lists(bright, err));
    list_pixels(bright, optics, measured->holes, 0);
    bright->half = bright->count;
    list_pixels(bright, optics, measured->holes, 1);
    return SB_OK;
}

sb_status sb_bright_field_open(sb_counts *counts, sb_region region, const sb_optics *optics, const sb_noise *noise,
                               sb_bright_field *bright, sb_error *err)
{
    return sb_bright_field_of(&(sb_detector){.counts = counts, .noise = *noise}, region, optics, bright, err);
}

/* Steps of the plastic number's inverse powers spread any share evenly, without a grid that would alias. The pixel in
 * the middle of the first half is always taken. */
static bool is_in_share(const sb_bright_field *bright, size_t index, int share)
{
    const sb_offset at = bright->offsets[index], middle = bright->offsets[bright->half / 2];
    const double level =
        0.75487766625 * (at.row_px - middle.row_px) + 0.56984029100 * (at.column_px - middle.column_px);
    return (level - floor(level)) * share < 1;
}

sb_status sb_bright_field_subset(const sb_bright_field *bright, int share, sb_bright_field *thin, sb_error *err)
{
    *thin = *bright;
    thin->pixels = NULL;
    thin->offsets = NULL;
    thin->totals = NULL;
    thin->borrows_kept = true;
    thin->area_px = 0;
    SB_TRY(allocate_lists(thin, err));
    for (size_t i = 0; i < bright->count; i++) {
        const bool taken = is_in_share(bright, i, share);
        if (!taken && !bright->kept) /* kept spectra stay in their places */
            continue;
        thin->pixels[thin->count] = bright->pixels[i];
        thin->offsets[thin->count] = taken ? bright->offsets[i] : sb_offset_left_out(bright->radius_px);
        thin->totals[thin->count++] = taken ? bright->totals[i] : 0;
        thin->area_px +=
            taken ? pow(aperture_at(bright, bright->offsets[i].row_px, bright->offsets[i].column_px), 2) : 0;
    }
    thin->half = 0;
    return SB_OK;
}

double sb_bright_field_total(const sb_bright_field *bright)
{
    const double pedestal = bright->noise.pedestal * (double)sb_area(bright->region.size);
    double total = 0;
    for (size_t i = 0; i < bright->count; i++)
        total += bright->totals[i] != 0 ? bright->totals[i] - pedestal : 0; /* pixels that are left out have none */
    return total;
}

void sb_bright_field_drop_spectra(sb_bright_field *bright)
{
    for (size_t i = 0; i < bright->kept_count; i++)
        bright->device->memory->release(bright->device, &bright->kept[i].planes);
    sb_free(bright->kept);
    bright->kept = NULL;
    bright->kept_count = 0;
}

void sb_bright_field_release(sb_bright_field *bright)
{
    if (!bright->borrows_kept)
        sb_bright_field_drop_spectra(bright);
    sb_free(bright->pixels);
    sb_free(bright->offsets);
    sb_free(bright->totals);
    *bright = (sb_bright_field){0};
}

/* Hands out spectra of consecutive planes, and asks for more of the counts when those in hand run out. */
typedef struct {
    const sb_bright_field *bright;
    sb_plane_list planes;
    const sb_store *store;
    size_t staged; /* planes */
} source;

static size_t start_of(sb_plane_list planes, size_t plane)
{
    return planes.starts ? planes.starts[plane] : plane;
}

static sb_status fill(source *s, size_t first, sb_spectra *spectra, double *totals, sb_error *err)
{
    const sb_plane_list all = s->planes;
    sb_device *device = s->bright->device;
    for (size_t at = first, end = first + spectra->count; at < end;) {
        if (at >= s->staged) {
            const size_t from = start_of(all, at);
            size_t ready = 0;
            SB_TRY(sb_counts_hold(s->bright->counts, all.pixels + from, start_of(all, all.count) - from,
                                  start_of(all, at + 1) - from, &s->store, &ready, err));
            for (s->staged = at; s->staged < all.count && start_of(all, s->staged + 1) <= from + ready;)
                s->staged++;
        }
        const size_t count = SB_MIN(end, s->staged) - at;
        const sb_plane_list part = {all.starts ? all.pixels : all.pixels + at, all.starts ? all.starts + at : NULL,
                                    count};
        SB_TRY(
            device->image->spectra(device, s->store, s->bright->region, part, spectra, at - first, totals + at, err));
        at += count;
    }
    return SB_OK;
}

static size_t batch_at(size_t first, size_t most, size_t half, size_t count)
{
    return SB_MIN(most, (first < half ? half : count) - first);
}

static sb_status run_batches(source *s, sb_spectra *batch, size_t half, double *totals, sb_pass pass, sb_error *err)
{
    const size_t most = batch->count, count = s->planes.count;
    for (size_t first = 0; first < count; first += batch->count) {
        sb_host *host = s->bright->device->host;
        SB_TRY(pass.stage ? sb_report(host, pass.stage, (double)first / (double)count, err)
                          : sb_poll_in_task(host, err));
        batch->count = batch_at(first, most, half, count);
        SB_TRY(fill(s, first, batch, totals, err));
        SB_TRY(pass.take(pass.user, batch, first, err));
    }
    return SB_OK;
}

static sb_status allocate_batch(const sb_bright_field *bright, size_t planes, sb_picks picks, sb_spectra *batch,
                                sb_error *err)
{
    sb_device *device = bright->device;
    const int *size = bright->region.size;
    const size_t whole_bytes = device->image->plane_bytes(device, size), picked_bytes = picks.count * 2 * sizeof(float);
    const bool picked = device->image->can_pick && picks.count && picked_bytes < whole_bytes;
    const size_t plane_bytes = picked ? picked_bytes : whole_bytes;
    const size_t room = SB_MIN(device->memory->room_bytes(device) / 3, device->memory->largest_bytes(device));
    const size_t wanted =
        SB_MIN(device->image->batch_planes(device, size) * SB_MIN(whole_bytes / plane_bytes, 8), planes);
    *batch = (sb_spectra){.scan = {size[0], size[1]}, .count = SB_MAX(1, SB_MIN(wanted, room / plane_bytes))};
    batch->picks = picked ? picks : (sb_picks){0};
    return device->memory->allocate(device, batch->count * plane_bytes, "a batch of spectra", &batch->planes, err);
}

static sb_status stream(const sb_bright_field *bright, sb_plane_list planes, size_t half, double *totals, sb_pass pass,
                        sb_error *err)
{
    sb_device *device = bright->device;
    sb_spectra own = {0}, *kept = pass.kept_batch ? pass.kept_batch : &own;
    if (!kept->planes.bytes)
        SB_TRY(allocate_batch(bright, planes.count, pass.picks, kept, err));
    sb_spectra batch = *kept;
    const sb_status status = run_batches(&(source){bright, planes, NULL, 0}, &batch, half, totals, pass, err);
    device->memory->release(device, &own.planes);
    return status;
}

sb_status sb_bright_field_pass_planes(const sb_bright_field *bright, sb_plane_list planes, sb_pass pass, double *total,
                                      sb_error *err)
{
    double *totals = NULL;
    SB_NEW(totals, bright->device->host, planes.count, "the list of pixels", err);
    const sb_status status = stream(bright, planes, 0, totals, pass, err);
    *total = -bright->noise.pedestal *
             (double)(sb_area(bright->region.size) * (start_of(planes, planes.count) - start_of(planes, 0)));
    for (size_t i = 0; i < planes.count; i++)
        *total += totals[i];
    sb_free(totals);
    return status;
}

sb_status sb_bright_field_pass(sb_bright_field *bright, sb_pass pass, sb_error *err)
{
    if (!bright->kept)
        SB_TRY(stream(bright, (sb_plane_list){bright->pixels, NULL, bright->count}, bright->half, bright->totals, pass,
                      err));
    for (size_t slab = 0, first = 0; bright->kept && slab < bright->kept_count; first += bright->kept[slab++].count) {
        SB_TRY(sb_report(bright->device->host, pass.stage, (double)first / (double)bright->count, err));
        SB_TRY(pass.take(pass.user, &bright->kept[slab], first, err));
    }
    bright->has_totals = true;
    return SB_OK;
}

static size_t plane_bytes_in(const sb_bright_field *bright, int format)
{
    sb_device *device = bright->device;
    return format ? device->preview->plane_bytes(device, bright->region.size, format)
                  : device->image->plane_bytes(device, bright->region.size);
}

size_t sb_bright_field_spectra_bytes(const sb_bright_field *bright, int format)
{
    return bright->count * plane_bytes_in(bright, format);
}

/* Narrow spectra are made as float32 in `batch`, a few at a time. */
static sb_status fill_narrow(source *s, size_t first, sb_spectra *slab, sb_spectra batch, double *totals, sb_error *err)
{
    sb_device *device = s->bright->device;
    for (size_t done = 0; done < slab->count; done += batch.count) {
        batch.count = SB_MIN(batch.count, slab->count - done);
        SB_TRY(fill(s, first + done, &batch, totals, err));
        SB_TRY(device->preview->pack(device, &batch, slab, done, err));
    }
    return SB_OK;
}

static sb_status make_slabs(sb_bright_field *bright, int format, const sb_spectra *batch, sb_error *err)
{
    sb_device *device = bright->device;
    const int *size = bright->region.size;
    const size_t plane_bytes = plane_bytes_in(bright, format);
    /* A task on the CPU runs through a slab, and must stay quick to cancel. */
    const size_t slab_planes =
        device->kind == SB_DEVICE_CPU ? SB_MIN(1024, ((size_t)256 << 20) / plane_bytes) : SIZE_MAX;
    const size_t most = SB_MAX(1, SB_MIN(slab_planes, device->memory->largest_bytes(device) / plane_bytes));
    SB_NEW(bright->kept, device->host, bright->count / most + 2, "the list of spectra", err);
    source s = {bright, {bright->pixels, NULL, bright->count}, NULL, 0};
    for (size_t first = 0; first < bright->count;) {
        SB_TRY(sb_report(device->host, "spectra", (double)first / (double)bright->count, err));
        sb_spectra *slab = &bright->kept[bright->kept_count++];
        *slab =
            (sb_spectra){{0}, {size[0], size[1]}, batch_at(first, most, bright->half, bright->count), .format = format};
        SB_TRY(device->memory->allocate(device, slab->count * plane_bytes, "the spectra", &slab->planes, err));
        SB_TRY(format ? fill_narrow(&s, first, slab, *batch, bright->totals, err)
                      : fill(&s, first, slab, bright->totals, err));
        first += slab->count;
    }
    bright->has_totals = true;
    return SB_OK;
}

sb_status sb_bright_field_keep_spectra(sb_bright_field *bright, int format, sb_error *err)
{
    if (bright->kept)
        return SB_OK;
    sb_spectra batch = {0};
    if (format)
        SB_TRY(allocate_batch(bright, bright->count, (sb_picks){0}, &batch, err));
    const sb_status status = make_slabs(bright, format, &batch, err);
    bright->device->memory->release(bright->device, &batch.planes);
    if (status != SB_OK)
        sb_bright_field_drop_spectra(bright);
    return status;
}
