/* Finds the length of a scan's rows in its frames, from two kinds of evidence. Frames a row apart are neighbours, so
 * they are alike. In a crystal so are frames at many other distances; but there each frame can be foretold from the
 * last few, except where a row starts. */
#include <math.h>

#include "base/regression.h"
#include "read/order/breaks.h"
#include "read/order/features.h"
#include "read/order/verdict.h"
#include "read/source.h"

enum { LEAST_SIDE = 12, LEAST_WIDTH = 8, MOST_FACTOR = 4, MOST_WIDTHS = 256 };
enum { FIRST_ROWS = 12, LEAST_SAMPLE = 4096, MOST_SAMPLE = 32768 };
static const size_t MOST_SAMPLE_BYTES = (size_t)2 << 30;

/* ---- How alike frames are at a distance ---- */

enum { FIRST_FAR_LAG = 5, FAR_LAGS = 44 }; /* too far apart to be neighbours */

typedef struct {
    const sb_traces *traces;
    double weights[SB_FEATURES], usual, spread;
} likeness;

/* For noise, this is about 1. */
static double coherence_at(const sb_traces *traces, size_t trace, size_t lag)
{
    const sb_frame_pairs pairs = {.partner = lag, .length = traces->frames - lag, .rows = 1};
    return sb_traces_coherence(traces, trace, &pairs) * (double)pairs.length;
}

/* In spreads above what is usual for frames that are not neighbours. */
static double likeness_at(const likeness *l, size_t lag)
{
    double total = 0;
    for (size_t k = 0; k < SB_FEATURES; k++)
        total += l->weights[k] * coherence_at(l->traces, k, lag);
    return (total - l->usual) / l->spread;
}

/* The upper of the two middle values. */
static double median(double far[FAR_LAGS])
{
    return sb_quantile(far, FAR_LAGS, (FAR_LAGS + 1.0) / 2 / (FAR_LAGS - 1));
}

/* Features that resemble their neighbours along the rows weigh more. */
static likeness prepare_likeness(const sb_traces *traces)
{
    likeness l = {.traces = traces, .spread = 1};
    double noise = 0, far[FAR_LAGS];
    for (size_t k = 0; k < SB_FEATURES; k++) {
        const double excess = fmax(0, (coherence_at(traces, k, 1) + coherence_at(traces, k, 2)) / 2 - 1);
        l.weights[k] = 0.2 + excess / (excess + 4);
        noise += l.weights[k] * l.weights[k];
    }
    for (size_t i = 0; i < FAR_LAGS; i++)
        far[i] = likeness_at(&l, FIRST_FAR_LAG + i);
    l.usual = median(far);
    for (size_t i = 0; i < FAR_LAGS; i++)
        far[i] = fabs(far[i] - l.usual);
    l.spread = fmax(1.48 * median(far), sqrt(noise));
    return l;
}

/* ---- Where the sequence breaks ---- */

/* In spreads. `first` is the sample's place in the scan. */
static double break_at(const float *breaks, size_t count, size_t first, size_t width)
{
    double sum = 0, rows = 0;
    for (size_t i = sb_round_up(first + 1, width) - first; i < count; i += width, rows++)
        sum += breaks[i];
    return sum / sqrt(fmax(1, rows));
}

/* ---- The verdict ---- */

typedef struct {
    size_t count, widths[MOST_WIDTHS]; /* the guess comes first */
    double scores[MOST_WIDTHS];
} contest;

/* The guess if it beats all other widths, the best of them if that beats the guess, and otherwise 0. The bounds were
 * set on simulated scans, so that noise and lattices do not overturn a true square. */
static size_t winner(const contest *c)
{
    size_t best = 0, close = 0;
    for (size_t i = 1; i < c->count; i++)
        best = c->scores[i] > c->scores[best] ? i : best;
    const double enough = c->scores[best] - fmax(3, 0.1 * c->scores[best]);
    for (size_t i = 0; i < c->count; i++)
        close += c->scores[i] > enough;
    return c->scores[best] > 7 && (c->scores[0] <= enough || close == 1) ? c->widths[best] : 0;
}

static void score_likeness(const likeness *l, size_t frames, size_t side, contest *c)
{
    *c = (contest){1, {side}, {0}};
    for (size_t width = SB_MAX(LEAST_WIDTH, side / MOST_FACTOR); width <= side * MOST_FACTOR; width++)
        if (frames % width == 0 && width != side && c->count < MOST_WIDTHS)
            c->widths[c->count++] = width;
    /* To be more alike than neighbours in a row are is the sign of a lattice, and earns nothing. */
    const double along = likeness_at(l, 1);
    for (size_t i = 0; i < c->count; i++)
        c->scores[i] = fmax(0, fmin(along, likeness_at(l, c->widths[i])));
}

typedef struct {
    size_t width;
    bool is_tile;
} finding;

/* Where every second row runs backwards, only rows an even number apart are alike. Returns the length of such rows, if
 * it is the side or a part of the width that was found; or 0. */
static size_t find_serpentine(const sb_traces *traces, size_t first, size_t side, size_t width)
{
    const size_t lengths[] = {side, width % 2 ? 0 : width / 2, width % 4 ? 0 : width / 4};
    size_t best = 0;
    double most = 0;
    for (size_t i = 0; i < SB_COUNT(lengths); i++) {
        if (lengths[i] < LEAST_SIDE)
            continue;
        const size_t start = sb_round_up(first, lengths[i]) - first;
        const double nats = sb_serpentine_likeness(traces, start, lengths[i], &(bool){false});
        best = nats > most ? lengths[i] : best;
        most = fmax(most, nats);
    }
    return best;
}

static sb_status look(sb_scope *scope, sb_frames *stack, size_t side, size_t count, bool quick, finding *found,
                      sb_error *err)
{
    const size_t first = (stack->count - count) / 2 / side * side;
    sb_traces traces;
    float *breaks = NULL;
    SB_TRY(sb_traces_create(scope, count, SB_FEATURES, &traces, err));
    SB_NEW_IN(breaks, scope, count, SB_TESTING_ORDER, err);
    const sb_feature_sample sample = {.first = first, .box.size = {stack->size[0], stack->size[1]}, .quick = quick};
    SB_TRY(sb_features_read(scope->host, stack, &sample, &traces, err));
    sb_traces_standardise(&traces);
    contest c;
    const likeness l = prepare_likeness(&traces);
    score_likeness(&l, stack->count, side, &c);
    SB_TRY(sb_poll(scope->host, err));
    SB_TRY(sb_traces_broad_breaks(scope->host, &traces, breaks, err));
    for (size_t i = 0; i < c.count; i++)
        c.scores[i] += 1.5 * break_at(breaks, count, first, c.widths[i]);
    const size_t width = winner(&c);
    const size_t turning = find_serpentine(&traces, first, side, width);
    /* A lattice can mirror rows that were cut in the wrong places, but then they break only where the true ones do. */
    if (turning && (!width || break_at(breaks, count, first, width) < break_at(breaks, count, first, turning) + 2))
        *found = (finding){.width = turning};
    else
        *found = (finding){.width = width, .is_tile = width && width < side && sb_repeats_tile(&traces, side, width)};
    return SB_OK;
}

/* A second look takes more frames, and all of their pixels. */
sb_status sb_row_length(sb_source *source, size_t side, size_t *length, sb_error *err)
{
    sb_frames *stack = source->stack;
    sb_scope scope = {.host = source->scope.host};
    *length = side == 1;
    if (side < LEAST_SIDE)
        return SB_OK;
    const size_t few = SB_MIN(stack->count, SB_MAX(LEAST_SAMPLE, FIRST_ROWS * side));
    const size_t room = SB_MIN(MOST_SAMPLE, sb_features_room(scope.host));
    const size_t many = SB_MIN(SB_MIN(stack->count, room), MOST_SAMPLE_BYTES / sb_frame_bytes(stack));
    finding found = {0};
    SB_TRY(sb_scope_end(&scope, look(&scope, stack, side, few, many > few, &found, err)));
    if (!found.width && many > few)
        SB_TRY(sb_scope_end(&scope, look(&scope, stack, side, many, false, &found, err)));
    *length = found.is_tile ? 0 : found.width;
    return SB_OK;
}
