#include "live/series.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The room for a series of unknown length and shape. It is a prime, so that no shape is guessed from it. */
enum { UNSTATED_FRAMES = (1 << 19) - 1 };

void sb_series_start(sb_series *series, uint64_t id)
{
    free(series->flagged);
    *series = (sb_series){.id = id};
}

static void take_mask(sb_series *series, const sb_pixels *mask)
{
    const size_t pixels = sb_area(mask->size), value_bytes = sb_type_bytes(mask->type);
    uint8_t *values = malloc(sb_pixels_bytes(mask));
    if (!values || !sb_pixels_decode(mask, values)) {
        free(values);
        return;
    }
    for (size_t pixel = 0; pixel < pixels; pixel++)
        values[pixel] = sb_load_le(values + pixel * value_bytes, value_bytes) != 0;
    free(series->flagged);
    series->flagged = values;
    memcpy(series->mask_size, mask->size, sizeof mask->size);
}

void sb_series_learn(sb_series *series, const sb_message *message)
{
    if (message->planned && message->planned <= SB_MOST_LIVE_FRAMES)
        series->planned = message->planned;
    if (message->voltage_kV > 0 && isfinite(message->voltage_kV))
        series->voltage_kV = message->voltage_kV;
    if (sb_area(message->scan))
        memcpy(series->scan, message->scan, sizeof series->scan);
    if (sb_area(message->detector))
        memcpy(series->detector, message->detector, sizeof series->detector);
    if (message->pixels.bytes)
        take_mask(series, &message->pixels);
}

static sb_scan_layout shaped(const sb_read_options *read, int rows, int columns)
{
    const size_t left_out = (size_t)read->skip + (size_t)read->skip_end + (size_t)rows * (size_t)read->flyback;
    return (sb_scan_layout){
        .frames = (size_t)rows * (size_t)columns + left_out, .scan = {rows, columns}, .read = *read};
}

/* Acquisition often stops before the last row's flyback. */
static bool fits(const sb_scan_layout *layout, uint64_t planned)
{
    return layout->scan[0] > 0 && layout->scan[1] > 0 && planned <= layout->frames &&
           planned + (size_t)layout->read.flyback >= layout->frames;
}

static sb_scan_layout stated(const sb_series *series, const sb_read_options *read)
{
    const bool swapped = read->axes.scan_swapped;
    if (read->scan[0])
        return shaped(read, read->scan[swapped], read->scan[!swapped]);
    const bool counts_flyback = sb_area(series->scan) == series->planned;
    return shaped(read, series->scan[0], SB_MAX(0, series->scan[1] - (counts_flyback ? read->flyback : 0)));
}

static sb_scan_layout square(uint64_t planned, const sb_read_options *read)
{
    const double frames = fmax(0, (double)planned - read->skip - read->skip_end), flyback = read->flyback;
    const int side = (int)lround((sqrt(flyback * flyback + 4 * frames) - flyback) / 2);
    sb_scan_layout layout = shaped(read, side, side);
    layout.guessed = true;
    return fits(&layout, planned) ? layout : shaped(read, 0, 0);
}

void sb_series_lay_out(sb_series *series, const sb_read_options *options, bool repeats, sb_error *doubt)
{
    const uint64_t planned = series->planned;
    sb_scan_layout *layout = &series->layout;
    *layout = stated(series, options);
    if (sb_area(layout->scan) && layout->frames <= SB_MOST_LIVE_FRAMES && (repeats || !planned))
        return;
    if (!fits(layout, planned)) {
        if (options->scan[0] && planned)
            sb_explain(doubt, "The series has %zu frames, but a %d x %d scan has %zu. All are kept as one scan. %s",
                       (size_t)planned, options->scan[0], options->scan[1], layout->frames,
                       planned % layout->frames ? "Correct the scan's shape."
                                                : "Correct the scan's shape, or give --repeats if it holds several.");
        *layout = square(planned, options);
    }
    layout->frames = planned ? planned : UNSTATED_FRAMES;
}
