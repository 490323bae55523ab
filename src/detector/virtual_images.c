/* The conventional images that users compare the phase with. */
#include <math.h>

#include "base/numbers.h"
#include "detector/detector.h"

static size_t position(const sb_region *region, const int scan[2], size_t index)
{
    const size_t columns = (size_t)region->size[1];
    return (region->first[0] + index / columns) * scan[1] + region->first[1] + index % columns;
}

void sb_fill_unknown(float *values, size_t count)
{
    double sum = 0, known = 0;
    for (size_t at = 0; at < count; at++) {
        sum += isfinite(values[at]) ? values[at] : 0;
        known += isfinite(values[at]) != 0;
    }
    for (size_t at = 0; at < count; at++)
        values[at] = isfinite(values[at]) ? values[at] : (float)(sum / fmax(1, known));
}

sb_status sb_add_virtual_images(const sb_scan *scan, const sb_detector *measured, const double step_A[2],
                                sb_image_list *images, sb_error *err)
{
    const sb_count_totals *totals = sb_counts_totals(scan->counts);
    const size_t count = sb_area(measured->region.size);
    float *bright = NULL, *dark = NULL;
    SB_TRY(sb_image_list_add(images, "bright_field", measured->region.size, step_A, &bright, err));
    SB_TRY(sb_image_list_add(images, "dark_field", measured->region.size, step_A, &dark, err));
    for (size_t index = 0; index < count; index++) {
        const size_t at = position(&measured->region, totals->scan, index);
        bright[index] = measured->unusable[at] ? NAN : (float)measured->bright[at];
        dark[index] = measured->unusable[at] ? NAN : (float)(totals->frame_sums[at] - measured->bright[at]);
    }
    sb_fill_unknown(bright, count);
    sb_fill_unknown(dark, count);
    return SB_OK;
}
