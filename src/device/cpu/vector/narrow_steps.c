/* Conversions between float32 and narrow matrices, and the choice of a product's kernel. */
#include <math.h>

#include "device/cpu/vector/narrow_parts.h"

#include "math/narrow_silu.h"

/* Walks along a row's scales without dividing. */
typedef struct {
    const float *scale;
    size_t end, block_columns; /* `scale` holds up to the column `end` */
} scale_walk;

SB_FN scale_walk start_walk(const sb_operand *matrix, size_t row, size_t column)
{
    const size_t width = (size_t)matrix->layout.block_columns, block = (unsigned)column / (unsigned)width;
    const float *scales = matrix->scales.handle;
    return (scale_walk){scales + sb_first_scale(&matrix->layout, row) + block, (block + 1) * width, width};
}

SB_FN float scale_at(scale_walk *walk, size_t column)
{
    for (; column >= walk->end; walk->end += walk->block_columns)
        walk->scale++;
    return *walk->scale;
}

/* For a vector that spans blocks or that the row does not fill. */
static sb_f mixed_scales(scale_walk *walk, size_t column, size_t count)
{
    sb_f scales = sb_splat(1);
    for (size_t lane = 0; lane < count; lane++)
        scales[lane] = scale_at(walk, column + lane);
    return scales;
}

SB_FN void decode_span_as(int format, const sb_operand *matrix, size_t row, size_t first, size_t count, float *values)
{
    const uint8_t *codes = sb_row_codes(matrix, row);
    scale_walk walk = start_walk(matrix, row, first);
    for (size_t at = first, end = first + count; at < end;) {
        const float scale = scale_at(&walk, at);
        const size_t stop = SB_MIN(end, walk.end);
        for (; at + SB_LANES <= stop; at += SB_LANES)
            sb_put(values + (at - first), sb_load_narrow(format, codes + sb_narrow_bytes(format, at)) * scale);
        if (at < stop) {
            const size_t lanes = SB_MIN(SB_LANES, end - at);
            sb_u few = {0};
            memcpy(&few, codes + sb_narrow_bytes(format, at), sb_narrow_bytes(format, lanes));
            const sb_f decoded = sb_load_narrow(format, &few) * mixed_scales(&walk, at, lanes);
            memcpy(values + (at - first), &decoded, lanes * sizeof(float));
            at += lanes;
        }
    }
}

void sb_decode_span(const sb_operand *matrix, size_t row, size_t first, size_t count, float *values)
{
#define DECODE(format) decode_span_as(format, matrix, row, first, count, values)
    if (matrix->layout.format == SB_F32)
        DECODE(SB_F32);
    else
        SB_FOR_NARROW_FORMAT(matrix->layout.format, DECODE);
}

SB_FN sb_f load_some(const float *from, size_t count)
{
    sb_f some = {0};
    if (count >= SB_LANES)
        return sb_load(from);
    memcpy(&some, from, count * sizeof(float));
    return some;
}

void sb_finish_span(const sb_product *product, size_t row, size_t first, size_t count, const float *sums)
{
    const size_t start = row * (size_t)product->b.layout.rows + first;
    const float *bias = product->bias.handle, *residual = product->residual.handle;
    float *out = (float *)product->out.handle + start;
    for (size_t at = 0; at < count; at += SB_LANES) {
        sb_f x = sb_load(sums + at);
        if (bias)
            x += load_some(bias + first + at, count - at);
        if (product->silu)
            x = sb_silu(x);
        if (residual)
            x += load_some(residual + start + at, count - at);
        if (count - at >= SB_LANES)
            sb_put(out + at, x);
        else
            memcpy(out + at, &x, (count - at) * sizeof(float));
    }
}

/* A conversion, cut into tasks of whole short rows or of parts of a long one. */
typedef struct conversion {
    const sb_operand *matrix;
    float *values;
    void (*convert_span)(struct conversion *, size_t row, size_t first, size_t count, float *values);
    atomic_bool saw_nan;
    size_t task_rows, tasks_per_row;
} conversion;

enum { TASK_VALUES = 1 << 16 };

static sb_status convert_piece(void *job, size_t index, int worker, sb_error *err)
{
    conversion *self = job;
    const size_t rows = (size_t)self->matrix->layout.rows, columns = (size_t)self->matrix->layout.columns;
    const size_t top = index / self->tasks_per_row * self->task_rows, first = index % self->tasks_per_row * TASK_VALUES;
    for (size_t row = top; row < SB_MIN(rows, top + self->task_rows); row++)
        self->convert_span(self, row, first, SB_MIN(TASK_VALUES, columns - first),
                           self->values + row * columns + first);
    return SB_OK;
}

static sb_status convert(sb_device *device, conversion *job, sb_error *err)
{
    const sb_layout *layout = &job->matrix->layout;
    job->task_rows = sb_div_up(TASK_VALUES, (size_t)layout->columns);
    job->tasks_per_row = sb_div_up((size_t)layout->columns, TASK_VALUES);
    const size_t tasks = sb_div_up((size_t)layout->rows, job->task_rows) * job->tasks_per_row;
    return sb_parallel(device->host, tasks, convert_piece, job, err);
}

static void decode_span(conversion *job, size_t row, size_t first, size_t count, float *values)
{
    sb_decode_span(job->matrix, row, first, count, values);
}

static sb_status decode(sb_device *device, const sb_operand *from, sb_buffer *values, sb_error *err)
{
    return convert(device, &(conversion){.matrix = from, .values = values->handle, .convert_span = decode_span}, err);
}

SB_FN void encode_span_as(int format, conversion *job, size_t row, size_t first, size_t count, const float *values)
{
    uint8_t *codes = sb_row_codes(job->matrix, row);
    scale_walk walk = start_walk(job->matrix, row, first);
    sb_f nans = {0};
    for (size_t at = first, end = first + count; at < end;) {
        const float scale = scale_at(&walk, at);
        const size_t stop = SB_MIN(end, walk.end);
        for (; at + SB_LANES <= stop; at += SB_LANES) {
            const sb_f x = sb_load(values + (at - first));
            nans = sb_if_less(sb_splat(-1), sb_abs(x), nans, x);
            sb_put_narrow(format, codes + sb_narrow_bytes(format, at), x / scale);
        }
        if (at < stop) {
            const size_t lanes = SB_MIN(SB_LANES, end - at);
            const sb_f x = load_some(values + (at - first), lanes);
            sb_u few;
            nans = sb_if_less(sb_splat(-1), sb_abs(x), nans, x);
            sb_put_narrow(format, &few, x / mixed_scales(&walk, at, lanes));
            memcpy(codes + sb_narrow_bytes(format, at), &few, sb_narrow_bytes(format, lanes));
            at += lanes;
        }
    }
    if (isnan(sb_lane_sum(nans)))
        job->saw_nan = true;
}

static void encode_span(conversion *job, size_t row, size_t first, size_t count, float *values)
{
#define ENCODE(format) encode_span_as(format, job, row, first, count, values)
    SB_FOR_NARROW_FORMAT(job->matrix->layout.format, ENCODE);
}

static sb_status encode(sb_device *device, const sb_buffer *values, const sb_operand *to, bool *saw_nan, sb_error *err)
{
    conversion job = {.matrix = to, .values = values->handle, .convert_span = encode_span};
    SB_TRY(convert(device, &job, err));
    *saw_nan = job.saw_nan;
    return SB_OK;
}

static float finite_peak(const float *values, size_t count)
{
    sb_f peaks = {0};
    for (size_t at = 0; at < count; at += SB_LANES) {
        const sb_f size = sb_abs(load_some(values + at, count - at));
        peaks = sb_max(peaks, sb_if_less(size, sb_splat(INFINITY), size, sb_splat(0)));
    }
    float peak = 0;
    SB_UNROLL
    for (int lane = 0; lane < SB_LANES; lane++)
        peak = SB_MAX(peak, peaks[lane]);
    return peak;
}

/* Tasks can share a block, so they raise its peak atomically. */
static void raise_peaks(conversion *job, size_t row, size_t first, size_t count, float *values)
{
    scale_walk walk = start_walk(job->matrix, row, first);
    for (size_t at = first; at < first + count; at = walk.end, walk.end += walk.block_columns) {
        float *shared = (float *)walk.scale++, seen;
        float peak = finite_peak(values + (at - first), SB_MIN(walk.end, first + count) - at);
        __atomic_load(shared, &seen, __ATOMIC_RELAXED);
        while (seen < peak &&
               !__atomic_compare_exchange(shared, &seen, &peak, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            continue;
    }
}

static sb_status find_peaks(sb_device *device, const float *values, const sb_layout *layout, float *peaks,
                            sb_error *err)
{
    const size_t count = sb_first_scale(layout, (size_t)layout->rows - 1) + (size_t)layout->scale_columns;
    const sb_operand matrix = {.layout = *layout, .scales = {peaks, count * sizeof *peaks}};
    memset(peaks, 0, matrix.scales.bytes);
    return convert(device, &(conversion){.matrix = &matrix, .values = (float *)values, .convert_span = raise_peaks},
                   err);
}

static sb_status multiply(sb_device *device, const sb_product *product, sb_error *err)
{
    const bool few = product->a.layout.rows <= SB_FEW_ROWS;
    return (few ? sb_multiply_rows : sb_multiply_panels)(device, product, err);
}

static sb_status mirror(sb_device *device, int slot, const void *array, size_t bytes, bool filled, sb_buffer *buffer,
                        sb_error *err)
{
    *buffer = (sb_buffer){(void *)array, bytes};
    return SB_OK;
}

const sb_narrow_steps SB_AT_LEVEL(sb_cpu_narrow_steps) = {mirror, find_peaks, encode, decode, multiply};
