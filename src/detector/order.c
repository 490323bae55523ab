#include "detector/order.h"

#include <math.h>

#include "read/order/features.h"

/* The centre of mass, the bright field and the dark field, which every job has. */
enum { MOMENTS = 3 };
enum { MOMENT_FRAMES = 32768, FEW_ROWS = 8, MORE_ROWS = 24, MANY_FRAMES = 16384 };

/* A look takes the last rows, since by then every fault has had its effect. */
typedef struct {
    size_t rows;
    bool features; /* reads those frames again, for the finer detail that a defocused probe needs */
} look;

static void trace_moments(const sb_scan *scan, const sb_detector *measured, size_t first, sb_traces *traces)
{
    const double *sums = sb_counts_totals(scan->counts)->frame_sums;
    const size_t frames = traces->frames, start = (traces->count - MOMENTS) * frames;
    float *re = traces->re + start, *im = traces->im + start;
    for (size_t i = 0, at = first; i < frames; i++, at++) {
        const double bright = measured->unusable[at] ? NAN : measured->bright[at], dark = sums[at] - bright;
        re[i] = (float)measured->moves_px[0][at];
        im[i] = (float)measured->moves_px[1][at];
        re[frames + i] = (float)bright;
        re[2 * frames + i] = fabs(dark) < 1e-6 * fabs(bright) ? 0 : (float)dark; /* not mere rounding */
    }
}

static sb_status put_right(sb_scan *scan, sb_order *found, sb_error *err)
{
    sb_reader *reader = scan->reader;
    sb_frames *stored = reader->frames;
    const size_t columns = (size_t)reader->info.scan[1];
    scan->order.memory.host = &scan->context->host;
    if (found->frames && found->whole_rows >= SB_ORDER_LEAST_ROWS) {
        SB_TRY(sb_frames_pick(&scan->order.memory, stored, found->frames, &reader->frames, err));
    } else if (found->kind == SB_ORDER_SERPENTINE && found->sure && !reader->layout.serpentine) {
        SB_TRY(sb_frames_serpentine(&scan->order.memory, stored, columns, &reader->frames, err));
        found->whole_rows = (size_t)reader->info.scan[0];
    } else {
        return SB_OK;
    }
    scan->order.stored = stored;
    return SB_OK;
}

/* Of the detector, the part that holds the disk; or all of it, if none was seen. */
static sb_region disk_box(const sb_scan *scan)
{
    const sb_footprint *window = &scan->survey.window;
    const int *size = scan->reader->info.detector;
    const double reach_px = window->radius_px + sb_plane_reach_px(&window->path);
    sb_region box = {.size = {size[0], size[1]}};
    for (int axis = 0; axis < 2 && window->radius_px > 0; axis++) {
        const double middle_px = window->path.middle_px[axis];
        box.first[axis] = (int)fmin(size[axis] - 1, fmax(0, middle_px - reach_px));
        box.size[axis] = (int)fmax(1, fmin(size[axis], middle_px + reach_px + 1) - box.first[axis]);
    }
    return box;
}

static sb_status look_in(sb_scope *scope, sb_scan *scan, const sb_detector *measured, look how, sb_order *found,
                         sb_error *err)
{
    const sb_reader *reader = scan->reader;
    const size_t columns = (size_t)reader->info.scan[1], first_row = (size_t)reader->info.scan[0] - how.rows;
    sb_traces traces;
    SB_TRY(sb_traces_create(scope, how.rows * columns, MOMENTS + (how.features ? SB_FEATURES : 0), &traces, err));
    const sb_feature_sample sample = {.first = first_row * columns, .box = disk_box(scan), .quick = true};
    if (how.features)
        SB_TRY(sb_features_read(scope->host, reader->frames, &sample, &traces, err));
    trace_moments(scan, measured, sample.first, &traces);
    sb_traces_standardise(&traces);
    return sb_order_judge(scope, &traces, first_row, columns, how.features && how.rows > MORE_ROWS, found, err);
}

/* The list of frames ends with the look, so this is where it is used. */
static sb_status take_look(sb_scan *scan, const sb_detector *measured, look how, bool may_reorder, sb_order *found,
                           sb_error *err)
{
    sb_scope scope = {.host = &scan->context->host};
    sb_status status = look_in(&scope, scan, measured, how, found, err);
    if (status == SB_OK && may_reorder && !scan->reader->layout.keep_order)
        status = put_right(scan, found, err);
    found->frames = NULL;
    return sb_scope_end(&scope, status);
}

/* The last few rows are all near the end, so there any confirmation will do, unless the shape itself is in doubt. */
static bool settles(const sb_layout *layout, look how, const sb_order *found)
{
    const bool in_doubt = layout->unconfirmed || layout->overridden[0];
    return found->kind == SB_ORDER_CONFIRMED &&
           (found->sure || (how.rows <= MORE_ROWS && (found->proves_shape || !in_doubt)));
}

/* The whole scan overrules a part, unless memory allows it only the moments, which see less. */
static sb_status judge_whole(sb_scan *scan, const sb_detector *measured, look part, look whole, sb_order *verdict,
                             sb_error *err)
{
    sb_order found = {0};
    SB_TRY(take_look(scan, measured, whole, true, &found, err));
    if (sb_order_is_faulty(&found) || whole.features || !part.features)
        *verdict = found;
    return SB_OK;
}

/* The moments alone can take a pattern that repeats along the rows for shorter rows. A wrong length would show in any
 * rows, so a few with their features can clear the scan, which spares reading it all again. But a few cannot
 * show that the stated rows are not tiles of longer ones. */
static sb_status check_row_length(sb_scan *scan, const sb_detector *measured, look closer, sb_order *suspected,
                                  sb_error *err)
{
    const size_t columns = (size_t)scan->reader->info.scan[1];
    if (suspected->kind != SB_ORDER_ROW_LENGTH || suspected->row_frames % columns == 0 || closer.rows < FEW_ROWS)
        return SB_OK;
    sb_order found = {0};
    SB_TRY(take_look(scan, measured, closer, false, &found, err));
    if (found.kind == SB_ORDER_CONFIRMED && found.sure)
        *suspected = found;
    return SB_OK;
}

/* Each look costs more than the last, and is taken only if that left the order open. A fault is then judged on the
 * whole scan. */
static sb_status test_order(sb_scan *scan, const sb_detector *measured, sb_order *verdict, sb_error *err)
{
    const size_t rows = (size_t)scan->reader->info.scan[0], columns = (size_t)scan->reader->info.scan[1];
    const size_t most_rows = SB_MIN(rows, sb_features_room(&scan->context->host) / columns);
    const look whole = {.rows = rows, .features = most_rows == rows};
    const look looks[] = {
        {.rows = SB_MIN(rows, SB_MAX(MORE_ROWS, MOMENT_FRAMES / columns))},
        {.rows = SB_MIN(most_rows, FEW_ROWS), .features = true},
        {.rows = SB_MIN(most_rows, MORE_ROWS), .features = true},
        {.rows = SB_MIN(most_rows, SB_MAX(MORE_ROWS, MANY_FRAMES / columns)), .features = true},
    };
    *verdict = (sb_order){.kind = SB_ORDER_OPEN};
    for (size_t i = 0; i < SB_COUNT(looks) && columns >= SB_ORDER_LEAST_COLUMNS; i++) {
        if (looks[i].rows < SB_ORDER_LEAST_ROWS || (i > 1 && looks[i].rows == looks[i - 1].rows))
            continue;
        const bool is_whole = looks[i].rows == whole.rows && looks[i].features == whole.features;
        sb_order found = {0};
        SB_TRY(take_look(scan, measured, looks[i], is_whole, &found, err));
        for (size_t closer = 1; closer <= 2 && !looks[i].features && !is_whole; closer++)
            SB_TRY(check_row_length(scan, measured, looks[closer], &found, err));
        if (sb_order_is_faulty(&found)) {
            *verdict = found;
            return is_whole ? SB_OK : judge_whole(scan, measured, looks[i], whole, verdict, err);
        }
        if (found.kind == SB_ORDER_CONFIRMED && !verdict->proves_shape)
            *verdict = found;
        if (settles(&scan->reader->layout, looks[i], &found))
            break;
    }
    return SB_OK;
}

static sb_status measure(sb_scan *scan, const sb_options *options, bool whole, sb_optics *optics, sb_detector *measured,
                         sb_error *err)
{
    if (whole)
        SB_TRY(sb_scan_need(scan, true, optics, err));
    return sb_detector_measure(scan, options, optics, measured, err);
}

sb_status sb_measure_in_order(sb_scan *scan, const sb_options *options, bool whole, sb_optics *optics,
                              sb_detector *measured, sb_error *err)
{
    const sb_optics known = *optics;
    SB_TRY(measure(scan, options, whole, optics, measured, err));
    if (scan->order.tested)
        return SB_OK;
    const sb_status status = test_order(scan, measured, &scan->order.found, err);
    scan->order.tested = status == SB_OK;
    if (status == SB_OK && !scan->order.stored)
        return SB_OK;
    sb_detector_release(measured);
    SB_TRY(status);
    sb_scan_unload(scan);
    *optics = known;
    return measure(scan, options, whole, optics, measured, err);
}

void sb_keep_whole_rows(const sb_scan *scan, sb_region *region)
{
    const int rows = (int)scan->order.found.whole_rows - region->first[0];
    if (scan->order.stored && rows > 0)
        region->size[0] = SB_MIN(region->size[0], rows);
}
