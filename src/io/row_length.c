/* Tests a guessed square scan against its data. Patterns from neighbouring positions resemble each other, so in the
 * sequence of frames the resemblance comes back after just one row, and breaks where a row ends. */
#include <math.h>
#include <string.h>

#include "io/source.h"
#include "io/values.h"

/* Each frame is reduced to sums over a grid of cells, which see the bright field and the disk's shifts alike. */
enum { GRID = 12, CELLS = GRID * GRID, MOST_ROWS = 96 };
enum { LEAST_SIDE = 8, SAMPLE_ROWS = 12, LEAST_SAMPLE = 4096, MOST_FACTOR = 4 };

typedef struct {
    sb_stack *stack;
    size_t first, count, batch;
    uint8_t *frames; /* for each worker, a batch and then one detector row of doubles */
    size_t worker_bytes;
    double (*cells)[CELLS];
} sample;

static sb_status reduce_batch(void *job, size_t index, int worker, sb_error *err)
{
    const sample *s = job;
    const size_t first = index * s->batch, count = SB_MIN(s->batch, s->count - first);
    const size_t rows = (size_t)s->stack->size[0], columns = (size_t)s->stack->size[1];
    const size_t row_bytes = columns * sb_type_bytes(s->stack->type);
    double *sums = (double *)(s->frames + (size_t)worker * s->worker_bytes);
    uint8_t *frames = (uint8_t *)(sums + columns);
    SB_TRY(s->stack->read(s->stack, s->first + first, count, frames, err));
    for (size_t band = 0; band < count * GRID; band++) {
        memset(sums, 0, columns * sizeof *sums);
        for (size_t row = band * rows / GRID; row < (band + 1) * rows / GRID; row += sb_div_up(rows, MOST_ROWS))
            sb_add_values(frames + row * row_bytes, s->stack->type, columns, sums);
        for (size_t column = 0; column < columns; column++)
            s->cells[first + band / GRID][band % GRID * GRID + column * GRID / columns] += sums[column];
    }
    return SB_OK;
}

/* Leaves each frame's departure from the mean, at unit length, so that a blank or flashing one counts like any other.
 */
static void normalise(const sample *s)
{
    double mean[CELLS] = {0};
    for (size_t i = 0; i < s->count; i++)
        for (int cell = 0; cell < CELLS; cell++)
            mean[cell] += s->cells[i][cell] / (double)s->count;
    for (size_t i = 0; i < s->count; i++) {
        double *cells = s->cells[i], power = 0;
        for (int cell = 0; cell < CELLS; cell++) {
            cells[cell] -= mean[cell];
            power += cells[cell] * cells[cell];
        }
        for (int cell = 0; cell < CELLS && power > 0; cell++)
            cells[cell] /= sqrt(power);
    }
}

typedef struct {
    double mean, spread;
} likeness;

/* The correlation of frames i and i + lag, for i = first, first + stride, ... */
static likeness likeness_at(const sample *s, size_t lag, size_t first, size_t stride)
{
    double sum = 0, squares = 0, pairs = 0;
    for (size_t i = first; i + lag < s->count; i += stride, pairs++) {
        double product = 0;
        for (int cell = 0; cell < CELLS; cell++)
            product += s->cells[i][cell] * s->cells[i + lag][cell];
        sum += product;
        squares += product * product;
    }
    return (likeness){sum / pairs, sqrt(fmax(0, squares - sum * sum / pairs) / pairs)};
}

/* How much less alike successive frames surely are where rows of this width would end. */
static double break_at(const sample *s, size_t width, likeness along)
{
    const double at_ends = likeness_at(s, 1, width - 1 - s->first % width, width).mean;
    return fmax(0, along.mean - at_ends - 2 * along.spread * sqrt((double)width / (double)s->count));
}

/* In the true shape, frames a row apart are about as alike as successive ones. A lattice makes other widths line up as
 * well or better, so more than that earns nothing; what does is a break at the rows' ends. */
static size_t better_width(const sample *s, size_t side)
{
    const likeness along = likeness_at(s, 1, 0, 1);
    const double noise = 5 * along.spread / sqrt((double)s->count), full = 1.2 * along.mean;
    if (along.mean < 1.5 * noise) /* as in vacuum, or where the step is too long for neighbours to be alike */
        return 0;
    const double guessed = fmin(likeness_at(s, side, 0, 1).mean, full), margin = fmax(noise, 0.15 * along.mean);
    if (guessed > along.mean - margin)
        return 0;
    const bool guess_fails = guessed < 0.25 * along.mean;
    size_t best = 0;
    double to_beat = guessed + break_at(s, side, along) + margin;
    for (size_t width = SB_MAX(LEAST_SIDE, side / MOST_FACTOR); width <= side * MOST_FACTOR; width++) {
        const double down = s->stack->frames % width ? 0 : likeness_at(s, width, 0, 1).mean;
        if (down < 0.5 * along.mean || down > 1.6 * along.mean || fmin(down, full) < guessed + margin)
            continue;
        const double breaks = break_at(s, width, along), support = fmin(down, full) + breaks;
        if ((breaks > 0 || guess_fails) && support > to_beat) {
            best = width;
            to_beat = 1.1 * support; /* its multiples are about as good */
        }
    }
    return best;
}

static sb_status look(sb_scope *scope, sb_stack *stack, size_t side, size_t *length, sb_error *err)
{
    sample s = {.stack = stack, .count = SB_MIN(stack->frames, SB_MAX(LEAST_SAMPLE, SAMPLE_ROWS * side))};
    s.first = (stack->frames - s.count) / 2;
    s.batch = sb_div_up((size_t)256 << 10, sb_frame_bytes(stack));
    s.worker_bytes = sb_round_up((size_t)stack->size[1] * sizeof(double) + s.batch * sb_frame_bytes(stack), 64);
    SB_NEW_IN(s.frames, scope, (size_t)scope->host->threads * s.worker_bytes, "checking the scan's shape", err);
    SB_NEW_IN(s.cells, scope, s.count, "checking the scan's shape", err);
    SB_TRY(sb_parallel(scope->host, sb_div_up(s.count, s.batch), reduce_batch, &s, err));
    normalise(&s);
    *length = better_width(&s, side);
    return SB_OK;
}

sb_status sb_other_row_length(sb_source *source, size_t side, size_t *length, sb_error *err)
{
    sb_scope scope = {.host = source->scope.host};
    *length = 0;
    return side < LEAST_SIDE ? SB_OK : sb_scope_end(&scope, look(&scope, source->stack, side, length, err));
}
