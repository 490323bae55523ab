/* The product for few rows of activations. Weights stream from memory once, and are decoded in registers. */
#include "device/cpu/vector/narrow_parts.h"

enum {
    PASS_ROWS = 4,       /* of activations, in one pass over the weights */
    GROUP = 4,           /* rows of weights that share each load of activations */
    STEP = 2 * SB_LANES, /* columns */
    TASK_OUTPUTS = 256,
    AHEAD_BYTES = 2048,
};

typedef struct {
    const sb_product *product;
    float *activations; /* scaled, and `stride` apart */
    size_t stride;
    /* A task has GROUP times this many rows of weights, and a group takes one from each part. The parts are then long
     * streams, which memory serves faster than neighbouring rows. */
    size_t spacing;
    size_t whole_columns; /* those that the unrolled loop takes */
} row_job;

typedef float row_sums[TASK_OUTPUTS];

/* sums[m][r] = activations m by weights `first` + r * spacing, for constant numbers of both. */
SB_FN void dot_whole(int format, int rows, int outputs, const row_job *job, const float *activations, size_t first,
                     row_sums *sums, size_t column)
{
    const sb_operand *b = &job->product->b;
    const uint8_t *codes[GROUP];
    const float *scales[GROUP];
    sb_f totals[GROUP][PASS_ROWS];
    SB_UNROLL
    for (int r = 0; r < outputs; r++) {
        const size_t row = SB_MIN(first + (size_t)r * job->spacing, (size_t)b->layout.rows - 1);
        codes[r] = sb_row_codes(b, row);
        scales[r] = (const float *)b->scales.handle + sb_first_scale(&b->layout, row);
        SB_UNROLL
        for (int m = 0; m < rows; m++)
            totals[r][m] = sb_splat(0);
    }
    const size_t step_bytes = sb_narrow_bytes(format, STEP);
    for (size_t at = 0, offset = 0, block = 0; at < job->whole_columns; block++) {
        const size_t end = SB_MIN(job->whole_columns, at + (size_t)b->layout.block_columns);
        sb_f parts[GROUP][PASS_ROWS] = {0};
        for (; at < end; at += STEP, offset += step_bytes) {
            if (offset % 64 == 0) {
                SB_UNROLL
                for (int r = 0; r < outputs; r++)
                    __builtin_prefetch((const void *)((uintptr_t)codes[r] + offset + AHEAD_BYTES), 0, 2);
            }
            SB_UNROLL
            for (int r = 0; r < outputs; r++) {
                sb_f weights[2];
                sb_load_narrow_units_twice(format, codes[r] + offset, weights);
                SB_UNROLL
                for (int m = 0; m < rows; m++) {
                    const float *x = activations + (size_t)m * job->stride + at;
                    parts[r][m] += weights[0] * sb_load(x);
                    /* A single row has too few sums to hide an addition's latency, so it keeps two. */
                    parts[r][rows == 1 ? 1 : m] += weights[1] * sb_load(x + SB_LANES);
                }
            }
        }
        SB_UNROLL
        for (int r = 0; r < outputs; r++) {
            SB_UNROLL
            for (int m = 0; m < rows; m++)
                totals[r][m] += (rows == 1 ? parts[r][0] + parts[r][1] : parts[r][m]) * scales[r][block];
        }
    }
    SB_UNROLL
    for (int r = 0; r < outputs; r++) {
        SB_UNROLL
        for (int m = 0; m < rows; m++)
            sums[m][column + (size_t)r * job->spacing] = sb_lane_sum(totals[r][m]) * SB_FORMAT_UNIT(format);
    }
}

SB_FN void dot_group(int format, int rows, const row_job *job, const float *activations, size_t first, row_sums *sums,
                     size_t column)
{
    const int outputs = rows * GROUP > SB_REGISTERS / 2 ? GROUP / 2 : GROUP;
    for (size_t r = 0; r < GROUP; r += (size_t)outputs)
        dot_whole(format, rows, outputs, job, activations, first + r * job->spacing, sums, column + r * job->spacing);
}

static void dot_pass(const row_job *job, size_t rows, const float *activations, size_t first, row_sums *sums,
                     size_t column)
{
#define DOT(format)                                                            \
    (rows == 1   ? dot_group(format, 1, job, activations, first, sums, column) \
     : rows == 2 ? dot_group(format, 2, job, activations, first, sums, column) \
     : rows == 3 ? dot_group(format, 3, job, activations, first, sums, column) \
                 : dot_group(format, 4, job, activations, first, sums, column))
    SB_FOR_NARROW_FORMAT(job->product->b.layout.format, DOT);
}

/* Adds the columns that the unrolled loop left: a row's last few, or all where blocks end within a step. */
static void add_rest(const row_job *job, size_t output, row_sums *sums, size_t column)
{
    enum { PIECE = 512 };
    const sb_product *product = job->product;
    const size_t columns = (size_t)product->b.layout.columns;
    float weights[PIECE + SB_LANES];
    for (size_t first = job->whole_columns; first < columns; first += PIECE) {
        const size_t count = SB_MIN(PIECE, columns - first);
        sb_decode_span(&product->b, output, first, count, weights);
        sb_put(weights + count, sb_splat(0));
        for (size_t m = 0; m < (size_t)product->a.layout.rows; m++) {
            sb_f sum = {0};
            for (size_t at = 0; at < count; at += SB_LANES)
                sum += sb_load(weights + at) * sb_load(job->activations + m * job->stride + first + at);
            sums[m][column] += sb_lane_sum(sum);
        }
    }
}

static sb_status multiply_outputs(void *shared, size_t index, int worker, sb_error *err)
{
    const row_job *job = shared;
    const size_t rows = (size_t)job->product->a.layout.rows, first = index * GROUP * job->spacing;
    const size_t count = SB_MIN(GROUP * job->spacing, (size_t)job->product->b.layout.rows - first);
    row_sums sums[SB_FEW_ROWS];
    memset(sums, 0, rows * sizeof *sums);
    for (size_t at = 0; at < SB_MIN(count, job->spacing); at++) {
        for (size_t m = 0; m < rows; m += PASS_ROWS)
            dot_pass(job, SB_MIN(PASS_ROWS, rows - m), job->activations + m * job->stride, first + at, sums + m, at);
        for (size_t r = at; r < count; r += job->spacing)
            add_rest(job, first + r, sums, r);
    }
    for (size_t m = 0; m < rows; m++)
        sb_finish_span(job->product, m, first, count, sums[m]);
    return SB_OK;
}

/* Eight tasks a thread even out their ends, but one of under 2^17 terms costs more to hand over than to do. One of
 * over 2^28 would be slow to cancel. */
static size_t outputs_per_task(const sb_product *product, int threads)
{
    const size_t terms = (size_t)product->a.layout.rows * (size_t)product->a.layout.columns;
    const size_t even = sb_div_up((size_t)product->b.layout.rows, 8 * (size_t)threads);
    const size_t outputs =
        SB_MIN(SB_MIN(SB_MAX(even, (1 << 17) / terms), (1 << 28) / terms + 1), (size_t)product->b.layout.rows);
    return SB_MIN(TASK_OUTPUTS, sb_round_up(outputs, GROUP));
}

sb_status sb_multiply_rows(sb_device *device, const sb_product *product, sb_error *err)
{
    const sb_layout *b = &product->b.layout;
    const size_t rows = (size_t)product->a.layout.rows, columns = (size_t)b->columns;
    const bool regular = b->scale_columns == 1 || b->block_columns % STEP == 0;
    row_job job = {.product = product,
                   .stride = sb_round_up(columns, 16) + 16, /* the spare line keeps rows out of one cache set */
                   .spacing = outputs_per_task(product, device->host->threads) / GROUP,
                   .whole_columns = regular ? columns / STEP * STEP : 0};
    job.activations = sb_cpu_scratch(device, rows * job.stride * sizeof(float), err);
    if (!job.activations)
        return SB_NO_MEMORY;
    for (size_t m = 0; m < rows; m++) {
        sb_decode_span(&product->a, m, 0, columns, job.activations + m * job.stride);
        sb_put(job.activations + m * job.stride + columns, sb_splat(0));
    }
    return sb_parallel(device->host, sb_div_up((size_t)b->rows, GROUP * job.spacing), multiply_outputs, &job, err);
}
