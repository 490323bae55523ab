#include "device/fit_steps.h"

#include <math.h>

#include "base/memory.h"
#include "device/gpu/spectra.h"

#include "math/scalar.h"
#include "math/transfer.h"

#include "math/search.h"

_Static_assert(sizeof(sb_trial) == sizeof(sb_search_trial), "kernels read trials as they are");
_Static_assert(sizeof(sb_score) == (2 + SB_MONOMIALS + 5) * sizeof(float), "kernels write scores as rows of floats");

static sb_status power(sb_device *device, const sb_spectra *spectra, const sb_buffer *frequencies, size_t count,
                       sb_buffer *sums, sb_error *err)
{
    const sb_plane_shape shape = sb_gpu_plane_shape(spectra->scan, 1);
    return SB_LAUNCH(device, "samples.add_power", ((sb_grid){sb_div_up(count, SB_SQUARE), SB_GPU_THREADS}), err,
                     SB_ARG_STRUCT(&shape), SB_ARG_BUFFER(&spectra->planes), SB_ARG_INT(spectra->count),
                     SB_ARG_BUFFER(frequencies), SB_ARG_INT(count), SB_ARG_BUFFER(sums));
}

static sb_status gather(sb_device *device, const sb_spectra *spectra, sb_samples *samples, size_t first_pixel,
                        sb_error *err)
{
    const sb_plane_shape shape = sb_gpu_plane_shape(spectra->scan, 1);
    const sb_grid grid = {sb_div_up(samples->count, SB_SQUARE) * sb_div_up(spectra->count, SB_SQUARE), SB_GPU_THREADS};
    return SB_LAUNCH(device, "samples.gather", grid, err, SB_ARG_STRUCT(&shape), SB_ARG_BUFFER(&spectra->planes),
                     SB_ARG_INT(spectra->count), SB_ARG_BUFFER(&samples->frequencies), SB_ARG_INT(samples->count),
                     SB_ARG_INT(first_pixel), SB_ARG_LONG(samples->stride), SB_ARG_BUFFER(&samples->values));
}

/* Sends each frequency as its two components, its direction in turns, and its length. */
static sb_status send_frequencies(sb_device *device, const sb_search *search, sb_buffer *listed, sb_error *err)
{
    float(*rows)[4] = NULL;
    SB_NEW(rows, device->host, search->frequency_count, "the search's frequencies", err);
    for (size_t i = 0; i < search->frequency_count; i++) {
        rows[i][0] = search->q[i][0];
        rows[i][1] = search->q[i][1];
        rows[i][2] = atan2f(search->q[i][1], search->q[i][0]) / SB_TAU;
        rows[i][3] = hypotf(search->q[i][0], search->q[i][1]);
    }
    const sb_status status =
        sb_gpu_scratch_from(device, SB_LIST_SLOT, rows, search->frequency_count * sizeof *rows, listed, err);
    sb_free(rows);
    return status;
}

static sb_status search_shifts(sb_device *device, const sb_search *search, float *scores, sb_error *err)
{
    const sb_search_shape shape = {
        search->side, search->map_side, {search->center_px[0], search->center_px[1]}, search->radius_px};
    const int size[2] = {search->map_side, search->map_side};
    const size_t area = sb_area(size), score_count = search->trial_count * search->astigmatism_count;
    const size_t batch = sb_gpu_batch(device, area * 2 * SB_SEARCH_DIRECTIONS, search->frequency_count);
    const size_t batch_maps = batch * SB_SEARCH_DIRECTIONS, cell_count = (size_t)search->side * (size_t)search->side;
    sb_buffer q, cells, trials, astigmatisms, sums, norms, bands, maps;
    SB_TRY(send_frequencies(device, search, &q, err));
    SB_TRY(sb_gpu_scratch_from(device, SB_LIST_SLOT + 1, search->cells,
                               search->frequency_count * cell_count * SB_COMPLEX_BYTES, &cells, err));
    SB_TRY(sb_gpu_scratch_from(device, SB_LIST_SLOT + 2, search->trials, search->trial_count * sizeof(sb_trial),
                               &trials, err));
    SB_TRY(sb_gpu_scratch_from(device, SB_LIST_SLOT + 3, search->astigmatisms,
                               search->astigmatism_count * SB_COMPLEX_BYTES, &astigmatisms, err));
    SB_TRY(sb_gpu_scratch(device, SB_LIST_SLOT + 4, score_count * sizeof *scores, &sums, err));
    SB_TRY(sb_gpu_scratch(device, SB_LIST_SLOT + 5, batch_maps * SB_COMPLEX_BYTES, &norms, err));
    SB_TRY(sb_gpu_scratch(device, SB_PIECE_SLOT, 2 * batch_maps * area * SB_COMPLEX_BYTES, &bands, err));
    SB_TRY(sb_gpu_scratch(device, SB_PIECE_SLOT + 1, batch_maps * area * sizeof(float), &maps, err));
    SB_TRY(device->memory->clear(device, &sums, err));
    for (size_t first = 0; first < search->frequency_count; first += batch) {
        const size_t count = SB_MIN(batch, search->frequency_count - first), map_count = count * SB_SEARCH_DIRECTIONS;
        SB_TRY(sb_gpu_pace(device, map_count * area * SB_FFT_TERMS + count * score_count, err));
        SB_TRY(SB_LAUNCH(device, "search.weigh", ((sb_grid){map_count, SB_GPU_THREADS}), err, SB_ARG_STRUCT(&shape),
                         SB_ARG_BUFFER(&cells), SB_ARG_BUFFER(&q), SB_ARG_INT(first), SB_ARG_BUFFER(&bands),
                         SB_ARG_BUFFER(&norms)));
        SB_TRY(sb_gpu_fft2(device, &bands, size, 2 * batch_maps, err));
        SB_TRY(SB_LAUNCH(device, "search.make_maps", sb_grid_of_each(map_count, area), err, SB_ARG_STRUCT(&shape),
                         SB_ARG_BUFFER(&bands), SB_ARG_BUFFER(&norms), SB_ARG_BUFFER(&q), SB_ARG_INT(first),
                         SB_ARG_BUFFER(&maps)));
        SB_TRY(SB_LAUNCH(device, "search.look_up", sb_grid_of(score_count), err, SB_ARG_INT(search->map_side),
                         SB_ARG_BUFFER(&maps), SB_ARG_BUFFER(&q), SB_ARG_INT(first), SB_ARG_INT(count),
                         SB_ARG_BUFFER(&trials), SB_ARG_BUFFER(&astigmatisms), SB_ARG_INT(search->astigmatism_count),
                         SB_ARG_LONG(score_count), SB_ARG_BUFFER(&sums)));
    }
    return device->memory->download(device, &sums, 0, scores, sums.bytes, err);
}

static sb_status score(sb_device *device, const sb_samples *samples, size_t first, size_t count, const sb_probe *probes,
                       size_t probe_count, bool slopes, sb_score *scores, sb_error *err)
{
    static const char *const KERNELS[2][2] = {{"samples.score_low", "samples.score_full"},
                                              {"samples.slopes_low", "samples.slopes_full"}};
    bool full = false;
    for (size_t i = 0; i < probe_count; i++)
        full |= probes[i].degree > 2;
    const size_t all = probe_count * count, terms = samples->stride * (slopes ? 8 : 2);
    const size_t piece = sb_gpu_piece_items(device, sizeof *scores, SB_MIN(all, sb_gpu_launch_terms(device) / terms));
    sb_buffer listed, results;
    SB_TRY(sb_gpu_scratch_from(device, SB_LIST_SLOT, probes, probe_count * sizeof *probes, &listed, err));
    SB_TRY(sb_gpu_scratch(device, SB_PIECE_SLOT, piece * sizeof *scores, &results, err));
    for (size_t done = 0; done < all; done += piece) {
        const size_t groups = SB_MIN(piece, all - done);
        SB_TRY(sb_poll(device->host, err));
        SB_TRY(SB_LAUNCH(device, KERNELS[slopes][full], ((sb_grid){groups, SB_FEW_THREADS}), err,
                         SB_ARG_BUFFER(&listed), SB_ARG_BUFFER(&samples->frequencies), SB_ARG_BUFFER(&samples->offsets),
                         SB_ARG_BUFFER(&samples->values), SB_ARG_INT(samples->stride), SB_ARG_INT(first),
                         SB_ARG_INT(count), SB_ARG_LONG(done), SB_ARG_BUFFER(&results)));
        SB_TRY(device->memory->download(device, &results, 0, scores + done, groups * sizeof *scores, err));
    }
    return SB_OK;
}

const sb_fit_steps sb_gpu_fit_steps = {.power = power, .gather = gather, .search = search_shifts, .score = score};
