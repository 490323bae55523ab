#include "read/order/lost_rows.h"

#include <complex.h>
#include <math.h>

#include "base/numbers.h"

/* A frame is foretold from the two above it or, if a row was lost, from the two above the lost one. */
enum { HISTORY_ROWS = 2 };
/* No trace counts as better known than this, so that one smooth ramp does not drown the rest. */
static const double LEAST_ERROR_POWER = 0.01;

typedef struct {
    float complex gains[HISTORY_ROWS];
    float error_power;
} predictor;

static float power_of(float complex value)
{
    return crealf(value) * crealf(value) + cimagf(value) * cimagf(value);
}

static double complex correlation(const float complex *values, size_t count, size_t lag)
{
    double complex sum = 0;
    for (size_t at = lag; at < count; at++)
        sum += values[at] * conjf(values[at - lag]);
    return sum / (double)(count - lag);
}

/* By least squares, from the correlation between the two frames and that of the foretold frame with each. */
static predictor make_predictor(double complex between, double complex nearer, double complex further)
{
    const double determinant = fmax(LEAST_ERROR_POWER, 1 - creal(between * conj(between)));
    const double complex gains[] = {(nearer - further * conj(between)) / determinant,
                                    (further - nearer * between) / determinant};
    return (predictor){
        .gains = {(float complex)gains[0], (float complex)gains[1]},
        .error_power = (float)fmax(LEAST_ERROR_POWER, 1 - creal(gains[0] * conj(nearer) + gains[1] * conj(further)))};
}

static float misfit(const predictor *p, float complex value, const float complex *above, size_t columns)
{
    return power_of(value - p->gains[0] * *above - p->gains[1] * *(above - columns)) / p->error_power;
}

/* Adds the log likelihood ratio of a lost row above each position; and to `if_lost`, for each row, what its sum would
 * be if the row above were indeed lost. */
static void add_odds(const float complex *values, size_t count, size_t columns, double *odds, double *if_lost)
{
    double complex r[HISTORY_ROWS + 2];
    for (size_t rows = 1; rows < SB_COUNT(r); rows++)
        r[rows] = correlation(values, count, rows * columns);
    const predictor sound = make_predictor(r[1], r[1], r[2]), lost = make_predictor(r[1], r[2], r[3]);
    const float offset = logf(sound.error_power / lost.error_power);
    for (size_t at = HISTORY_ROWS * columns; at < count; at++) {
        const float complex value = values[at], *above = values + at - columns;
        odds[at] += offset + misfit(&sound, value, above, columns) - misfit(&lost, value, above, columns);
        if (at >= (HISTORY_ROWS + 1) * columns)
            if_lost[at / columns] += offset + misfit(&sound, value, above - columns, columns) -
                                     misfit(&lost, value, above - columns, columns);
    }
}

/* The specimen sways the odds far more than noise does, so they are held against the least that the loss of any of
 * this scan's own rows would give. A loss shows in the one row's worth of frames that follows it. */
sb_status sb_doubt_rows(sb_scope *scope, const sb_traces *traces, const uint32_t *laid, size_t rows, size_t columns,
                        bool *doubtful, sb_error *err)
{
    const size_t count = rows * columns;
    float complex *values = NULL;
    double *odds = NULL, *if_lost = NULL, bound = 0, sum = 0;
    SB_NEW_IN(values, scope, count, SB_TESTING_ORDER, err);
    SB_NEW_IN(odds, scope, count + columns, SB_TESTING_ORDER, err);
    SB_NEW_IN(if_lost, scope, rows, SB_TESTING_ORDER, err);
    for (size_t k = 0; k < traces->count; k++) {
        const float *re = traces->re + k * traces->frames, *im = traces->im + k * traces->frames;
        for (size_t at = 0; at < count; at++)
            values[at] = re[laid[at]] + im[laid[at]] * I;
        add_odds(values, count, columns, odds, if_lost);
    }
    for (size_t row = HISTORY_ROWS + 1; row < rows; row++)
        bound = fmin(bound, if_lost[row]);
    for (size_t at = count; at-- > 0;) {
        sum += odds[at] - odds[at + columns];
        doubtful[at / columns] |= sum > bound;
    }
    return SB_OK;
}
