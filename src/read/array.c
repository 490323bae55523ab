#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "read/source.h"

static const uint64_t MOST_VALUES = (uint64_t)1 << 56; /* so that no count of bytes overflows */

/* Lists the axes that count, and returns how many there are. */
static int keep_axes(int rank, const uint64_t *shape, int *kept)
{
    bool dropped[SB_MOST_AXES] = {false};
    for (int i = 0, left = rank; i < rank && left > 4; i++) { /* the last two are the likeliest to be the detector's */
        const int axis = (2 * rank - 3 - i) % rank;
        left -= dropped[axis] = shape[axis] == 1;
    }
    int count = 0;
    for (int axis = 0; axis < rank; axis++)
        if (!dropped[axis])
            kept[count++] = axis;
    return count;
}

/* `series` is a place among five kept axes. */
static sb_array_view view_of(const int *kept, int count, int series)
{
    sb_array_view view = {.series_axis = count == 5 ? kept[series] : -1};
    for (int i = 3, place = count - 1; i >= 0; i--, place--) {
        place -= count == 5 && place == series;
        view.axes[i] = place < 0 ? -1 : kept[place];
    }
    return view;
}

bool sb_array_first_scan(int rank, const uint64_t *shape, sb_array_view *view)
{
    int kept[SB_MOST_AXES];
    const int count = keep_axes(rank, shape, kept);
    *view = view_of(kept, SB_MIN(count, 5), 0);
    return count >= 2 && count <= 5;
}

static int leaning(const sb_stored_array *array, int axis)
{
    return axis < 0 ? 0 : sb_unit_leaning(array->labels[axis].units);
}

/* From -2 for two axes of the scan to 2 for two of the detector. */
static int pair_leaning(const sb_stored_array *array, const int pair[2])
{
    return leaning(array, pair[0]) + leaning(array, pair[1]);
}

static int agreement(const sb_stored_array *array, const sb_array_view *view)
{
    return abs(pair_leaning(array, view->axes) - pair_leaning(array, view->axes + 2));
}

/* A series lies before, between or after the pairs: where the units suit best, or else beside the scan's rows. */
static sb_array_view place_series(const sb_source *source, const sb_stored_array *array, const int *kept)
{
    const sb_axes given = source->options->axes;
    const bool last =
        given.given ? given.detector_first && given.scan_swapped : array->detector_first && array->reversed;
    const int usual = last ? 4 : array->detector_first && !given.given ? 2 : 0;
    sb_array_view best = view_of(kept, 5, usual);
    const int others[] = {2, 0, 4};
    for (size_t i = 0; i < SB_COUNT(others); i++) {
        const sb_array_view view = view_of(kept, 5, others[i]);
        if (agreement(array, &view) > agreement(array, &best))
            best = view;
    }
    return best;
}

static sb_status choose_order(sb_source *source, const sb_stored_array *array, const int axes[4], sb_error *err)
{
    const bool is_stack = axes[0] < 0;
    const int slow = is_stack ? leaning(array, axes[1]) : pair_leaning(array, axes);
    const int fast = is_stack ? leaning(array, axes[3]) : pair_leaning(array, axes + 2);
    const int detector_at = is_stack ? leaning(array, axes[2]) : 0; /* the middle axis is the detector's either way */
    bool first = array->detector_first;
    if (is_stack && detector_at > 0 && slow != fast)
        first = slow > fast;
    else if (!is_stack && slow * fast <= 0 && slow != fast)
        first = slow > fast;
    source->axes = (sb_axes){.detector_first = first && axes[1] >= 0,
                             .scan_swapped = array->reversed && !is_stack,
                             .detector_swapped = array->reversed};
    if (source->options->axes.given)
        return SB_OK;
    if (!is_stack && leaning(array, axes[0]) * leaning(array, axes[1]) < 0 &&
        leaning(array, axes[2]) * leaning(array, axes[3]) < 0)
        return sb_fail(err, SB_BAD_INPUT,
                       "the units in %s show that the scan's axes and the detector's are mingled; transpose the array "
                       "so that each pair stays together, or give --axes if the units are wrong",
                       source->file.path);
    if (first != array->detector_first)
        sb_source_note(source, "the axes' units show that the %s's axes come first; --axes overrides that",
                       first ? "detector" : "scan");
    return SB_OK;
}

static void record_labels(sb_source *source, const sb_stored_array *array, const int axes[4])
{
    const bool is_stack = axes[0] < 0;
    const bool first = sb_source_axes(source).detector_first;
    for (int i = 0; i < 4; i++) {
        const int axis = is_stack && first && i < 2 ? axes[i + 1] : axes[i];
        if (axis >= 0 && (!is_stack || (i < 2) == first)) /* a stack's long axis has no step */
            sb_record_axis(source, i, array->labels[axis].scale, array->labels[axis].units, array->labelled_by);
    }
}

static sb_status check_sizes(const sb_source *source, const sb_stored_array *array, sb_error *err)
{
    uint64_t values = 1;
    for (int axis = 0; axis < array->rank; axis++) {
        if (array->shape[axis] == 0)
            return sb_fail(err, SB_INCOMPLETE, "%s holds no frames", source->file.path);
        values = sb_times(values, array->shape[axis]);
        if (array->shape[axis] > SB_MOST_FRAMES || values > MOST_VALUES)
            return sb_fail(err, SB_BAD_INPUT,
                           "%s claims an axis of %" PRIu64 ", which takes it past the limits (%d frames of %d x %d); "
                           "its header is damaged",
                           source->file.path, array->shape[axis], SB_MOST_FRAMES, SB_MOST_DETECTOR_SIDE,
                           SB_MOST_DETECTOR_SIDE);
    }
    return SB_OK;
}

sb_status sb_source_take_array(sb_source *source, const sb_stored_array *array, sb_array_view *view_out, sb_error *err)
{
    int kept[SB_MOST_AXES];
    const int count = keep_axes(array->rank, array->shape, kept);
    if (count < 2 || count > 5)
        return sb_fail(err, SB_BAD_INPUT, "%s holds a %d-D array; a scan is 4-D, or 3-D with --scan, and a series 5-D",
                       source->file.path, array->rank);
    SB_TRY(check_sizes(source, array, err));
    sb_array_view view = count == 5 ? place_series(source, array, kept) : view_of(kept, count, 0);
    if (count == 5) {
        source->info.scans = (int)array->shape[view.series_axis];
        source->series_stride = 1;
        for (int axis = view.series_axis + 1; axis < array->rank; axis++)
            source->series_stride *= array->shape[axis];
        SB_TRY(sb_series_check_index(source, err));
        view.index = (size_t)source->options->index.value;
    }
    source->rank = view.axes[0] < 0 ? 3 : 4;
    for (int i = 0; i < source->rank; i++) {
        const int axis = view.axes[4 - source->rank + i];
        source->shape[i] = axis < 0 ? 1 : array->shape[axis];
    }
    source->planned = source->shape[0] * (source->rank == 4 ? source->shape[1] : 1);
    SB_TRY(choose_order(source, array, view.axes, err));
    if (array->labelled_by)
        record_labels(source, array, view.axes);
    if (view_out)
        *view_out = view;
    return SB_OK;
}

sb_status sb_source_array(sb_source *source, int rank, const uint64_t *shape, sb_error *err)
{
    sb_stored_array array = {.rank = rank};
    memcpy(array.shape, shape, (size_t)rank * sizeof *shape);
    return sb_source_take_array(source, &array, NULL, err);
}
