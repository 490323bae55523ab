#include "read/order/features.h"

#include <math.h>
#include <string.h>

#include "base/values.h"

/* Frames are first summed over a grid of cells. */
enum { GRID = 12, CELLS = GRID * GRID, MOST_CYCLES = 5, PILOT_FRAMES = 32, QUICK_ROWS = 96, TRANSFORM_FRAMES = 128 };
enum { BYTES_FOR_A_FRAME = 1024 };

typedef struct {
    float re[SB_FEATURES], im[SB_FEATURES];
} features;

typedef struct {
    sb_frames *stack;
    sb_region box;
    size_t first, count, batch, row_step;
    uint8_t *room; /* for each worker, one detector row of doubles and then a batch */
    size_t worker_bytes;
    uint8_t *band_of[2]; /* each detector row's and column's place in the grid */
    float (*cells)[CELLS];
    float mean[CELLS], scale[CELLS];
    features waves[CELLS];
    sb_traces *traces;
} sample;

/* Bands of equal intensity put most cells in the disk, whatever its size and place. A hot pixel raises one line only,
 * so each line counts for no more than the next. */
static void divide(double *profile, size_t size, uint8_t *band_of)
{
    double total = 0, before = 0;
    for (size_t i = 0; i < size; i++)
        total += profile[i] = fmax(1e-30, fmin(profile[i], profile[i + 1 < size ? i + 1 : i - (i > 0)]));
    for (size_t i = 0; i < size; before += profile[i++])
        band_of[i] = (uint8_t)fmin(GRID - 1, GRID * (before + profile[i] / 2) / total);
}

static const uint8_t *box_row(const sample *s, const uint8_t *frame, size_t row)
{
    const size_t pixel = (s->box.first[0] + row) * s->stack->size[1] + s->box.first[1];
    return frame + pixel * sb_type_bytes(s->stack->type);
}

static sb_status lay_grid(sb_scope *scope, sample *s, sb_error *err)
{
    const size_t rows = (size_t)s->box.size[0], columns = (size_t)s->box.size[1];
    double *values = (double *)s->room, *profiles = NULL;
    uint8_t *frame = (uint8_t *)(values + s->stack->size[1]);
    SB_NEW_IN(profiles, scope, rows + columns, SB_TESTING_ORDER, err);
    SB_NEW_IN(s->band_of[0], scope, rows + columns, SB_TESTING_ORDER, err);
    for (size_t i = 0; i < SB_MIN(PILOT_FRAMES, s->count); i++) {
        SB_TRY(s->stack->read(s->stack, s->first + i, 1, frame, err));
        for (size_t row = 0; row < rows; row++) {
            memset(values, 0, columns * sizeof *values);
            sb_add_values(box_row(s, frame, row), s->stack->type, columns, values);
            for (size_t column = 0; column < columns; column++) {
                profiles[row] += values[column];
                profiles[rows + column] += values[column];
            }
        }
        SB_TRY(sb_poll(scope->host, err));
    }
    divide(profiles, rows, s->band_of[0]);
    divide(profiles + rows, columns, s->band_of[1] = s->band_of[0] + rows);
    return SB_OK;
}

static void sum_cells(const sample *s, const uint8_t *frame, double *sums, float *cells)
{
    const size_t rows = (size_t)s->box.size[0], columns = (size_t)s->box.size[1];
    for (size_t row = 0; row < rows;) {
        const size_t band = s->band_of[0][row];
        double in_band[GRID] = {0};
        memset(sums, 0, columns * sizeof *sums);
        for (; row < rows && s->band_of[0][row] == band; row += s->row_step)
            sb_add_values(box_row(s, frame, row), s->stack->type, columns, sums);
        for (size_t column = 0; column < columns; column++)
            in_band[s->band_of[1][column]] += sums[column];
        for (size_t i = 0; i < GRID; i++)
            cells[band * GRID + i] = (float)in_band[i];
    }
}

static sb_status read_batch(void *job, size_t index, int worker, sb_error *err)
{
    const sample *s = job;
    const size_t first = index * s->batch, count = SB_MIN(s->batch, s->count - first);
    double *sums = (double *)(s->room + (size_t)worker * s->worker_bytes);
    uint8_t *frames = (uint8_t *)(sums + s->stack->size[1]);
    SB_TRY(s->stack->read(s->stack, s->first + first, count, frames, err));
    for (size_t i = 0; i < count; i++)
        sum_cells(s, frames + i * sb_frame_bytes(s->stack), sums, s->cells[first + i]);
    return SB_OK;
}

/* A flickering pixel's cell weighs no more than another, and a dark cell weighs little. */
static void weigh_cells(sample *s)
{
    double sums[CELLS] = {0}, powers[CELLS] = {0}, logs = 0, lit = 0;
    for (size_t i = 0; i < s->count; i++)
        for (int cell = 0; cell < CELLS; cell++) {
            const double change = s->cells[i][cell] - s->cells[0][cell];
            sums[cell] += change;
            powers[cell] += change * change;
        }
    for (int cell = 0; cell < CELLS; cell++) {
        const double mean = sums[cell] / (double)s->count;
        s->mean[cell] = s->cells[0][cell] + (float)mean;
        powers[cell] = powers[cell] / (double)s->count - mean * mean;
        logs += powers[cell] > 0 ? log(powers[cell]) : 0;
        lit += powers[cell] > 0;
    }
    for (int cell = 0; cell < CELLS; cell++)
        s->scale[cell] = powers[cell] > 0 ? (float)(1 / sqrt(powers[cell] + exp(logs / lit))) : 0;
}

static void make_waves(features waves[CELLS])
{
    float turns[GRID][2];
    for (int steps = 0; steps < GRID; steps++) {
        turns[steps][0] = (float)cos(2 * SB_PI * steps / GRID);
        turns[steps][1] = (float)sin(2 * SB_PI * steps / GRID);
    }
    for (int down = 0, k = 0; down <= MOST_CYCLES; down++)
        for (int across = down ? -MOST_CYCLES : 0; across <= MOST_CYCLES; across++) {
            if (down * down + across * across > MOST_CYCLES * MOST_CYCLES)
                continue;
            for (int cell = 0; cell < CELLS; cell++) {
                const int steps = (down * (cell / GRID) + (across + GRID) * (cell % GRID)) % GRID;
                waves[cell].re[k] = turns[steps][0];
                waves[cell].im[k] = turns[steps][1];
            }
            k++;
        }
}

/* Each frame's departure from the mean is taken at unit length, so that a blank or flashing one counts like any other.
 */
static void transform_frame(const sample *s, size_t index)
{
    features sum = {{0}, {0}};
    float power = 1e-20F;
    for (int cell = 0; cell < CELLS; cell++) {
        const float value = (s->cells[index][cell] - s->mean[cell]) * s->scale[cell];
        power += value * value;
        for (int k = 0; k < SB_FEATURES; k++) {
            sum.re[k] += value * s->waves[cell].re[k];
            sum.im[k] += value * s->waves[cell].im[k];
        }
    }
    for (int k = 0; k < SB_FEATURES; k++) {
        s->traces->re[k * s->count + index] = sum.re[k] / sqrtf(power);
        s->traces->im[k * s->count + index] = sum.im[k] / sqrtf(power);
    }
}

static sb_status transform_frames(void *job, size_t index, int worker, sb_error *err)
{
    const sample *s = job;
    for (size_t frame = index * TRANSFORM_FRAMES; frame < SB_MIN(s->count, (index + 1) * TRANSFORM_FRAMES); frame++)
        transform_frame(s, frame);
    return SB_OK;
}

static sb_status read_features(sb_scope *scope, sb_frames *stack, const sb_feature_sample *wanted, sb_traces *traces,
                               sb_error *err)
{
    const size_t count = traces->frames;
    sample *s = NULL;
    SB_NEW_IN(s, scope, 1, SB_TESTING_ORDER, err);
    *s = (sample){.stack = stack, .box = wanted->box, .first = wanted->first, .count = count, .traces = traces};
    s->batch = sb_div_up((size_t)256 << 10, sb_frame_bytes(stack));
    s->row_step = wanted->quick ? sb_div_up((size_t)s->box.size[0], QUICK_ROWS) : 1;
    s->worker_bytes = sb_round_up((size_t)stack->size[1] * sizeof(double) + s->batch * sb_frame_bytes(stack), 64);
    SB_NEW_IN(s->room, scope, (size_t)scope->host->threads * s->worker_bytes, SB_TESTING_ORDER, err);
    SB_NEW_IN(s->cells, scope, count, SB_TESTING_ORDER, err);
    SB_TRY(lay_grid(scope, s, err));
    SB_TRY(sb_parallel(scope->host, sb_div_up(count, s->batch), read_batch, s, err));
    weigh_cells(s);
    make_waves(s->waves);
    return sb_parallel(scope->host, sb_div_up(count, TRANSFORM_FRAMES), transform_frames, s, err);
}

sb_status sb_features_read(sb_host *host, sb_frames *stack, const sb_feature_sample *wanted, sb_traces *traces,
                           sb_error *err)
{
    sb_scope scope = {.host = host};
    return sb_scope_end(&scope, read_features(&scope, stack, wanted, traces, err));
}

size_t sb_features_room(const sb_host *host)
{
    return sb_room_bytes(host) / 2 / BYTES_FOR_A_FRAME;
}
