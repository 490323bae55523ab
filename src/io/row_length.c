/* Tests a guessed square scan against its data. Patterns from neighbouring positions resemble each other, so in the
 * sequence of frames the resemblance comes back after just one row, and breaks where a row ends. */
#include <math.h>

#include "base/random.h"

#include "io/source.h"
#include "io/values.h"

/* Each frame is reduced to sums over a grid of cells, which see the bright field and the disk's shifts alike. */
enum { GRID = 4, CELLS = GRID * GRID, LEAST_SIDE = 8, SAMPLE_ROWS = 16, LEAST_SAMPLE = 4096, MOST_ASPECT = 16 };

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
    double *values = (double *)(s->frames + (size_t)worker * s->worker_bytes);
    uint8_t *frames = (uint8_t *)(values + columns);
    SB_TRY(s->stack->read(s->stack, s->first + first, count, frames, err));
    for (size_t row = 0; row < count * rows; row++) {
        sb_values_or_zero(frames + row * columns * sb_type_bytes(s->stack->type), s->stack->type, columns, values);
        double *cells = s->cells[first + row / rows] + row % rows * GRID / rows * GRID;
        for (size_t cell = 0; cell < GRID; cell++) {
            double sum = 0;
            for (size_t column = cell * columns / GRID; column < (cell + 1) * columns / GRID; column++)
                sum += values[column];
            cells[cell] += sum;
        }
    }
    return SB_OK;
}

/* The L1 distance, in which one blank or flashing pattern counts for little. */
static double distance(const sample *s, size_t a, size_t b)
{
    double sum = 0;
    for (int cell = 0; cell < CELLS; cell++)
        sum += fabs(s->cells[a][cell] - s->cells[b][cell]);
    return sum;
}

/* Between frames i and i + lag, for i = first, first + stride, ... */
static double mean_distance(const sample *s, size_t lag, size_t first, size_t stride)
{
    double sum = 0, pairs = 0;
    for (size_t i = first; i + lag < s->count; i += stride, pairs++)
        sum += distance(s, i, i + lag);
    return sum / pairs;
}

/* Between frames that have nothing to do with each other. */
static double unrelated_distance(const sample *s)
{
    double sum = 0;
    uint64_t seed = 1;
    for (size_t i = 0; i < 4 * s->count; i++)
        sum += distance(s, i % s->count, sb_random(&seed) % s->count);
    return sum / (4 * (double)s->count);
}

/* Across the row ends that a width implies. */
static double seam_distance(const sample *s, size_t width)
{
    return mean_distance(s, 1, width - 1 - s->first % width, width);
}

static size_t better_width(const sample *s, size_t side)
{
    const double unrelated = unrelated_distance(s), along = mean_distance(s, 1, 0, 1);
    const double noise = 3 * unrelated / sqrt((double)s->count); /* several standard errors of a mean distance */
    const double down = mean_distance(s, side, 0, 1);
    size_t best = 0;
    double least = down - noise;
    for (size_t width = SB_MAX(4, side / MOST_ASPECT); width <= SB_MIN(side * MOST_ASPECT, s->count / 2); width++) {
        if (s->stack->frames % width != 0 || width == side)
            continue;
        const double d = mean_distance(s, width, 0, 1);
        /* A lattice also repeats along a row, but only a true row's end breaks the likeness of successive frames. */
        const bool has_seams = seam_distance(s, width) - along >= 0.5 * (seam_distance(s, side) - along);
        if (d < least && d < unrelated - noise && has_seams) {
            least = d;
            best = width;
        }
    }
    /* In a square scan, a step down changes the pattern about as much as a step along. */
    return best && down - along > 0.5 * (down - least) ? best : 0;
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
    *length = better_width(&s, side);
    return SB_OK;
}

sb_status sb_other_row_length(sb_source *source, size_t side, size_t *length, sb_error *err)
{
    sb_scope scope = {.host = source->scope.host};
    *length = 0;
    return side < LEAST_SIDE ? SB_OK : sb_scope_end(&scope, look(&scope, source->stack, side, length, err));
}
