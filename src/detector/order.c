#include "detector/order.h"

#include <math.h>

#include "read/order/features.h"

/* The centre of mass, the bright field and the dark field, which every job has. */
enum { MOMENTS = 3 };
enum { MOMENT_FRAMES = 32768, FEW_ROWS = 12, MANY_FRAMES = 16384 };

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

static sb_status look_in(sb_scope *scope, sb_scan *scan, const sb_detector *measured, look how, sb_order *found,
                         sb_error *err)
{
    const sb_reader *reader = scan->reader;
    const size_t columns = (size_t)reader->info.scan[1], first_row = (size_t)reader->info.scan[0] - how.rows;
    sb_traces traces;
    SB_TRY(sb_traces_create(scope, how.rows * columns, MOMENTS + (how.features ? SB_FEATURES : 0), &traces, err));
    if (how.features)
        SB_TRY(sb_features_read(scope->host, reader->frames, first_row * columns, true, &traces, err));
    trace_moments(scan, measured, first_row * columns, &traces);
    sb_traces_standardise(&traces);
    return sb_order_judge(scope, &traces, first_row, columns, found, err);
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

/* Each look costs more than the last, and is taken only if that left the order open. A fault is then judged on the
 * whole scan. */
static sb_status test_order(sb_scan *scan, const sb_detector *measured, sb_order *verdict, sb_error *err)
{
    const size_t rows = (size_t)scan->reader->info.scan[0], columns = (size_t)scan->reader->info.scan[1];
    const size_t room_rows = sb_features_room(&scan->context->host) / columns;
    const look looks[] = {
        {.rows = SB_MIN(rows, SB_MAX(FEW_ROWS, MOMENT_FRAMES / columns))},
        {.rows = rows >= 2 * (size_t)FEW_ROWS ? SB_MIN(room_rows, FEW_ROWS) : 0, .features = true},
        {.rows = SB_MIN(SB_MIN(rows, room_rows), SB_MAX(2 * (size_t)FEW_ROWS, MANY_FRAMES / columns)),
         .features = true},
    };
    const look whole = {.rows = rows, .features = rows <= room_rows};
    *verdict = (sb_order){.kind = SB_ORDER_OPEN};
    for (size_t i = 0; i < SB_COUNT(looks) && !verdict->sure && !sb_order_is_faulty(verdict); i++) {
        const bool is_whole = looks[i].rows == rows && looks[i].features;
        sb_order found = {0};
        if (looks[i].rows < SB_ORDER_LEAST_ROWS || columns < SB_ORDER_LEAST_COLUMNS)
            continue;
        SB_TRY(take_look(scan, measured, looks[i], is_whole, &found, err));
        if (sb_order_is_faulty(&found) && !is_whole) {
            const sb_order glimpsed = found;
            SB_TRY(take_look(scan, measured, whole, true, &found, err));
            if (!whole.features && !sb_order_is_faulty(&found) && looks[i].features)
                found = glimpsed; /* the moments alone see less */
            *verdict = found;
            break;
        }
        found.proves_shape |= verdict->proves_shape && !sb_order_is_faulty(&found);
        *verdict = found;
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
