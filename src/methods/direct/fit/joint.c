#include "methods/direct/fit/joint.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "optics/optics.h"

void sb_turn_vector(int quarter_turns, double vector[2])
{
    for (int turn = 0; turn < (quarter_turns & 3); turn++) {
        const double row = vector[0];
        vector[0] = -vector[1];
        vector[1] = row;
    }
}

sb_optics sb_changed_optics(const sb_optics *shared, sb_scan_change change)
{
    sb_optics optics = *shared;
    const double turn_deg = 90.0 * (change.quarter_turns & 3);
    optics.lens_nm[0] += change.focus_nm;
    optics.rotation_deg = sb_wrap_deg(optics.rotation_deg + turn_deg);
    for (int term = 0; term < SB_LENS_TERMS && turn_deg != 0; term++)
        if (sb_lens_terms[term].m && optics.lens_nm[term] != 0)
            optics.lens_deg[term] = remainder(optics.lens_deg[term] + turn_deg, 360.0 / sb_lens_terms[term].m);
    sb_turn_vector(change.quarter_turns, optics.tilt_mrad);
    return optics;
}

/* A shared frequency in a scan's own axes. With *sign -1, it is the mirror image that lies in the stored half plane. */
static sb_frequency own_frequency(sb_frequency q, int quarter_turns, int *sign)
{
    double own[2] = {q.row, q.column};
    sb_turn_vector(quarter_turns, own);
    *sign = own[0] > 0 || (own[0] == 0 && own[1] > 0) ? 1 : -1;
    return (sb_frequency){*sign * (int)own[0], *sign * (int)own[1]};
}

/* What a scan's powers are multiplied by, so that its noise is that of the first. */
static double noise_weight(const sb_bright_field *first, const sb_bright_field *own)
{
    return first->noise.variance > 0 && own->noise.variance > 0 ? first->noise.variance / own->noise.variance : 1;
}

static sb_status add_ranking(const sb_bright_field *first, const sb_scan_set *set, size_t index, sb_ranking *mean,
                             sb_error *err)
{
    sb_bright_field *bright = NULL;
    sb_ranking own;
    SB_TRY(set->open(set->user, index, &bright, err));
    const sb_status status = sb_rank(bright, mean->step, mean->bin, false, &own, err);
    const double weight = noise_weight(first, bright);
    const int row_length = (first->region.size[1] - 1) / 2 * 2 + 1;
    for (size_t i = 0; i < mean->count && status == SB_OK; i++) {
        int sign = 1;
        const sb_frequency q = own_frequency(mean->frequencies[i], set->changes[index].quarter_turns, &sign);
        mean->power[i] += (float)(weight / (double)set->count) * own.power[(long)q.row * row_length + q.column - 1];
    }
    mean->total += own.total * sqrt(weight) / (double)set->count;
    sb_ranking_release(&own);
    return status;
}

sb_status sb_rank_set(const sb_bright_field *first, const sb_scan_set *set, const float step[2], int bin,
                      sb_ranking *ranking, sb_error *err)
{
    SB_TRY(sb_ranking_open(first, step, bin, ranking, err));
    for (size_t index = 0; index < set->count; index++)
        SB_TRY(add_ranking(first, set, index, ranking, err));
    return sb_ranking_find_floor(first->device->host, ranking, err);
}

/* For each pixel of `own`, the pixel of `first` that lies nearest in the disk, or -1. The half pixel that may be left
 * between them only moves the image. */
static sb_status match_pixels(const sb_bright_field *first, const sb_bright_field *own, sb_scope *scope, int **matches,
                              sb_error *err)
{
    const long reach = lround(3 * first->radius_px) + 4, side = 2 * reach + 1;
    const sb_offset origin = first->offsets[0];
    int *numbers = NULL; /* from 1 */
    SB_NEW_IN(numbers, scope, (size_t)(side * side), "the list of pixels", err);
    SB_NEW_IN(*matches, scope, own->count, "the list of pixels", err);
    for (size_t i = 0; i < first->count + own->count; i++) {
        const sb_offset at = i < first->count ? first->offsets[i] : own->offsets[i - first->count];
        const long row = lroundf(at.row_px - origin.row_px), column = lroundf(at.column_px - origin.column_px);
        int *number =
            labs(row) <= reach && labs(column) <= reach ? &numbers[(row + reach) * side + column + reach] : NULL;
        if (i >= first->count)
            (*matches)[i - first->count] = number ? *number - 1 : -1;
        else if (number)
            *number = (int)i + 1;
    }
    return SB_OK;
}

static sb_status gather_scan(sb_sampling *s, size_t index, sb_scope *scope, sb_samples *own, sb_error *err)
{
    const sb_bright_field *first = s->bright;
    sb_device *device = first->device;
    const size_t count = s->samples.count, stride = s->samples.stride;
    const int turns = s->set->changes[index].quarter_turns, side = first->region.size[0];
    sb_bright_field *bright = NULL;
    sb_frequency *frequencies = NULL;
    int *signs = NULL, *matches = NULL;
    float *from = NULL, *to = NULL;
    SB_TRY(s->set->open(s->set->user, index, &bright, err));
    SB_NEW_IN(frequencies, scope, count, "the fit's frequencies", err);
    SB_NEW_IN(signs, scope, count, "the fit's frequencies", err);
    for (size_t f = 0; f < count; f++)
        frequencies[f] = own_frequency(s->frequencies[f], turns, &signs[f]);
    SB_TRY(sb_gather(bright, frequencies, count, own, err));
    SB_TRY(match_pixels(first, bright, scope, &matches, err));
    SB_NEW_IN(from, scope, 2 * count * own->stride, "the fit's frequencies", err);
    SB_NEW_IN(to, scope, 2 * count * stride, "the fit's frequencies", err);
    SB_TRY(device->memory->download(device, &own->values, 0, from, 2 * count * own->stride * sizeof *from, err));
    for (size_t f = 0; f < count; f++) {
        /* A scan turns about its middle, and a DFT's phases count from its corner. */
        const int steps =
            s->frequencies[f].row + s->frequencies[f].column - signs[f] * (frequencies[f].row + frequencies[f].column);
        const double complex factor = sqrt(noise_weight(first, bright)) * cexp(-I * SB_PI * steps * (side - 1) / side);
        const float *re = from + 2 * f * own->stride, *im = re + own->stride;
        for (size_t pixel = 0; pixel < bright->count; pixel++) {
            if (matches[pixel] < 0)
                continue;
            const double complex value = factor * (re[pixel] + I * (double)signs[f] * im[pixel]);
            to[2 * f * stride + (size_t)matches[pixel]] = (float)creal(value);
            to[(2 * f + 1) * stride + (size_t)matches[pixel]] = (float)cimag(value);
        }
    }
    const size_t bytes = 2 * count * stride * sizeof *to;
    return device->memory->upload(device, &s->samples.values, index * bytes, to, bytes, err);
}

sb_status sb_gather_set(sb_sampling *sampling, sb_error *err)
{
    sb_device *device = sampling->bright->device;
    for (size_t index = 0; index < sampling->scans; index++) {
        sb_scope scope = {.host = device->host};
        sb_samples own = {0};
        const sb_status status = gather_scan(sampling, index, &scope, &own, err);
        sb_samples_release(device, &own);
        SB_TRY(sb_scope_end(&scope, status));
    }
    return SB_OK;
}
