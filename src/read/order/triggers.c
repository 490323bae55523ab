#include "read/order/triggers.h"

#include <math.h>

#include "base/numbers.h"
#include "read/order/lost_rows.h"

/* In nats, the odds against a row that is a frame or two off, and against one that is shorter still. */
enum { NEAR_FRAMES = 2 };
static const float NEAR_NATS = 5, FAR_NATS = 10;
/* The heights that the breaks at rows' starts may have. */
static const float HEIGHTS[] = {0.6F, 1.2F, 2.4F};
/* The shares of the rows that may lack a frame. */
static const double SLIP_RATES[] = {0.05, 0.25};
static const double LEAST_GAIN_NATS = 10, SURE_GAIN_NATS = 25;
/* With breaks this high, each row's start shows by itself. */
static const double SURE_HEIGHT = 2;

/* ---- The likeliest starts, by Viterbi's method ---- */

typedef struct {
    const float *breaks;
    size_t frames, columns;
    float *nats;       /* for each frame, of the best series of starts that ends with it */
    uint32_t *earlier; /* the start before it in that series; itself for the first */
    uint32_t *best_on; /* for each column of the last row, the best frame from there to that row's end */
} search;

typedef struct {
    uint32_t *starts;
    size_t count;
    double nats;
} series;

/* The log likelihood ratio of a row's start, if starts have breaks of this height and other frames of 0. Noise
 * has long tails, so what lies beyond 2 counts for less. */
static float start_nats(float found, float height)
{
    return height * (SB_MIN(found, 1.2F + 0.4F * found) - height / 2);
}

static void consider(search *s, size_t frame, size_t earlier, float cost_nats)
{
    if (s->nats[earlier] - cost_nats > s->nats[frame]) {
        s->nats[frame] = s->nats[earlier] - cost_nats;
        s->earlier[frame] = (uint32_t)earlier;
    }
}

static void search_row(search *s, size_t first, float height)
{
    const size_t columns = s->columns;
    for (size_t frame = first, best = first; frame < first + columns; frame++) {
        s->nats[frame] = first ? -INFINITY : frame ? -FAR_NATS : 0;
        s->earlier[frame] = (uint32_t)frame;
        if (first) {
            consider(s, frame, frame - columns, 0);
            for (size_t off = 1; off <= NEAR_FRAMES; off++) {
                consider(s, frame, frame - columns + off, NEAR_NATS);
                if (frame >= columns + off)
                    consider(s, frame, frame - columns - off, NEAR_NATS + 2);
            }
            consider(s, frame, s->best_on[frame - first], FAR_NATS);
        }
        if (frame > first)
            consider(s, frame, best, FAR_NATS);
        s->nats[frame] += start_nats(s->breaks[frame], height);
        best = s->nats[frame] > s->nats[best] ? frame : best;
    }
    for (size_t column = columns, best = first + columns - 1; column-- > 0; s->best_on[column] = (uint32_t)best)
        best = s->nats[first + column] > s->nats[best] ? first + column : best;
}

/* Keeps the series if it beats the one held, and has room. */
static void trace_back(const search *s, size_t room, series *best)
{
    size_t count = 1;
    for (size_t frame = s->best_on[0]; s->earlier[frame] != frame; frame = s->earlier[frame])
        count++;
    if (count > room || s->nats[s->best_on[0]] <= best->nats)
        return;
    best->nats = s->nats[s->best_on[0]];
    best->count = count;
    for (size_t frame = s->best_on[0]; count-- > 0; frame = s->earlier[frame])
        best->starts[count] = (uint32_t)frame;
}

/* Of even rows, with whatever height suits them best. */
static double even_nats(const search *s, size_t first, size_t row_frames)
{
    double best = 0;
    for (size_t i = 0; i < SB_COUNT(HEIGHTS); i++) {
        double nats = first ? -FAR_NATS : 0;
        for (size_t frame = first; frame < s->frames; frame += row_frames)
            nats += start_nats(s->breaks[frame], HEIGHTS[i]);
        best = fmax(best, nats);
    }
    return best;
}

static sb_status find_starts(sb_scope *scope, search *s, series *best, sb_error *err)
{
    const size_t room = 2 * s->frames / s->columns;
    SB_NEW_IN(s->nats, scope, s->frames, SB_TESTING_ORDER, err);
    SB_NEW_IN(s->earlier, scope, s->frames, SB_TESTING_ORDER, err);
    SB_NEW_IN(s->best_on, scope, s->columns, SB_TESTING_ORDER, err);
    SB_NEW_IN(best->starts, scope, room, SB_TESTING_ORDER, err);
    for (size_t i = 0; i < SB_COUNT(HEIGHTS); i++) {
        for (size_t first = 0; first < s->frames; first += s->columns)
            search_row(s, first, HEIGHTS[i]);
        trace_back(s, room, best);
    }
    return SB_OK;
}

/* ---- Whether they are real ---- */

/* A seam in the specimen can draw the series away from the true starts, but then both columns have breaks all along. */
static bool moves_for_good(const search *s, const series *found, double *height)
{
    const size_t columns = s->columns,
                 ends[2] = {found->starts[0] % columns, found->starts[found->count - 1] % columns};
    double on[2] = {0, 0}, off[2] = {0, 0}, sum = 0;
    for (size_t row = 0; row < found->count; row++) {
        const size_t start = found->starts[row];
        sum += s->breaks[start];
        for (int end = 0; end < 2; end++)
            if (start % columns != ends[end]) {
                on[end] += s->breaks[start];
                off[end] += s->breaks[start - start % columns + ends[end]];
            }
    }
    *height = sum / (double)found->count;
    return (ends[0] != ends[1] || found->count > s->frames / columns) && off[0] < 0.4 * on[0] && off[1] < 0.4 * on[1];
}

static void tally(const series *found, size_t frames, size_t columns, sb_order *order)
{
    *order = (sb_order){.kind = SB_ORDER_TRIGGERS, .row_frames = columns, .faulty_row = SIZE_MAX};
    for (size_t row = 0, from = 0; row < found->count; row++) {
        const bool last = row + 1 == found->count;
        const size_t length = last ? columns : found->starts[row + 1] - found->starts[row];
        if (length == columns && !last)
            continue;
        order->missed += columns - SB_MIN(columns, length);
        order->extra += length - SB_MIN(columns, length);
        order->faulty_row = SB_MIN(order->faulty_row, row);
        /* Noise can move the change by a row, so one is left out at each end. */
        const size_t start = found->starts[from], stop = last ? frames : found->starts[row];
        const size_t top = start / columns + (from > 0), end = (stop - start % columns) / columns;
        const size_t bottom = end - (!last && end);
        if (bottom > top + order->sound_rows[1] - order->sound_rows[0]) {
            order->first = start % columns;
            order->sound_rows[0] = top;
            order->sound_rows[1] = bottom;
        }
        from = row + 1;
    }
}

/* ---- Putting the frames in their places ---- */

typedef struct {
    const sb_traces *traces;
    float (*gains)[2]; /* for each trace, what a frame is to the one above it */
} row_model;

static float unexplained(const float gain[2])
{
    return SB_MAX(0.02F, 1 - gain[0] * gain[0] - gain[1] * gain[1]);
}

static void learn_gains(const series *found, size_t columns, row_model *model)
{
    const sb_traces *t = model->traces;
    for (size_t k = 0; k < t->count; k++) {
        const float *re = t->re + k * t->frames, *im = t->im + k * t->frames;
        double sum[2] = {0, 0}, count = 0;
        for (size_t row = 1; row + 1 < found->count; row++)
            for (size_t a = found->starts[row], b = found->starts[row - 1];
                 a < SB_MIN(found->starts[row + 1], found->starts[row] + columns); a++, b++, count++) {
                sum[0] += re[a] * re[b] + im[a] * im[b];
                sum[1] += im[a] * re[b] - re[a] * im[b];
            }
        for (int part = 0; part < 2; part++)
            model->gains[k][part] = (float)(sum[part] / fmax(1, count));
    }
}

/* How badly a frame follows from the one above it, in nats, against any other frame. */
static double misfit(const row_model *model, size_t frame, size_t above)
{
    const sb_traces *t = model->traces;
    double sum = 0;
    for (size_t k = 0; k < t->count; k++) {
        const float *re = t->re + k * t->frames, *im = t->im + k * t->frames, *g = model->gains[k];
        const float off_re = re[frame] - g[0] * re[above] + g[1] * im[above];
        const float off_im = im[frame] - g[0] * im[above] - g[1] * re[above];
        sum += (off_re * off_re + off_im * off_im) / unexplained(g) - re[frame] * re[frame] - im[frame] * im[frame];
    }
    return sum;
}

/* Lays the row's frames from the left up to a gap, and from the right after it, with the gap where they best match the
 * row above. */
static void lay_row(const row_model *model, size_t start, size_t stop, size_t columns, const uint32_t *above,
                    uint32_t *row)
{
    const size_t held = SB_MIN(columns, stop - start), gap = columns - held;
    size_t left = held;
    double sum = 0, best = 0;
    for (size_t i = held; above && stop - start != columns && i-- > 0;) {
        sum += misfit(model, start + i, above[i]) - misfit(model, stop - held + i, above[gap + i]);
        left = sum > best ? i : left;
        best = fmax(best, sum);
    }
    for (size_t column = 0; column < columns; column++) {
        row[column] = (uint32_t)(column < left ? start + column : stop + column - columns);
        if (column >= left && column < left + gap)
            row[column] = above ? above[column] : (uint32_t)(stop + column);
    }
}

static sb_status lay_rows(sb_scope *scope, const sb_traces *traces, const series *found, size_t columns,
                          sb_order *order, sb_error *err)
{
    const size_t cut = found->starts[found->count - 1] + columns > traces->frames;
    const size_t rows = SB_MIN(found->count - cut, traces->frames / columns);
    row_model model = {.traces = traces};
    uint32_t *frames = NULL;
    bool *doubtful = NULL;
    SB_NEW_IN(model.gains, scope, traces->count, SB_TESTING_ORDER, err);
    SB_NEW_IN(frames, scope, traces->frames, SB_TESTING_ORDER, err);
    SB_NEW_IN(doubtful, scope, rows, SB_TESTING_ORDER, err);
    learn_gains(found, columns, &model);
    for (size_t row = 0; row < rows; row++) {
        const size_t start = found->starts[row],
                     stop = row + 1 < found->count ? found->starts[row + 1] : start + columns;
        lay_row(&model, start, stop, columns, row ? frames + (row - 1) * columns : NULL, frames + row * columns);
    }
    SB_TRY(sb_doubt_rows(scope, traces, frames, rows, columns, doubtful, err));
    order->sure = true;
    for (size_t row = 0; row + 1 < rows; row++)
        order->sure &= !doubtful[row] || found->starts[row + 1] - found->starts[row] == columns;
    order->frames = order->sure ? frames : NULL;
    order->whole_rows = rows;
    return SB_OK;
}

sb_status sb_judge_triggers(sb_scope *scope, const sb_traces *traces, const float *breaks, size_t columns,
                            sb_order *order, sb_error *err)
{
    search s = {.breaks = breaks, .frames = traces->frames, .columns = columns};
    series found = {0};
    SB_TRY(find_starts(scope, &s, &found, err));
    const double rival_nats = sb_order_is_faulty(order) ? even_nats(&s, order->first, order->row_frames) : 0;
    double height = 0;
    if (!found.count || !moves_for_good(&s, &found, &height))
        return SB_OK;
    const double gain_nats = found.nats - fmax(even_nats(&s, 0, columns), rival_nats);
    if (gain_nats < LEAST_GAIN_NATS)
        return SB_OK;
    tally(&found, traces->frames, columns, order);
    /* The more frames are missing, the less is sure of where. */
    const bool few = order->missed + order->extra <= SB_MIN(found.count, columns) / 6;
    return few && gain_nats > SURE_GAIN_NATS && height > SURE_HEIGHT
               ? lay_rows(scope, traces, &found, columns, order, err)
               : SB_OK;
}

/* ---- All series of starts at once, for breaks too faint to place ---- */

/* The log of the likelihood ratio, summed over all series in which this share of the rows lacks a frame. `shares` has
 * a place for each column, and one more. */
static double slipping_nats(const float *ratios, size_t frames, size_t columns, bool from_start, double rate,
                            double *shares)
{
    double nats = 0, total = 1;
    for (size_t column = 0; column < columns; column++)
        shares[column] = from_start ? column == 0 : 1 / (double)columns;
    for (size_t first = columns; first < frames; first += columns) {
        const double stay = (1 - rate) / total, slip = rate / total;
        shares[columns] = shares[0];
        total = 0;
        for (size_t column = 0; column < columns; column++)
            total += shares[column] = ratios[first + column] * (stay * shares[column] + slip * shares[column + 1]);
        nats += log(total);
    }
    return nats;
}

sb_status sb_slip_nats(sb_scope *scope, const float *breaks, size_t frames, size_t columns, bool from_start,
                       double *nats, sb_error *err)
{
    float *ratios = NULL;
    double *shares = NULL, slipping = -INFINITY, even = 0;
    SB_NEW_IN(ratios, scope, frames, SB_TESTING_ORDER, err);
    SB_NEW_IN(shares, scope, columns + 1, SB_TESTING_ORDER, err);
    for (size_t i = 0; i < SB_COUNT(HEIGHTS); i++) {
        for (size_t frame = 0; frame < frames; frame++)
            ratios[frame] = expf(start_nats(breaks[frame], HEIGHTS[i]));
        for (size_t k = 0; k < SB_COUNT(SLIP_RATES); k++)
            slipping = fmax(slipping, slipping_nats(ratios, frames, columns, from_start, SLIP_RATES[k], shares));
        /* A seam in the specimen is a rival too, whatever its column. */
        even = fmax(even, slipping_nats(ratios, frames, columns, false, 0, shares));
        even = fmax(even, slipping_nats(ratios, frames, columns, true, 0, shares));
    }
    *nats = slipping - even;
    return SB_OK;
}
