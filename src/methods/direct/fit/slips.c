#include "methods/direct/fit/slips.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "base/regression.h"
#include "math/scalar.h"
#include "read/order/traces.h"

#include "math/transfer.h"

/* Rows are judged in overlapping blocks. A block's unknowns are its moves: how far each row lies to the side of the one
 * before it, in steps. */
enum { MOVES = 63, OVERLAP = 16, BEND_ROWS = 4, NEWTON_STEPS = 8, MOST_SLIPS = 20 };
/* What a sound scan may have, rms and in steps: each row's own jitter, a random walk, and a steady slide. */
static const double JITTERS[] = {0, 0.1, 0.15, 0.22, 0.33, 0.5}, WALKS[] = {0.04, 0.1, 0.2}, SLIDE = 0.1;
/* The odds against each slip, and the evidence beyond them that is needed: with jitter allowed for, and without. */
static const double SLIP_NATS = 3, LEAST_SLIP_NATS = 2, LEAST_STEADY_NATS = 5;

typedef double matrix[MOVES][MOVES];

typedef struct {
    double nats;
    int sign; /* 1 for missed triggers, and -1 for extra ones */
    int count;
    int halves[MOST_SLIPS]; /* twice the move that each falls in; odd if it lies in a row, and so between two */
} slip_list;

typedef struct {
    const sb_neighbours *rows;
    size_t first;
    int count;
    double moves[MOVES];
    matrix covariance, precision, work; /* the first is that of the noise in the moves */
    slip_list slips;
    double gain_nats;
} block;

/* Returns the log of the determinant. The matrix must be positive definite. */
static double invert(matrix from, int count, matrix inverse)
{
    double log_determinant = 0;
    sb_whiten(from[0], MOVES, count);
    memset(inverse, 0, sizeof(matrix));
    for (int k = 0; k < count; k++) {
        log_determinant -= 2 * log(from[k][k]);
        for (int i = 0; i <= k; i++)
            for (int m = 0; m <= k; m++)
                inverse[i][m] += from[k][i] * from[k][m];
    }
    return log_determinant;
}

static void multiply(matrix by, const double *vector, int count, double *product)
{
    for (int i = 0; i < count; i++) {
        product[i] = 0;
        for (int k = 0; k < count; k++)
            product[i] += by[i][k] * vector[k];
    }
}

/* A pair of rows' log likelihood at a shift, and its first two derivatives; the second is negated. */
typedef struct {
    double nats, slope, bend;
} match;

static match agreement(const block *b, int row, int apart, double shift)
{
    const float complex *nats = sb_neighbour_nats(b->rows, b->first + (size_t)row, (size_t)apart);
    match sum = {0};
    for (size_t wave = 0; wave < b->rows->waves; wave++) {
        const double rate = sb_rad_per_step(b->rows, wave);
        const sb_c turned =
            sb_mul(sb_complex(crealf(nats[wave]), cimagf(nats[wave])), sb_phasor((float)(-rate * shift / (2 * SB_PI))));
        sum = (match){sum.nats + turned.re, sum.slope + rate * turned.im, sum.bend + rate * rate * turned.re};
    }
    return sum;
}

/* Adds to the log likelihood's slopes by the moves, and to its curvature in b->precision, what rows so far apart give.
 * Noise alone bends each pair's likelihood one way or the other, so the bends are first averaged over some rows. */
static void add_pairs(block *b, int apart, double *slopes)
{
    const int pairs = b->count + 1 - apart;
    double bends[MOVES] = {0};
    for (int row = 0; row < pairs; row++) {
        double shift = 0;
        for (int i = row; i < row + apart; i++)
            shift += b->moves[i];
        const match found = agreement(b, row, apart, shift);
        bends[row] = found.bend;
        for (int i = row; i < row + apart; i++)
            slopes[i] += found.slope;
    }
    for (int row = 0; row < pairs; row++) {
        const int top = SB_MAX(0, row - BEND_ROWS), end = SB_MIN(pairs, row + BEND_ROWS + 1);
        double bend = 0;
        for (int i = top; i < end; i++)
            bend += bends[i] / (end - top);
        for (int i = row; i < row + apart && bend > 0; i++)
            for (int k = row; k < row + apart; k++)
                b->precision[i][k] += bend;
    }
}

static void find_slopes(block *b, double *slopes)
{
    memset(slopes, 0, MOVES * sizeof *slopes);
    memset(b->precision, 0, sizeof b->precision);
    for (int apart = 1; apart <= SB_NEIGHBOURS; apart++)
        add_pairs(b, apart, slopes);
}

static void invert_precision(block *b, double damping)
{
    memcpy(b->work, b->precision, sizeof b->work);
    for (int i = 0; i < b->count; i++)
        b->work[i][i] += damping;
    invert(b->work, b->count, b->covariance);
}

/* Climbs in short steps, held near zero so that a lattice cannot draw a row on by a period. A last step is not held. */
static void measure_moves(block *b)
{
    const double hold = 3, stride = 0.7, longest = 0.4, least_precision = 0.1;
    double slopes[MOVES], change[MOVES] = {0};
    for (int step = 1; step < NEWTON_STEPS; step++) {
        find_slopes(b, slopes);
        for (int i = 0; i < b->count; i++)
            slopes[i] -= hold * b->moves[i];
        invert_precision(b, hold);
        multiply(b->covariance, slopes, b->count, change);
        for (int i = 0; i < b->count; i++)
            b->moves[i] += fmax(-longest, fmin(longest, stride * change[i]));
    }
    find_slopes(b, slopes);
    invert_precision(b, least_precision);
    multiply(b->covariance, slopes, b->count, change);
    for (int i = 0; i < b->count; i++)
        b->moves[i] += change[i];
}

/* Returns the moves' log likelihood in a sound scan, and leaves their precision and its product with them. */
static double weigh_sound(block *b, double jitter, double walk, double *pulls)
{
    for (int i = 0; i < b->count; i++)
        for (int k = 0; k <= i; k++)
            b->work[i][k] = b->covariance[i][k] + SLIDE * SLIDE +
                            (i == k       ? walk * walk + 2 * jitter * jitter
                             : i == k + 1 ? -jitter * jitter
                                          : 0);
    double nats = -invert(b->work, b->count, b->precision) / 2;
    multiply(b->precision, b->moves, b->count, pulls);
    for (int i = 0; i < b->count; i++)
        nats -= pulls[i] * b->moves[i] / 2;
    return nats;
}

/* Adds the likeliest slip, and then others for as long as they help. */
static void add_slips(const block *b, const double *sound_pulls, slip_list *slips)
{
    double pulls[MOVES];
    memcpy(pulls, sound_pulls, sizeof pulls);
    while (slips->count < MOST_SLIPS) {
        double most = -INFINITY;
        int best = 0;
        for (int half = 0; half < 2 * b->count - 1; half++) {
            const int i = half / 2, k = (half + 1) / 2;
            const double nats = slips->sign * (pulls[i] + pulls[k]) / 2 - SLIP_NATS -
                                (b->precision[i][i] + b->precision[k][k] + 2 * b->precision[i][k]) / 8;
            best = nats > most ? half : best;
            most = fmax(most, nats);
        }
        if (slips->count && most < 0)
            return;
        slips->nats += most;
        slips->halves[slips->count++] = best;
        for (int i = 0; i < b->count; i++)
            pulls[i] -= slips->sign * (b->precision[i][best / 2] + b->precision[i][(best + 1) / 2]) / 2;
    }
}

/* The log likelihood of slips and a steady slide that together come as far as the moves do, without any jitter. */
static double steady_nats(const block *b, const slip_list *slips)
{
    double moves[MOVES] = {0}, slide = -slips->sign * slips->count, sum = 0;
    for (int i = 0; i < 2 * slips->count; i++)
        moves[(slips->halves[i / 2] + i % 2) / 2] += slips->sign / 2.0;
    for (int i = 0; i < b->count; i++)
        slide += b->moves[i];
    for (int row = 0; row < b->count; row++) {
        double shift = 0;
        for (int apart = 1; apart <= SB_MIN(SB_NEIGHBOURS, b->count - row); apart++) {
            shift += moves[row + apart - 1] + slide / b->count;
            sum += agreement(b, row, apart, shift).nats;
        }
    }
    return sum - SLIP_NATS * slips->count;
}

static sb_status judge_block(void *blocks, size_t index, int worker, sb_error *err)
{
    block *b = (block *)blocks + index;
    double sound_nats = -INFINITY, pulls[MOVES] = {0};
    measure_moves(b);
    b->slips.nats = -INFINITY;
    for (size_t i = 0; i < SB_COUNT(JITTERS) * SB_COUNT(WALKS); i++) {
        const double nats = weigh_sound(b, JITTERS[i / SB_COUNT(WALKS)], WALKS[i % SB_COUNT(WALKS)], pulls);
        sound_nats = fmax(sound_nats, nats);
        for (int sign = -1; sign <= 1; sign += 2) {
            slip_list slips = {.nats = nats, .sign = sign};
            add_slips(b, pulls, &slips);
            b->slips = slips.nats > b->slips.nats ? slips : b->slips;
        }
    }
    /* In rows that hold little signal the climb follows the noise, and the moves seem surer than they are. */
    const bool borne_out = steady_nats(b, &b->slips) > steady_nats(b, &(slip_list){0}) + LEAST_STEADY_NATS;
    b->gain_nats = borne_out ? b->slips.nats - sound_nats : 0;
    return SB_OK;
}

sb_status sb_find_slips(sb_scope *scope, const sb_neighbours *rows, int *slips, sb_error *err)
{
    const size_t moves = SB_MIN(MOVES, rows->lines - 1), spare = rows->lines - 1 - moves;
    const size_t count = 1 + sb_div_up(spare, MOVES - OVERLAP);
    block *blocks = NULL;
    SB_NEW_IN(blocks, scope, count, SB_TESTING_ORDER, err);
    for (size_t i = 0; i < count; i++) {
        blocks[i].rows = rows;
        blocks[i].first = i ? spare * i / (count - 1) : 0;
        blocks[i].count = (int)moves;
    }
    SB_TRY(sb_parallel(scope->host, count, judge_block, blocks, err));
    for (size_t i = 0; i < count; i++) {
        const block *b = &blocks[i];
        /* Each half of an overlap is the nearer block's. */
        const size_t top = i ? (b[-1].first + moves + b->first) / 2 : 0;
        const size_t bottom = i + 1 < count ? (b->first + moves + b[1].first) / 2 : rows->lines;
        for (int k = 0; k < b->slips.count && b->gain_nats > LEAST_SLIP_NATS + log((double)count); k++) {
            const size_t row = b->first + (size_t)(b->slips.halves[k] + 1) / 2;
            slips[row] += row >= top && row < bottom ? b->slips.sign : 0;
        }
    }
    return SB_OK;
}
