/* Pictures as frames, with what a page needs to choose their contrast, and profiles along a line. */
#include <math.h>
#include <string.h>

#include "state.h"

enum { MOST_SAMPLES = 1 << 15, QUANTILES = 1001, BINS = 64, MOST_PROFILE = 2048 };

/* Flips a float's bits so that they sort as unsigned numbers. */
static uint32_t sort_key(float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits >> 31 ? ~bits : bits | 1U << 31;
}

/* By radix, since qsort would take longer than the detector sum that made the picture. */
static void sort(float *values, float *spare, size_t count)
{
    for (int shift = 0; shift < 32; shift += 8) {
        size_t starts[257] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(sort_key(values[i]) >> shift & 255) + 1]++;
        for (int digit = 0; digit < 256; digit++)
            starts[digit + 1] += starts[digit];
        for (size_t i = 0; i < count; i++)
            spare[starts[sort_key(values[i]) >> shift & 255]++] = values[i];
        memcpy(values, spare, count * sizeof *values);
    }
}

/* Sorts the finite values, or a sample of them whose golden-ratio spacing keeps step with no lattice. */
static size_t sorted_sample(const float *values, size_t pixels, float *sample)
{
    size_t count = 0;
    for (uint32_t i = 0; i < pixels && i < MOST_SAMPLES; i++) {
        const size_t at = pixels <= MOST_SAMPLES ? i : (size_t)((uint64_t)(i * 0x9E3779B9U) * pixels >> 32);
        if (isfinite(values[at]))
            sample[count++] = values[at];
    }
    if (count == 0)
        sample[count++] = 0;
    sort(sample, sample + MOST_SAMPLES, count);
    return count;
}

static size_t count_up_to(const float *sorted, size_t count, double limit)
{
    size_t low = 0;
    while (low < count) {
        const size_t middle = low + (count - low) / 2;
        if (sorted[middle] <= limit)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* Fills `levels` with the quantiles and the two histograms, and describes the axis that those share. The log scale is
 * log(1 + (value - base) / knee). The ends leave out a thousandth of the pixels, so a hot one squeezes nothing. */
static json_t *measure_levels(const float *sorted, size_t count, float *levels)
{
    for (size_t i = 0; i < QUANTILES; i++)
        levels[i] = sorted[(i * (count - 1) + QUANTILES / 2) / (QUANTILES - 1)];
    const double base = levels[1];
    const size_t at_base = count_up_to(sorted, count, base);
    const double knee = at_base < count ? sorted[at_base + (count - at_base) / 10] - base : 1;
    const double top = fmax(levels[QUANTILES - 2], base + knee);
    for (int log_scale = 0; log_scale < 2; log_scale++) {
        size_t before = 0;
        for (int bin = 0; bin < BINS; bin++) {
            const double share = (bin + 1.0) / BINS;
            const double rise = log_scale ? knee * expm1(share * log1p((top - base) / knee)) : share * (top - base);
            const size_t up_to = bin == BINS - 1 ? count : count_up_to(sorted, count, base + rise);
            levels[QUANTILES + log_scale * BINS + bin] = (float)(up_to - before);
            before = up_to;
        }
    }
    return json_pack("{s:f,s:f,s:f}", "base", base, "knee", knee, "top", top);
}

void viewer_publish_picture(sb_viewer *viewer, viewer_channel channel, const sb_image *image, bool preview,
                            json_t *header)
{
    const size_t pixels = (size_t)image->size[0] * (size_t)image->size[1];
    const size_t values = pixels * (size_t)(image->slices ? image->slices : 1), floats = QUANTILES + 2 * BINS + values;
    float *payload = malloc((floats + (size_t)2 * MOST_SAMPLES) * sizeof *payload);
    if (!payload) {
        json_decref(header);
        return;
    }
    float *sample = payload + floats;
    json_object_set_new(header, "axis", measure_levels(sample, sorted_sample(image->values, pixels, sample), payload));
    json_object_set_new(header, "preview", json_boolean(preview));
    json_object_set_new(header, "size", json_pack("[ii]", image->size[0], image->size[1]));
    memcpy(payload + floats - values, image->values, values * sizeof *payload);
    viewer_frame frame = viewer_pack(viewer_channel_names[channel], header, payload, floats * sizeof *payload);
    free(payload);
    if (!frame.bytes)
        return;
    frame.preview = preview;
    frame.picture = *image;
    frame.picture.name = viewer_channel_names[channel];
    frame.picture.values = (const float *)(const void *)(frame.bytes + frame.size) - values;
    pthread_mutex_lock(&viewer->lock);
    viewer_put(viewer, channel, frame);
    if (viewer->inputs.line_on == channel)
        viewer_put_profile(viewer);
    pthread_mutex_unlock(&viewer->lock);
}

sb_status viewer_publish_fft(sb_viewer *viewer, viewer_channel channel, const sb_image *image, int most_side,
                             bool preview, json_t *header, sb_error *err)
{
    sb_image fft;
    const sb_status status = sb_figure_spectrum_in(viewer->context, image, most_side, &fft, err);
    if (status != SB_OK) {
        json_decref(header);
        return status;
    }
    float *values = (float *)fft.values;
    for (int i = 0; i < fft.size[0] * fft.size[1]; i++)
        values[i] = expf(values[i] / 2);
    json_object_set_new(
        header, "step",
        json_pack("[ff]", 1 / (fft.size[0] * image->pixel_A[0]), 1 / (fft.size[1] * image->pixel_A[1])));
    viewer_publish_picture(viewer, channel, &fft, preview, header);
    sb_figure_free(&fft);
    return SB_OK;
}

static float interpolate(const sb_image *image, const double at[2])
{
    size_t low[2], high[2];
    double share[2];
    for (int axis = 0; axis < 2; axis++) {
        const double inside = fmin(fmax(at[axis], 0), image->size[axis] - 1);
        low[axis] = (size_t)floor(inside);
        high[axis] = (size_t)ceil(inside);
        share[axis] = inside - floor(inside);
    }
    const float *upper = image->values + low[0] * (size_t)image->size[1];
    const float *lower = image->values + high[0] * (size_t)image->size[1];
    return (float)((1 - share[0]) * ((1 - share[1]) * upper[low[1]] + share[1] * upper[high[1]]) +
                   share[0] * ((1 - share[1]) * lower[low[1]] + share[1] * lower[high[1]]));
}

/* The line's ends are shares of the picture's sides, so it stays in place when a preview changes the pixel size. */
void viewer_put_profile(sb_viewer *viewer)
{
    const viewer_inputs *inputs = &viewer->inputs;
    if (inputs->line_on == CHANNELS || !viewer->frames[inputs->line_on].size)
        return;
    const sb_image *image = &viewer->frames[inputs->line_on].picture;
    double from[2], span[2];
    for (int axis = 0; axis < 2; axis++) {
        from[axis] = inputs->line[0][axis] * image->size[axis] - 0.5;
        span[axis] = (inputs->line[1][axis] - inputs->line[0][axis]) * image->size[axis];
    }
    const int count = (int)fmin(fmax(round(hypot(span[0], span[1])) + 1, 2), MOST_PROFILE);
    float values[MOST_PROFILE];
    for (int i = 0; i < count; i++) {
        const double along = (double)i / (count - 1), at[2] = {from[0] + along * span[0], from[1] + along * span[1]};
        values[i] = interpolate(image, at);
    }
    viewer_put(viewer, CHANNEL_PROFILE,
               viewer_pack("profile", json_pack("{s:s}", "on", image->name), values, (size_t)count * sizeof *values));
}
