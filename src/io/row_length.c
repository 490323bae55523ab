/* Tests a guessed square scan against its data. Patterns from neighbouring positions resemble each other, so in the
 * sequence of frames the resemblance comes back after just one row, and breaks where a row ends. */
#include <math.h>
#include <string.h>

#include "base/random.h"

#include "io/source.h"
#include "io/values.h"

/* Each frame is reduced to sums over a grid of cells, which see the bright field and the disk's shifts alike. */
enum { GRID = 4, CELLS = GRID * GRID, MOST_ROWS = 96 };
enum { LEAST_SIDE = 8, SAMPLE_ROWS = 12, LEAST_SAMPLE = 4096, MOST_ASPECT = 16 };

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

/* How much more the pattern changes across the row ends that a width implies than it usually does. */
typedef struct {
    double excess, error;
} seams;

static seams seams_of(const sample *s, size_t width, double along, double unrelated)
{
    return (seams){mean_distance(s, 1, width - 1 - s->first % width, width) - along,
                   unrelated / sqrt((double)s->count / (double)width)};
}

/* The next width that divides the frames and fits the sample twice, or 0. */
static size_t next_width(const sample *s, size_t side, size_t width)
{
    for (width = SB_MAX(width + 1, SB_MAX(4, side / MOST_ASPECT)); width <= s->count / 2; width++)
        if (s->stack->frames % width == 0)
            return width;
    return 0;
}

/* A lattice makes other widths line up too. But a fraction of the true width has seams where there is no break, and a
 * multiple comes after it. */
static size_t better_width(const sample *s, size_t side)
{
    const double unrelated = unrelated_distance(s), along = mean_distance(s, 1, 0, 1), down = mean_distance(s, side, 0, 1);
    const double noise = 3 * unrelated / sqrt((double)s->count); /* several standard errors of a mean distance */
    double sharpest = 0;
    for (size_t width = 0; (width = next_width(s, side, width));) {
        const seams found = seams_of(s, width, along, unrelated);
        sharpest = fmax(sharpest, found.excess - found.error);
    }
    for (size_t width = 0; (width = next_width(s, side, width));) {
        const seams found = seams_of(s, width, along, unrelated), guessed = seams_of(s, side, along, unrelated);
        const double d = mean_distance(s, width, 0, 1);
        const bool breaks = found.excess >= 0.7 * fmax(sharpest, guessed.excess);
        const bool lines_up = d < fmin(down, unrelated) - noise;
        /* In the true shape, a step down changes the pattern about as much as a step along. */
        const bool even = fabs(d - along) < 0.5 * (down - along);
        const bool guess_explains = width % side == 0 && guessed.excess > fmax(0.8 * found.excess, guessed.error);
        if (breaks && lines_up && even && !guess_explains)
            return width;
    }
    return 0;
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
