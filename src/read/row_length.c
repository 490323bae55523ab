/* Finds the length of a scan's rows in its frames, from two kinds of evidence. Frames a row apart are neighbours, so
 * they are alike. In a crystal so are frames at many other distances; but there each frame can be foretold from the
 * last few, except where a row starts. */
#include <math.h>
#include <string.h>

#include "base/regression.h"
#include "read/row_features.h"
#include "read/source.h"

enum { LEAST_SIDE = 12, LEAST_WIDTH = 8, MOST_FACTOR = 4, MOST_WIDTHS = 256 };
enum { FIRST_ROWS = 12, LEAST_SAMPLE = 4096, MOST_SAMPLE = 32768, BYTES_FOR_A_FRAME = 1600 };
static const size_t MOST_SAMPLE_BYTES = (size_t)2 << 30;

/* ---- How alike frames are at a distance ---- */

enum { FIRST_FAR_LAG = 5, FAR_LAGS = 44 }; /* too far apart to be neighbours */

typedef struct {
    const sb_features *x;
    size_t count;
    double weights[SB_FEATURES], usual, spread;
} likeness;

/* The sum of a[i] times the conjugate of b[i]. */
static sb_features correlate(const sb_features *a, const sb_features *b, size_t count)
{
    sb_features sum = {{0}, {0}};
    for (size_t i = 0; i < count; i++)
        for (int k = 0; k < SB_FEATURES; k++) {
            sum.re[k] += a[i].re[k] * b[i].re[k] + a[i].im[k] * b[i].im[k];
            sum.im[k] += a[i].im[k] * b[i].re[k] - a[i].re[k] * b[i].im[k];
        }
    return sum;
}

static float power_of(const sb_features *x, int k)
{
    return x->re[k] * x->re[k] + x->im[k] * x->im[k];
}

/* In spreads above what is usual for frames that are not neighbours. */
static double likeness_at(const likeness *l, size_t lag)
{
    const sb_features sum = correlate(l->x, l->x + lag, l->count - lag);
    double total = 0;
    for (int k = 0; k < SB_FEATURES; k++)
        total += l->weights[k] * power_of(&sum, k) / (double)(l->count - lag);
    return (total - l->usual) / l->spread;
}

/* The upper of the two middle values. */
static double median(double far[FAR_LAGS])
{
    return sb_quantile(far, FAR_LAGS, (FAR_LAGS + 1.0) / 2 / (FAR_LAGS - 1));
}

/* Features that resemble their neighbours along the rows weigh more. For noise, a squared correlation is about 1. */
static likeness prepare_likeness(const sb_features *x, size_t count)
{
    likeness l = {.x = x, .count = count, .spread = 1};
    const sb_features one = correlate(x, x + 1, count - 1), two = correlate(x, x + 2, count - 2);
    double noise = 0, far[FAR_LAGS];
    for (int k = 0; k < SB_FEATURES; k++) {
        const double excess = fmax(0, (power_of(&one, k) + power_of(&two, k)) / (2.0 * (double)count) - 1);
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

static double distance(const likeness *l, size_t first, size_t count, size_t lag)
{
    double total = 0;
    for (const sb_features *a = l->x + first, *b = a + lag; a < l->x + first + count; a++, b++)
        for (int k = 0; k < SB_FEATURES; k++) {
            const float re = a->re[k] - b->re[k], im = a->im[k] - b->im[k];
            total += l->weights[k] * (re * re + im * im);
        }
    return total / (double)count;
}

/* Simulated scans often repeat one tile, whose seams pass for the ends of shorter rows. It shows in that frames a tile
 * apart differ less within one of the square's rows than from one to the next. */
static bool is_tile(const likeness *l, size_t width, size_t side)
{
    double sum = 0, squares = 0, rows = 0;
    for (size_t start = 0; start + side + width <= l->count; start += side, rows++) {
        const double rise = distance(l, start + side - width, width, width) - distance(l, start, side - width, width);
        sum += rise;
        squares += rise * rise;
    }
    return sum > 3.5 * sqrt(fmax(0, squares - sum * sum / rows));
}

/* ---- Where the sequence breaks ---- */

enum { ORDER = 12, REACH = 12, EDGE = ORDER + REACH };

/* One step of Burg's method. ahead[i] is the error in foretelling a frame from those before it, and behind[i] that in
 * telling an earlier frame from those after it. Each step takes in one more frame. */
static void predict_further(sb_features *restrict ahead, sb_features *restrict behind, size_t count,
                            float errors[SB_FEATURES])
{
    sb_features gain = correlate(ahead, behind, count);
    for (int k = 0; k < SB_FEATURES; k++)
        errors[k] = 1e-20F;
    for (size_t i = 0; i < count; i++)
        for (int k = 0; k < SB_FEATURES; k++)
            errors[k] += power_of(&ahead[i], k) + power_of(&behind[i], k);
    for (int k = 0; k < SB_FEATURES; k++) {
        gain.re[k] *= 2 / errors[k];
        gain.im[k] *= 2 / errors[k];
        errors[k] *= (1 - power_of(&gain, k)) / (2 * (float)count);
    }
    for (size_t i = 0; i < count; i++)
        for (int k = 0; k < SB_FEATURES; k++) {
            const float a_re = ahead[i].re[k], a_im = ahead[i].im[k], b_re = behind[i].re[k], b_im = behind[i].im[k];
            ahead[i].re[k] -= gain.re[k] * b_re - gain.im[k] * b_im;
            ahead[i].im[k] -= gain.re[k] * b_im + gain.im[k] * b_re;
            behind[i].re[k] -= gain.re[k] * a_re + gain.im[k] * a_im;
            behind[i].im[k] -= gain.re[k] * a_im - gain.im[k] * a_re;
        }
}

/* How much harder each frame is to tell from those before it than from those after it. `room` holds twice the features.
 */
static void find_surprise(const sb_features *x, size_t count, sb_features *room, double *surprise)
{
    sb_features *ahead = memcpy(room, x, count * sizeof *x), *behind = memcpy(room + count, x, count * sizeof *x);
    float errors[SB_FEATURES];
    for (size_t order = 1; order <= ORDER; order++)
        predict_further(ahead + order, behind, count - order, errors);
    for (int k = 0; k < SB_FEATURES; k++) {
        const double foretold = fmax(0, 1 - errors[k] - (double)ORDER / (double)count);
        const double weight = foretold / (foretold + 0.05) / fmax(errors[k], 1e-4);
        for (size_t i = ORDER; i < count - ORDER; i++)
            surprise[i] += weight * (power_of(&ahead[i], k) - power_of(&behind[i], k));
    }
}

/* Surprise rises after a break and falls before it. Leaves the signs of a break before each frame at unit spread. */
static void find_breaks(const double *surprise, size_t count, double *breaks)
{
    double power = 1e-30;
    for (size_t i = EDGE; i < count - EDGE; i++) {
        for (size_t j = REACH; j-- > 0;)
            breaks[i] = 0.84 * breaks[i] + surprise[i + j] - surprise[i - 1 - j];
        power += breaks[i] * breaks[i] / (double)(count - 2 * (size_t)EDGE);
    }
    for (size_t i = 0; i < count; i++)
        breaks[i] /= sqrt(power);
}

/* In spreads. `first` is the sample's place in the scan. */
static double break_at(const double *breaks, size_t count, size_t first, size_t width)
{
    double sum = 0, rows = 0;
    for (size_t i = sb_round_up(first + EDGE, width) - first; i < count - EDGE; i += width, rows++)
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

static sb_status look(sb_scope *scope, sb_frames *stack, size_t side, size_t count, bool quick, finding *found,
                      sb_error *err)
{
    const size_t first = (stack->count - count) / 2 / side * side;
    sb_features *x = NULL;
    double *surprise = NULL;
    SB_NEW_IN(x, scope, 3 * count, "checking the scan's shape", err);
    SB_NEW_IN(surprise, scope, 2 * count, "checking the scan's shape", err);
    SB_TRY(sb_features_read(scope, stack, first, count, quick, x, err));
    contest c;
    const likeness l = prepare_likeness(x, count);
    score_likeness(&l, stack->count, side, &c);
    SB_TRY(sb_poll(scope->host, err));
    find_surprise(x, count, x + count, surprise);
    find_breaks(surprise, count, surprise + count);
    for (size_t i = 0; i < c.count; i++)
        c.scores[i] += 1.5 * break_at(surprise + count, count, first, c.widths[i]);
    const size_t width = winner(&c);
    *found = (finding){width, width && width < side && is_tile(&l, width, side)};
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
    const size_t room = SB_MIN(MOST_SAMPLE, sb_room_bytes(scope.host) / 2 / BYTES_FOR_A_FRAME);
    const size_t many = SB_MIN(SB_MIN(stack->count, room), MOST_SAMPLE_BYTES / sb_frame_bytes(stack));
    finding found = {0};
    SB_TRY(sb_scope_end(&scope, look(&scope, stack, side, few, many > few, &found, err)));
    if (!found.width && many > few)
        SB_TRY(sb_scope_end(&scope, look(&scope, stack, side, many, false, &found, err)));
    *length = found.is_tile ? 0 : found.width;
    return SB_OK;
}
