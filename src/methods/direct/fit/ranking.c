#include "methods/direct/fit/ranking.h"

#include <math.h>

#include "base/numbers.h"
#include "base/regression.h"
#include "methods/direct/fit/cells.h"
#include "methods/direct/image.h"

/* Noise has a longer tail than a normal distribution, the more so on a blurred detector. */
static const double STANDING_OUT_SIGMAS = 6;
/* In the usual band, and as many above it. Three times what is needed allows for the few cells' noise. */
enum { LIKELY_IN_BAND = 1024 };
static const char WHAT[] = "the fit's frequencies";

bool sb_is_in_band(sb_frequency q, const float frequency_step[2], const double band[2])
{
    const double down = q.row * (double)frequency_step[0], across = q.column * (double)frequency_step[1];
    const double q2 = down * down + across * across;
    return q2 > band[0] * band[0] && q2 < band[1] * band[1];
}

size_t sb_list_band(const int scan[2], const float frequency_step[2], const double band[2], sb_frequency *frequencies)
{
    size_t count = 0; /* Nyquist lines are left out: each is two frequencies at once */
    const int last_column = (scan[1] - 1) / 2;
    for (int row = 0; row <= (scan[0] - 1) / 2; row++)
        for (int column = row ? -last_column : 1; column <= last_column; column++) {
            if (!sb_is_in_band((sb_frequency){row, column}, frequency_step, band))
                continue;
            if (frequencies)
                frequencies[count] = (sb_frequency){row, column};
            count++;
        }
    return count;
}

/* The weakest quarter holds next to no signal, so its quantiles give the mean and spread of the noise. */
sb_status sb_ranking_find_floor(sb_host *host, sb_ranking *ranking, sb_error *err)
{
    double *powers = NULL;
    SB_NEW(powers, host, ranking->count, WHAT, err);
    for (size_t i = 0; i < ranking->count; i++)
        powers[i] = ranking->power[i];
    const double twentieth = sb_quantile(powers, ranking->count, 0.05),
                 quarter = sb_quantile(powers, ranking->count, 0.25);
    ranking->floor_sigma = (quarter - twentieth) / (1.645 - 0.674);
    ranking->floor_power = quarter + 0.674 * ranking->floor_sigma;
    sb_free(powers);
    return SB_OK;
}

sb_status sb_ranking_open(const sb_bright_field *bright, const float step[2], int bin, sb_ranking *ranking,
                          sb_error *err)
{
    sb_device *device = bright->device;
    const double everything[2] = {0, INFINITY};
    *ranking = (sb_ranking){
        .bin = bin, .step = {step[0], step[1]}, .count = sb_list_band(bright->region.size, step, everything, NULL)};
    SB_NEW(ranking->frequencies, device->host, ranking->count, WHAT, err);
    SB_NEW(ranking->power, device->host, ranking->count, WHAT, err);
    sb_list_band(bright->region.size, step, everything, ranking->frequencies);
    return SB_OK;
}

typedef struct {
    sb_device *device;
    sb_ranking *ranking;
    sb_buffer frequencies, power;
    sb_samples likely;
} pass;

static sb_status take(void *user, const sb_spectra *spectra, size_t first, sb_error *err)
{
    pass *p = user;
    SB_TRY(p->device->fit->power(p->device, spectra, &p->frequencies, p->ranking->count, &p->power, err));
    return p->likely.count ? p->device->fit->gather(p->device, spectra, &p->likely, first, err) : SB_OK;
}

static sb_status add_cells(const sb_bright_field *bright, sb_plane_list planes, pass *p, sb_error *err)
{
    sb_ranking *ranking = p->ranking;
    double total = 0;
    SB_TRY(sb_bright_field_pass_planes(bright, planes, (sb_pass){.stage = "frequencies", .take = take, .user = p},
                                       &total, err));
    ranking->total += total;
    SB_TRY(p->device->memory->download(p->device, &p->power, 0, ranking->power, ranking->count * sizeof(float), err));
    for (size_t i = 0; i < ranking->count; i++)
        if (!isfinite(ranking->power[i]))
            return sb_fail(err, SB_BAD_INPUT,
                           "the disk holds NaN or values too large to square; use --bad-pixels median");
    return SB_OK;
}

static void list_likely(const double band[2], double *powers, sb_ranking *ranking)
{
    size_t count = 0, left = LIKELY_IN_BAND;
    for (size_t i = 0; i < ranking->count; i++)
        if (sb_is_in_band(ranking->frequencies[i], ranking->step, band))
            powers[count++] = ranking->power[i];
    const double least = count > left ? sb_quantile(powers, count, 1 - (double)left / (double)count) : 0;
    for (size_t i = 0; i < ranking->count && left; i++)
        if (ranking->power[i] > least && sb_is_in_band(ranking->frequencies[i], ranking->step, band)) {
            ranking->likely[ranking->likely_count++] = ranking->frequencies[i];
            left--;
        }
}

static sb_status choose_likely(size_t planes, sb_scope *scope, pass *p, sb_error *err)
{
    sb_ranking *ranking = p->ranking;
    sb_samples *samples = &p->likely;
    double *powers = NULL;
    SB_NEW_IN(powers, scope, ranking->count, WHAT, err);
    SB_NEW(ranking->likely, scope->host, (size_t)2 * LIKELY_IN_BAND, WHAT, err);
    list_likely((double[]){SB_BAND_LOW, SB_BAND_HIGH}, powers, ranking);
    list_likely((double[]){SB_BAND_HIGH, 2}, powers, ranking);
    samples->count = ranking->likely_count;
    samples->stride = ranking->likely_stride = sb_round_up(planes, SB_SAMPLE_ALIGNMENT);
    SB_TRY(sb_buffer_of(p->device, ranking->likely, samples->count * sizeof(sb_frequency), WHAT, &samples->frequencies,
                        err));
    return sb_buffer_of(p->device, NULL, 2 * samples->count * samples->stride * sizeof(float), WHAT, &samples->values,
                        err);
}

static sb_status rank(const sb_bright_field *bright, bool keep_likely, sb_scope *scope, pass *p, sb_error *err)
{
    sb_ranking *ranking = p->ranking;
    sb_cells g;
    SB_TRY(sb_lay_cells(bright, ranking->bin, scope, &g, err));
    SB_TRY(sb_buffer_of(p->device, ranking->frequencies, ranking->count * sizeof(sb_frequency), WHAT, &p->frequencies,
                        err));
    SB_TRY(sb_buffer_of(p->device, NULL, ranking->count * sizeof(float), WHAT, &p->power, err));
    if (keep_likely) {
        SB_TRY(add_cells(bright, sb_some_cells(&g, 0, g.first_few), p, err));
        SB_TRY(choose_likely(g.planes.count - g.first_few, scope, p, err));
    }
    SB_TRY(add_cells(bright, sb_some_cells(&g, keep_likely ? g.first_few : 0, g.planes.count), p, err));
    if (keep_likely) {
        SB_NEW(ranking->likely_values, scope->host, p->likely.values.bytes / sizeof(float), WHAT, err);
        SB_TRY(p->device->memory->download(p->device, &p->likely.values, 0, ranking->likely_values,
                                           p->likely.values.bytes, err));
    }
    return sb_ranking_find_floor(scope->host, ranking, err);
}

sb_status sb_rank(const sb_bright_field *bright, const float step[2], int bin, bool keep_likely, sb_ranking *ranking,
                  sb_error *err)
{
    sb_device *device = bright->device;
    SB_TRY(sb_ranking_open(bright, step, bin, ranking, err));
    sb_scope scope = {.host = device->host};
    pass p = {.device = device, .ranking = ranking};
    const sb_status status = sb_scope_end(&scope, rank(bright, keep_likely, &scope, &p, err));
    sb_buffer *buffers[] = {&p.frequencies, &p.power, &p.likely.frequencies, &p.likely.values};
    for (size_t i = 0; i < SB_COUNT(buffers); i++)
        device->memory->release(device, buffers[i]);
    return status;
}

void sb_ranking_release(sb_ranking *ranking)
{
    sb_free(ranking->frequencies);
    sb_free(ranking->power);
    sb_free(ranking->likely);
    sb_free(ranking->likely_values);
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
        if (sb_stands_out(ranking, ranking->power[i]) && sb_is_in_band(ranking->frequencies[i], ranking->step, band))
            signal += ranking->power[i] - ranking->floor_power;
    return signal;
}
