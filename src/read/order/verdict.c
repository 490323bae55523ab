#include "read/order/verdict.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "base/regression.h"
#include "read/order/breaks.h"
#include "read/order/triggers.h"

/* Rows of any length within this factor are tried from the first frame, and those within a few frames from any. */
enum { MOST_FACTOR = 4, NEAR_FRAMES = 4, LEAST_LENGTH = 12, LEAST_ROWS = 3, LAST_ROWS = 5, LEAST_TILED_ROWS = 6 };
enum { NEAR_LENGTHS = 4, MOST_LENGTHS = 24 };
enum { SPARE_PART = 8 }; /* a row has at most one spare frame for so many of its own */
/* The stated rows are one guess, and their rivals thousands, of which the best reaches about 4 by chance. */
static const double TILE_SIGMAS = 3, CONFIRMED_SIGMAS = 4.5, RIVAL_SIGMAS = 5.2, PROOF_SIGMAS = 6.5, SURE_SIGMAS = 8;
/* After smoothing, sums over all rows and over a few are divided by these, so that sound scans raise no alarm. */
static const double SMOOTHED_DOUBT = 1.2, SMOOTHED_ROW_DOUBT = 2;
/* Evidence of missed triggers that cannot be placed. What is found after smoothing counts for a part. */
static const double SLIP_NATS = 12, SMOOTHED_SLIP_SHARE = 0.25;

static double likeness_at(const sb_traces *traces, size_t lag)
{
    return sb_traces_likeness(traces, &(sb_frame_pairs){.partner = lag, .length = traces->frames - lag, .rows = 1});
}

/* ---- Every second row backwards ---- */

double sb_serpentine_likeness(const sb_traces *traces, size_t first, size_t columns, bool *sure)
{
    if (traces->frames < first + LEAST_ROWS * columns)
        return 0;
    sb_frame_pairs pairs = {.first = first,
                            .partner = first + columns,
                            .length = columns,
                            .rows = (traces->frames - first) / columns - 1,
                            .row_stride = columns};
    const double straight = sb_traces_likeness(traces, &pairs);
    pairs.partner = first + 2 * columns - 1;
    pairs.mirrored = true;
    const double mirrored = sb_traces_likeness(traces, &pairs), gain = mirrored - straight;
    /* Smooth noise, such as hum, makes any two rows seem a little alike. */
    const double sigmas = gain * (double)traces->frames / sqrt((double)traces->count + 20);
    if (sigmas < SURE_SIGMAS || gain < 0.1 * mirrored)
        return 0;
    /* A lattice has mirror lines of its own, so the rows must match nearly as well as neighbours in a row do, and
     * far better than unmirrored. */
    const double along = likeness_at(traces, 1);
    *sure = sigmas > 2 * SURE_SIGMAS && gain > 0.65 * mirrored && mirrored > 0.6 * along;
    /* Rows that were cut in two can mirror each other too, but then every second one matches better still. */
    pairs.partner = first + 2 * columns;
    pairs.mirrored = false;
    pairs.rows--;
    return mirrored > 0.9 * sb_traces_likeness(traces, &pairs) ? mirrored : 0;
}

/* ---- Rows of one length ---- */

/* A tile's seams pass for the starts of shorter rows. But frames a tile apart differ less within a true row than from
 * one row to the next. */
static bool repeats_tile(const sb_traces *traces, size_t first, size_t columns, size_t length, double least_sigmas)
{
    double sum = 0, squares = 0, within = 0;
    size_t rows = 0;
    for (size_t start = first; start + columns + length <= traces->frames; start += columns, rows++) {
        const size_t last = start + columns - length;
        const sb_frame_pairs along = {.first = start, .partner = start + length, .length = length, .rows = 1};
        const sb_frame_pairs across = {.first = last, .partner = last + length, .length = length, .rows = 1};
        const double least = sb_traces_distance(traces, &along), rise = sb_traces_distance(traces, &across) - least;
        within += least;
        sum += rise;
        squares += rise * rise;
    }
    const sb_frame_pairs down = {
        .first = first, .partner = first + columns, .length = length, .rows = rows, .row_stride = columns};
    return rows > 0 && sum > least_sigmas * sqrt(fmax(0, squares - sum * sum / (double)rows)) &&
           sum > 0.5 * ((double)rows * sb_traces_distance(traces, &down) - within);
}

bool sb_repeats_tile(const sb_traces *traces, size_t columns, size_t length)
{
    return repeats_tile(traces, 0, columns, length, TILE_SIGMAS);
}

typedef struct {
    const sb_traces *traces;
    const float *breaks;
    size_t frames, skipped, columns; /* `skipped` frames come before the traces */
    bool smoothed;
    double *sigmas, *room; /* for each column of the longest rows */
    double *slip_nats;     /* if set, gathers the evidence of missed triggers */
} evidence;

typedef struct {
    size_t length, column; /* the rows start at this column, counted from the scan's first frame */
    double sum, rows;      /* of the breaks at their starts */
} even_rows;

static size_t first_start(const evidence *e, size_t length, size_t column)
{
    return (column + length - e->skipped % length) % length;
}

static even_rows fold(const evidence *e, size_t length, size_t column)
{
    even_rows r = {.length = length, .column = column};
    for (size_t frame = first_start(e, length, column); frame < e->frames; frame += length, r.rows++)
        r.sum += e->breaks[frame];
    return r;
}

static double plain_sigmas(even_rows r)
{
    return r.rows >= LEAST_ROWS ? r.sum / sqrt(r.rows) : 0;
}

/* Fills e->sigmas for rows of this length. A lattice along the scan makes rows repeat each other, so the columns' own
 * spread is the unit, where that is more than noise. Returns it. */
static double weigh_columns(const evidence *e, size_t length)
{
    for (size_t column = 0; column < length; column++)
        e->room[column] = e->sigmas[column] = plain_sigmas(fold(e, length, column));
    const double spread = fmax(1, (sb_quantile(e->room, length, 0.84) - sb_quantile(e->room, length, 0.16)) / 2);
    for (size_t column = 0; column < length; column++)
        e->sigmas[column] /= spread;
    return spread;
}

/* Whether the stated starts that the rival lacks are no breaks. Where one length divides the other, a lattice or a
 * tile can make just the rival's starts stand out, so its rows must also match better. */
static bool displaces(const evidence *e, even_rows rival)
{
    double sum = 0, rows = 0;
    for (size_t frame = 0; frame < e->frames; frame += e->columns)
        if ((e->skipped + frame) % rival.length != rival.column) {
            sum += e->breaks[frame];
            rows++;
        }
    if (rows == 0 ? sb_repeats_tile(e->traces, e->columns, rival.length) : sum / rows >= 0.4 * rival.sum / rival.rows)
        return false;
    const bool shares_starts = rival.length != e->columns && (rows == 0 || rival.length % e->columns == 0);
    return !shares_starts || likeness_at(e->traces, rival.length) > likeness_at(e->traces, e->columns);
}

/* Of length 0 if none beats the stated rows. */
static even_rows best_rival(const evidence *e)
{
    const size_t columns = e->columns;
    even_rows best = {0};
    double most = fmax(3, plain_sigmas(fold(e, columns, 0)));
    for (size_t length = SB_MAX(LEAST_LENGTH, columns / MOST_FACTOR); length <= columns * MOST_FACTOR; length++) {
        const bool near = length + NEAR_FRAMES >= columns && length <= columns + NEAR_FRAMES;
        for (size_t column = length == columns; column < (near ? length : 1); column++) {
            const even_rows rival = fold(e, length, column);
            if (plain_sigmas(rival) > most && displaces(e, rival)) {
                best = rival;
                most = plain_sigmas(rival);
            }
        }
    }
    return best;
}

/* Rows of this length may be one or more tiles of longer rows. Returns the length of those, or the same. */
static size_t untiled_length(const evidence *e, size_t length)
{
    const size_t longest = SB_MIN(MOST_FACTOR * e->columns, e->frames / LEAST_TILED_ROWS);
    for (size_t longer = 2 * length; longer <= longest; longer += length)
        if (repeats_tile(e->traces, first_start(e, longer, 0), longer, length, SURE_SIGMAS))
            length = longer;
    return length;
}

/* Spare frames unlike the specimen have a break at each end, and the row is what lies between. Where only one break
 * shows, the row starts with the first frame if it can. */
static size_t place_row(const evidence *e, even_rows rival)
{
    const size_t length = rival.length, before = (rival.column + length - e->columns) % length;
    const size_t after = (rival.column + e->columns) % length;
    if (e->sigmas[before] > fmax(CONFIRMED_SIGMAS, e->sigmas[after]))
        return before;
    return rival.column + 1 >= e->columns && e->sigmas[after] < CONFIRMED_SIGMAS ? 0 : rival.column;
}

/* In the last rows, where every missed trigger has had its effect. */
static bool holds_to_the_end(const evidence *e, double height)
{
    double stated = 0;
    for (size_t column = 0; column < e->columns; column++) {
        double mean = 0;
        for (size_t row = 1; row <= LAST_ROWS; row++)
            mean += e->breaks[e->frames - row * e->columns + column] / LAST_ROWS;
        stated = column ? stated : mean;
        if (mean > 1.1 * stated)
            return false;
    }
    return stated > fmax(1.5, 0.6 * height);
}

/* A trigger missed in the very last rows moves too few starts to sway their mean. */
static bool holds_in_each_last_row(const evidence *e)
{
    double leads[2 * NEAR_FRAMES + 1] = {0};
    for (size_t row = 1; row <= LAST_ROWS; row++) {
        const float *start = e->breaks + e->frames - row * e->columns;
        for (int off = -NEAR_FRAMES; off <= NEAR_FRAMES; off++)
            if ((leads[off + NEAR_FRAMES] += *start - start[off]) < 0)
                return false;
    }
    return true;
}

/* Two sharp edges in the specimen, as of a layer, are not a seam. */
static bool stands_alone(const evidence *e, size_t column)
{
    for (size_t apart = NEAR_FRAMES; apart + NEAR_FRAMES <= e->columns; apart++)
        if (e->sigmas[(column + apart) % e->columns] > fmax(RIVAL_SIGMAS, 0.6 * e->sigmas[column]))
            return false;
    return true;
}

static void judge_even_rows(const evidence *e, sb_order *order)
{
    const size_t columns = e->columns;
    const even_rows stated = fold(e, columns, 0);
    even_rows rival = best_rival(e);
    weigh_columns(e, columns);
    if (rival.length ? rival.column == 0 : e->sigmas[0] > CONFIRMED_SIGMAS && !e->smoothed) {
        const size_t length = untiled_length(e, rival.length ? rival.length : columns);
        rival = length == columns ? (even_rows){0} : fold(e, length, 0);
    }
    if (e->sigmas[0] > CONFIRMED_SIGMAS && !rival.length) {
        order->kind = SB_ORDER_CONFIRMED;
        order->proves_shape = e->sigmas[0] > PROOF_SIGMAS;
        order->sure = order->proves_shape && holds_to_the_end(e, stated.sum / stated.rows);
        order->to_last_row = holds_in_each_last_row(e);
    }
    if (rival.rows < SB_ORDER_LEAST_ROWS)
        return;
    weigh_columns(e, rival.length);
    const double sigmas = e->sigmas[rival.column] / (e->smoothed ? SMOOTHED_DOUBT : 1);
    if (sigmas < RIVAL_SIGMAS || (rival.length == columns && !stands_alone(e, rival.column)))
        return;
    /* Of so many rivals, one can follow a lattice's planes. Its rows then match no better than the stated ones. */
    if (sigmas < SURE_SIGMAS && rival.length != columns &&
        likeness_at(e->traces, rival.length) < likeness_at(e->traces, columns))
        return;
    const bool may_be_spare =
        rival.length > columns && rival.length <= columns + SB_MAX(NEAR_FRAMES, columns / SPARE_PART);
    *order = (sb_order){.kind = rival.length == columns ? SB_ORDER_LATE_START : SB_ORDER_ROW_LENGTH,
                        .sure = sigmas > SURE_SIGMAS,
                        .row_frames = rival.length,
                        .first = first_start(e, rival.length, may_be_spare ? place_row(e, rival) : rival.column)};
}

/* ---- The verdict ---- */

bool sb_order_has_spare_frames(const sb_order *order, size_t frames, size_t columns)
{
    const size_t length = order->row_frames;
    return length > columns && length <= columns + columns / SPARE_PART && frames % length != 0;
}

static sb_status list_frames(sb_scope *scope, size_t frames, size_t columns, sb_order *order, sb_error *err)
{
    if (!order->frames) {
        SB_NEW_IN(order->frames, scope, frames, SB_TESTING_ORDER, err);
        order->whole_rows = (frames - order->first - columns) / order->row_frames + 1;
        for (size_t row = 0; row < order->whole_rows; row++)
            for (size_t column = 0; column < columns; column++)
                order->frames[row * columns + column] = (uint32_t)(order->first + row * order->row_frames + column);
    }
    for (size_t at = order->whole_rows * columns; at < frames; at++)
        order->frames[at] = order->frames[at - columns];
    return SB_OK;
}

static sb_status judge_breaks(sb_scope *scope, evidence e, sb_order *order, sb_error *err)
{
    float *breaks = NULL;
    SB_NEW_IN(breaks, scope, e.frames, SB_TESTING_ORDER, err);
    SB_NEW_IN(e.sigmas, scope, MOST_FACTOR * e.columns, SB_TESTING_ORDER, err);
    SB_NEW_IN(e.room, scope, MOST_FACTOR * e.columns, SB_TESTING_ORDER, err);
    SB_TRY(sb_traces_breaks(scope->host, e.traces, breaks, err));
    e.breaks = breaks;
    judge_even_rows(&e, order);
    if (order->kind == SB_ORDER_CONFIRMED && order->sure)
        return SB_OK;
    if (e.slip_nats) {
        double nats = 0;
        SB_TRY(sb_slip_nats(scope, breaks, e.frames, e.columns, !e.skipped, &nats, err));
        *e.slip_nats += e.smoothed ? SMOOTHED_SLIP_SHARE * nats : nats;
    }
    /* Where many columns have breaks of their own, as jitter leaves in a transposed scan, each says less. */
    const float scale = (float)(fmin(1, 1.3 / weigh_columns(&e, e.columns)) / (e.smoothed ? SMOOTHED_ROW_DOUBT : 1));
    for (size_t frame = 0; frame < e.frames; frame++)
        breaks[frame] *= scale;
    return sb_judge_triggers(scope, e.traces, breaks, e.columns, order, err);
}

/* The stated length, those with a frame or two more or less, and those of the likelier other shapes that hold as
 * many frames. Returns their number. */
static size_t list_lengths(size_t frames, size_t columns, size_t lengths[MOST_LENGTHS])
{
    const size_t rows = frames / columns, near[NEAR_LENGTHS] = {columns, columns + 1, columns + 2, columns - 1};
    size_t count = NEAR_LENGTHS;
    memcpy(lengths, near, sizeof near);
    for (size_t length = SB_MAX(LEAST_LENGTH, columns / MOST_FACTOR); length <= columns * MOST_FACTOR; length++) {
        const bool likely = length == rows || (2 * length > columns && length <= 2 * columns);
        if (likely && frames % length == 0 && columns % length != 0 && count < MOST_LENGTHS)
            lengths[count++] = length;
    }
    return count;
}

/* Smoothing suits one length of row, so the likeliest are tried in turn. It leaves fewer independent rows, whose sums
 * stray further, so it needs more evidence and makes nothing sure. */
static sb_status judge_faint_breaks(sb_scope *scope, evidence e, sb_order *order, sb_error *err)
{
    const sb_traces *traces = e.traces;
    size_t lengths[MOST_LENGTHS];
    const size_t count = list_lengths(e.skipped + e.frames, e.columns, lengths);
    sb_traces smooth;
    SB_TRY(sb_traces_create(scope, traces->frames, traces->count, &smooth, err));
    e.traces = &smooth;
    e.smoothed = true;
    for (size_t i = 0; i < count && (i == 0 || order->kind == SB_ORDER_OPEN); i++) {
        sb_order found = {.kind = SB_ORDER_OPEN, .row_frames = e.columns};
        sb_traces_smooth(traces, lengths[i], &smooth);
        SB_TRY(judge_breaks(scope, e, &found, err));
        e.slip_nats = NULL;
        found.sure = found.proves_shape = false;
        found.frames = NULL;
        const bool suits = i < NEAR_LENGTHS ? lengths[i] % found.row_frames == 0 : lengths[i] == found.row_frames;
        if (sb_order_is_faulty(&found) ? suits : i == 0 && order->kind == SB_ORDER_OPEN)
            *order = found;
    }
    return SB_OK;
}

sb_status sb_order_judge(sb_scope *scope, const sb_traces *traces, size_t first_row, size_t columns, bool faint,
                         sb_order *order, sb_error *err)
{
    evidence e = {.traces = traces, .frames = traces->frames, .skipped = first_row * columns, .columns = columns};
    *order = (sb_order){.kind = SB_ORDER_OPEN, .row_frames = columns};
    if (columns < SB_ORDER_LEAST_COLUMNS || e.frames < SB_ORDER_LEAST_ROWS * columns)
        return SB_OK;
    bool sure = false;
    double slip_nats = 0;
    e.slip_nats = faint ? &slip_nats : NULL;
    SB_TRY(judge_breaks(scope, e, order, err));
    if (sb_serpentine_likeness(traces, 0, columns, &sure) > 0 && (sure || order->kind != SB_ORDER_ROW_LENGTH))
        *order = (sb_order){.kind = SB_ORDER_SERPENTINE, .sure = sure, .row_frames = columns};
    if (faint && !sb_order_is_faulty(order) && !order->sure)
        SB_TRY(judge_faint_breaks(scope, e, order, err));
    /* Where the stated starts show, a slanting line of breaks is more likely the specimen's. */
    if (order->kind == SB_ORDER_OPEN && slip_nats > SLIP_NATS)
        *order = (sb_order){.kind = SB_ORDER_TRIGGERS, .row_frames = columns};
    if (!sb_order_is_faulty(order))
        return SB_OK;
    if (first_row) { /* the scan's earlier rows are unknown */
        *order = (sb_order){.kind = order->kind,
                            .row_frames = order->row_frames,
                            .first = (e.skipped + order->first) % order->row_frames};
        return SB_OK;
    }
    const bool keeps_shape = order->row_frames == columns || sb_order_has_spare_frames(order, e.frames, columns);
    if (!order->sure || !keeps_shape || order->kind == SB_ORDER_SERPENTINE)
        return SB_OK;
    return list_frames(scope, e.frames, columns, order, err);
}
