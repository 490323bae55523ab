/* The product for many rows of activations, blocked for registers and caches.
 *
 * Vectors run along the activations' rows and each weight is broadcast. So only the activations are transposed, once,
 * and the weights are decoded in their own order, a few rows at a time, into the first-level cache. */
#include "device/cpu/vector/narrow_parts.h"

enum {
    VECTORS = SB_REGISTERS / 8, /* of activations, by */
    OUTPUTS = 6,                /* rows of weights, fill three quarters of the registers with sums */
    STRIP = VECTORS * SB_LANES,
    DEPTH = 512,        /* columns in a panel */
    BAND = 256,         /* rows of activations in a task; DEPTH columns of them stay in the second-level cache */
    TASK_OUTPUTS = 192, /* a multiple of OUTPUTS and of SB_LANES */
};

typedef struct {
    const sb_product *product;
    size_t columns, outputs, task_outputs;
    size_t top, rows; /* the activations in hand */
    float *packed;    /* [strip][column][STRIP] */
    float *tiles;     /* [worker][TASK_OUTPUTS][BAND] */
} panel_job;

static sb_status pack_strip(void *shared, size_t strip, int worker, sb_error *err)
{
    enum { PIECE = 128 };
    const panel_job *job = shared;
    float values[SB_LANES][PIECE] = {0};
    for (size_t first = 0; first < job->columns; first += PIECE) {
        const size_t count = SB_MIN(PIECE, job->columns - first);
        for (size_t row = strip * STRIP; row < SB_MIN(job->rows, (strip + 1) * STRIP); row += SB_LANES) {
            for (size_t lane = 0; lane < SB_MIN(SB_LANES, job->rows - row); lane++)
                sb_decode_span(&job->product->a, job->top + row + lane, first, count, values[lane]);
            float *to = job->packed + (strip * job->columns + first) * STRIP + row % STRIP;
            for (size_t at = 0; at < count; at += SB_LANES) {
                sb_f square[SB_LANES];
                SB_UNROLL
                for (int lane = 0; lane < SB_LANES; lane++)
                    square[lane] = sb_load(values[lane] + at);
                sb_transpose(square);
                for (size_t k = 0; k < SB_MIN(SB_LANES, count - at); k++)
                    sb_put(to + (at + k) * STRIP, square[k]);
            }
        }
    }
    return SB_OK;
}

SB_FN void add_strip_of(int vectors, const float *strip, const float *panel, size_t depth, float *tile)
{
    sb_f sums[OUTPUTS][VECTORS] = {0};
    _Pragma("GCC unroll 2") for (size_t k = 0; k < depth; k++)
    {
        sb_f x[VECTORS];
        SB_UNROLL
        for (int v = 0; v < vectors; v++)
            x[v] = sb_load(strip + k * STRIP + v * SB_LANES);
        SB_UNROLL
        for (int r = 0; r < OUTPUTS; r++) {
            SB_UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] += x[v] * panel[r * DEPTH + k];
        }
    }
    SB_UNROLL
    for (int r = 0; r < OUTPUTS; r++) {
        SB_UNROLL
        for (int v = 0; v < vectors; v++)
            sb_put(tile + r * BAND + v * SB_LANES, sb_load(tile + r * BAND + v * SB_LANES) + sums[r][v]);
    }
}

static __attribute__((noinline)) void add_strip(size_t rows, const float *strip, const float *panel, size_t depth,
                                                float *tile)
{
    if (rows > STRIP - SB_LANES)
        add_strip_of(VECTORS, strip, panel, depth, tile);
    else if (rows <= SB_LANES)
        add_strip_of(1, strip, panel, depth, tile);
    else if (rows <= 2 * SB_LANES)
        add_strip_of(2, strip, panel, depth, tile);
    else
        add_strip_of(VECTORS - 1, strip, panel, depth, tile);
}

/* Panels jump from row to row, which the processor cannot foresee. */
static void prefetch_span(const sb_operand *b, size_t row, size_t first, size_t count)
{
    const uint8_t *codes = sb_row_codes(b, row) + sb_narrow_bytes(b->layout.format, first);
    for (size_t at = 0; at < sb_narrow_bytes(b->layout.format, count); at += 64)
        __builtin_prefetch(codes + at, 0, 2);
}

static void finish_tile(const panel_job *job, const float *tile, size_t top, size_t rows, size_t first, size_t count)
{
    float sums[SB_LANES][TASK_OUTPUTS];
    for (size_t row = 0; row < rows; row += SB_LANES) {
        for (size_t at = 0; at < count; at += SB_LANES) {
            sb_f square[SB_LANES];
            SB_UNROLL
            for (int lane = 0; lane < SB_LANES; lane++)
                square[lane] = sb_load(tile + (at + (size_t)lane) * BAND + row);
            sb_transpose(square);
            SB_UNROLL
            for (int lane = 0; lane < SB_LANES; lane++)
                sb_put(sums[lane] + at, square[lane]);
        }
        for (size_t lane = 0; lane < SB_MIN(SB_LANES, rows - row); lane++)
            sb_finish_span(job->product, job->top + top + row + lane, first, count, sums[lane]);
    }
}

static sb_status multiply_tile(void *shared, size_t index, int worker, sb_error *err)
{
    const panel_job *job = shared;
    const sb_operand *b = &job->product->b;
    const size_t across = sb_div_up(job->outputs, job->task_outputs);
    const size_t top = index / across * BAND, rows = SB_MIN(BAND, job->rows - top);
    const size_t first = index % across * job->task_outputs, count = SB_MIN(job->task_outputs, job->outputs - first);
    float *tile = job->tiles + (size_t)worker * TASK_OUTPUTS * BAND;
    _Alignas(64) float panel[OUTPUTS * DEPTH] = {0};
    for (size_t at = 0; at < job->task_outputs; at++)
        memset(tile + at * BAND, 0, sb_round_up(rows, SB_LANES) * sizeof(float));
    for (size_t k = 0; k < job->columns; k += DEPTH) {
        const size_t depth = SB_MIN(DEPTH, job->columns - k);
        for (size_t at = 0; at < count; at += OUTPUTS) {
            for (size_t r = at; r < SB_MIN(count, at + OUTPUTS); r++) {
                sb_decode_span(b, first + r, k, depth, panel + (r - at) * DEPTH);
                if (r + OUTPUTS < count)
                    prefetch_span(b, first + r + OUTPUTS, k, depth);
            }
            for (size_t row = 0; row < rows; row += STRIP)
                add_strip(rows - row, job->packed + (top + row) * job->columns + k * STRIP, panel, depth,
                          tile + at * BAND + row);
        }
    }
    finish_tile(job, tile, top, rows, first, count);
    return SB_OK;
}

sb_status sb_multiply_panels(sb_device *device, const sb_product *product, sb_error *err)
{
    const size_t rows = (size_t)product->a.layout.rows, threads = (size_t)device->host->threads;
    panel_job job = {
        .product = product, .columns = (size_t)product->a.layout.columns, .outputs = (size_t)product->b.layout.rows};
    /* Activations are packed about 4 MiB at a time, which the last-level cache keeps. */
    const size_t bands = sb_div_up((size_t)1 << 20, BAND * job.columns);
    const size_t held = SB_MIN(bands * BAND, sb_round_up(rows, STRIP));
    const size_t across = sb_div_up(8 * threads, sb_div_up(held, BAND)), tile_floats = threads * TASK_OUTPUTS * BAND;
    job.task_outputs = SB_MIN(TASK_OUTPUTS, sb_round_up(sb_div_up(job.outputs, across), TASK_OUTPUTS / 4));
    job.tiles = sb_cpu_scratch(device, (tile_floats + held * job.columns) * sizeof(float), err);
    if (!job.tiles)
        return SB_NO_MEMORY;
    job.packed = job.tiles + tile_floats;
    for (; job.top < rows; job.top += held) {
        job.rows = SB_MIN(held, rows - job.top);
        const size_t tiles = sb_div_up(job.rows, BAND) * sb_div_up(job.outputs, job.task_outputs);
        SB_TRY(sb_parallel(device->host, sb_div_up(job.rows, STRIP), pack_strip, &job, err));
        SB_TRY(sb_parallel(device->host, tiles, multiply_tile, &job, err));
    }
    return SB_OK;
}
