/* Conversions and products of narrow matrices.
 *
 * A matrix is regular if its rows and blocks are whole runs of RUN values. A thread then fetches a run with aligned
 * loads, 16 bytes of FP8 in one, and a group's loads lie side by side. */
#include "device/gpu/kernels/narrow_words.h"

#include "device/gpu/kernels/layout.h"
#include "math/narrow_layout.h"
#include "math/narrow_silu.h"

#define RUN SB_NARROW_RUN
#define WORDS(format) (RUN * SB_FORMAT_BITS(format) / 32) /* in a run */
#define THREADS SB_NARROW_ROW_THREADS
#define OUTPUTS SB_NARROW_ROW_OUTPUTS

/* One row of a matrix. */
typedef struct {
    SB_GLOBAL const uint8_t *codes;
    SB_GLOBAL const float *scales;
} row;

/* The usual blocks need no division, which costs a GPU dozens of instructions. */
SB_FN int block_of(int index, int block_length, int length)
{
    return block_length == length ? 0 : block_length == 1 ? index : (int)((uint32_t)index / (uint32_t)block_length);
}

/* Rows past the end repeat the last, so that no load needs a guard. */
SB_FN row row_of(sb_layout layout, SB_GLOBAL const uint8_t *codes, SB_GLOBAL const float *scales, int index)
{
    const int at = min(index, layout.rows - 1);
    const row found = {codes + (int64_t)at * layout.row_bytes,
                       scales + (int64_t)block_of(at, layout.block_rows, layout.rows) * layout.scale_columns};
    return found;
}

SB_FN float unscaled_at(sb_layout layout, row from, int column)
{
    const int bits = SB_FORMAT_BITS(layout.format);
    const uint32_t code = bits == 32   ? ((SB_GLOBAL const uint32_t *)from.codes)[column]
                          : bits == 16 ? ((SB_GLOBAL const uint16_t *)from.codes)[column]
                          : bits == 8  ? from.codes[column]
                                       : from.codes[column / 2] >> (column % 2 * 4);
    return sb_decode(layout.format, code);
}

SB_FN float value_at(sb_layout layout, row from, int column)
{
    return unscaled_at(layout, from, column) * from.scales[block_of(column, layout.block_columns, layout.columns)];
}

SB_FN void fetch_run(int format, row from, int run, uint32_t words[RUN])
{
    if (format == SB_I4) {
        const uint2 two = ((SB_GLOBAL const uint2 *)from.codes)[run];
        words[0] = two.x, words[1] = two.y;
    }
    SB_UNROLL
    for (int i = 0; i < RUN; i += 4) {
        if (i + 4 <= WORDS(format)) {
            const uint4 four = ((SB_GLOBAL const uint4 *)from.codes)[run * (WORDS(format) / 4) + i / 4];
            words[i] = four.x, words[i + 1] = four.y, words[i + 2] = four.z, words[i + 3] = four.w;
        }
    }
}

SB_FN void decode_run(int format, const uint32_t words[RUN], float values[RUN])
{
    SB_UNROLL
    for (int i = 0; i < RUN; i++)
        if (i < WORDS(format))
            sb_decode_word_units(format, words[i], values + i * (RUN / WORDS(format)));
}

/* A run of a regular row, unscaled and in the format's units. */
SB_FN void load_run_as(int format, row from, int run, float values[RUN])
{
    uint32_t words[RUN];
    fetch_run(format, from, run, words);
    decode_run(format, words, values);
}

/* The same for a format that is no constant. All threads take one branch. */
SB_FN void load_run(int format, row from, int run, float values[RUN])
{
    if (format == SB_F32)
        load_run_as(SB_F32, from, run, values);
    else if (format == SB_F16)
        load_run_as(SB_F16, from, run, values);
    else if (format == SB_E4M3FN)
        load_run_as(SB_E4M3FN, from, run, values);
    else if (format == SB_E5M2)
        load_run_as(SB_E5M2, from, run, values);
    else if (format == SB_I8)
        load_run_as(SB_I8, from, run, values);
    else
        load_run_as(SB_I4, from, run, values);
}

/* ---- Conversions ---- */

SB_KERNEL decode(SB_VALUE(sb_layout) layout, SB_IN(uint8_t) codes, SB_IN(float) scales, SB_OUT(float) values)
{
    const int64_t at = sb_index(), index = at / layout.columns;
    if (index < layout.rows)
        values[at] = value_at(layout, row_of(layout, codes, scales, (int)index), (int)(at - index * layout.columns));
}

/* A thread takes two neighbours, since they may share a byte. */
SB_KERNEL encode(SB_VALUE(sb_layout) layout, SB_OUT(uint8_t) codes, SB_IN(float) scales, SB_IN(float) values,
                 SB_OUT(uint32_t) saw_nan)
{
    const int pairs = (layout.columns + 1) / 2, bits = SB_FORMAT_BITS(layout.format);
    const int64_t index = sb_index() / pairs;
    if (index >= layout.rows)
        return;
    const int first = 2 * (int)(sb_index() - index * pairs), count = min(2, layout.columns - first);
    SB_GLOBAL const float *row_scales = row_of(layout, codes, scales, (int)index).scales;
    uint32_t both = 0;
    for (int i = 0; i < count; i++) {
        const float x = values[index * layout.columns + first + i];
        if (isnan(x))
            sb_atomic_or(saw_nan, 1U);
        /* A GPU's division may drop a NaN's sign. */
        const float scaled = isnan(x) ? x : x / row_scales[(first + i) / layout.block_columns];
        both |= sb_encode(layout.format, scaled) << (i * bits);
    }
    for (int i = 0; i < (count * bits + 7) / 8; i++)
        codes[index * layout.row_bytes + (int64_t)first * bits / 8 + i] = (uint8_t)(both >> (8 * i));
}

/* ---- Products ---- */

#define PRODUCT_PARAMETERS                                                                                         \
    SB_VALUE(sb_layout)                                                                                            \
    a, SB_IN(uint8_t) a_codes, SB_IN(float) a_scales, SB_VALUE(sb_layout) b, SB_IN(uint8_t) b_codes,               \
        SB_IN(float) b_scales, SB_IN(float) bias, int silu, SB_GLOBAL const float *residual, SB_GLOBAL float *out, \
        int regular
#define PRODUCT_FROM_PARAMETERS                                                        \
    {                                                                                  \
        a, b, a_codes, b_codes, a_scales, b_scales, bias, residual, out, silu, regular \
    }

typedef struct {
    sb_layout a, b;
    SB_GLOBAL const uint8_t *a_codes, *b_codes;
    SB_GLOBAL const float *a_scales, *b_scales, *bias, *residual;
    SB_GLOBAL float *out;
    int silu, regular;
} product;

SB_FN void finish(const product *p, int m, int n, float sum)
{
    if (m >= p->a.rows || n >= p->b.rows)
        return;
    const int64_t at = (int64_t)m * p->b.rows + n;
    const float biased = p->bias ? sum + p->bias[n] : sum, active = p->silu ? sb_silu(biased) : biased;
    p->out[at] = p->residual ? active + p->residual[at] : active;
}

SB_FN float dot_run(const float a[RUN], const float b[RUN])
{
    float sum = 0;
    SB_UNROLL
    for (int k = 0; k < RUN; k++)
        sum += a[k] * b[k];
    return sum;
}

/* All loads are issued before any weight is needed, and weights stay packed until then. That keeps 64 bytes a thread
 * in flight with few registers. */
SB_FN void add_runs(int format, int rows, const product *p, const row *a, const row *b, float *sums)
{
    const float unit = SB_FORMAT_UNIT(format) * SB_FORMAT_UNIT(p->a.format);
    SB_NO_UNROLL
    for (int run = sb_thread(); run < p->b.columns / RUN; run += THREADS) {
        const int a_block = block_of(run * RUN, p->a.block_columns, p->a.columns);
        const int b_block = block_of(run * RUN, p->b.block_columns, p->b.columns);
        uint32_t words[OUTPUTS][RUN];
        float x[4][RUN], a_scales[4], b_scales[OUTPUTS], weights[RUN];
        SB_UNROLL
        for (int r = 0; r < OUTPUTS; r++) {
            fetch_run(format, b[r], run, words[r]);
            b_scales[r] = b[r].scales[b_block];
        }
        SB_UNROLL
        for (int m = 0; m < 4; m++) {
            if (m < rows) {
                a_scales[m] = a[m].scales[a_block];
                load_run(p->a.format, a[m], run, x[m]);
            }
        }
        SB_UNROLL
        for (int r = 0; r < OUTPUTS; r++) {
            decode_run(format, words[r], weights);
            SB_UNROLL
            for (int m = 0; m < 4; m++)
                if (m < rows)
                    sums[m * OUTPUTS + r] += dot_run(weights, x[m]) * (a_scales[m] * unit) * b_scales[r];
        }
    }
}

SB_FN void add_values(const product *p, const row *a, const row *b, float *sums)
{
    for (int column = sb_thread(); column < p->b.columns; column += THREADS) {
        float x[4], weights[OUTPUTS];
        SB_UNROLL
        for (int m = 0; m < 4; m++)
            x[m] = m < p->a.rows ? value_at(p->a, a[m], column) : 0;
        SB_UNROLL
        for (int r = 0; r < OUTPUTS; r++)
            weights[r] = value_at(p->b, b[r], column);
        SB_UNROLL
        for (int i = 0; i < 4 * OUTPUTS; i++)
            sums[i] += x[i / OUTPUTS] * weights[i % OUTPUTS];
    }
}

#define IRREGULAR (-1)
#define PITCH (THREADS + 8) /* keeps the sums of a warp's four outputs in different banks */

/* A group takes OUTPUTS rows of weights and one or four of activations, and its threads share out the columns. Groups
 * with the same weights are neighbours, and so find them in the cache. */
SB_FN void multiply_rows(int format, int rows, const product *p, SB_LOCAL float *shared)
{
    const int passes = (p->a.rows + rows - 1) / rows, count = rows * OUTPUTS, thread = sb_thread();
    const int top = sb_group() % passes * rows, first = sb_group() / passes * OUTPUTS;
    row a[4], b[OUTPUTS];
    float sums[4 * OUTPUTS] = {0};
    SB_UNROLL
    for (int m = 0; m < 4; m++)
        a[m] = row_of(p->a, p->a_codes, p->a_scales, top + m);
    SB_UNROLL
    for (int r = 0; r < OUTPUTS; r++)
        b[r] = row_of(p->b, p->b_codes, p->b_scales, first + r);
    if (format == IRREGULAR)
        add_values(p, a, b, sums);
    else
        add_runs(format, rows, p, a, b, sums);

    SB_UNROLL
    for (int i = 0; i < 4 * OUTPUTS; i++)
        if (i < count)
            shared[i * PITCH + thread] = sums[i];
    sb_barrier();
    if (thread < 8 * count) {
        SB_LOCAL float *mine = shared + thread / 8 * PITCH + thread % 8;
        float sum = 0;
        SB_UNROLL
        for (int i = 0; i < THREADS; i += 8)
            sum += mine[i];
        *mine = sum;
    }
    sb_barrier();
    if (thread < count) {
        float sum = 0;
        SB_UNROLL
        for (int i = 0; i < 8; i++)
            sum += shared[thread * PITCH + i];
        finish(p, top + thread / OUTPUTS, first + thread % OUTPUTS, sum);
    }
}

#define ROWS_KERNEL(name, format, rows)                 \
    SB_KERNEL name(PRODUCT_PARAMETERS)                  \
    {                                                   \
        SB_SHARED float shared[rows * OUTPUTS * PITCH]; \
        const product p = PRODUCT_FROM_PARAMETERS;      \
        multiply_rows(format, rows, &p, shared);        \
    }
#if SB_WANTED(float16)
ROWS_KERNEL(row_float16, SB_F16, 1)
ROWS_KERNEL(rows_float16, SB_F16, 4)
#endif
#if SB_WANTED(e4m3fn)
ROWS_KERNEL(row_e4m3fn, SB_E4M3FN, 1)
ROWS_KERNEL(rows_e4m3fn, SB_E4M3FN, 4)
#endif
#if SB_WANTED(e5m2)
ROWS_KERNEL(row_e5m2, SB_E5M2, 1)
ROWS_KERNEL(rows_e5m2, SB_E5M2, 4)
#endif
#if SB_WANTED(int8)
ROWS_KERNEL(row_int8, SB_I8, 1)
ROWS_KERNEL(rows_int8, SB_I8, 4)
#endif
#if SB_WANTED(int4)
ROWS_KERNEL(row_int4, SB_I4, 1)
ROWS_KERNEL(rows_int4, SB_I4, 4)
#endif
#if SB_WANTED(irregular)
ROWS_KERNEL(rows_irregular, IRREGULAR, 4)
#endif

/* Puts a run's scaled values `pitch` apart, and zeros for those past the row's end. */
SB_FN void stage_run(sb_layout layout, row from, int column, int regular, SB_LOCAL float *to, int pitch)
{
    if (regular && column < layout.columns) {
        const float scale = from.scales[column / layout.block_columns] * SB_FORMAT_UNIT(layout.format);
        float values[RUN];
        load_run(layout.format, from, column / RUN, values);
        SB_UNROLL
        for (int k = 0; k < RUN; k++)
            to[k * pitch] = values[k] * scale;
    } else {
        for (int k = 0; k < RUN; k++)
            to[k * pitch] = column + k < layout.columns ? value_at(layout, from, column + k) : 0;
    }
}

/* 256 threads make a square of 64 * quads outputs a side. Each decodes one run into shared memory, half of them from
 * either matrix, and then sums 4 * quads outputs a side, which it reads as neighbouring fours. */
SB_FN void multiply_tile(int quads, const product *p, SB_LOCAL float4 *shared)
{
    const int side = 64 * quads, depth = 2 * RUN / quads, thread = sb_thread(), down = (p->a.rows + side - 1) / side;
    const int top = sb_group() % down * side, first = sb_group() / down * side;
    const int of_b = thread / 128, line = thread % side, start = thread % 128 / side * RUN;
    const sb_layout layout = of_b ? p->b : p->a;
    const row from =
        row_of(layout, of_b ? p->b_codes : p->a_codes, of_b ? p->b_scales : p->a_scales, (of_b ? first : top) + line);
    float sums[8][8] = {{0}};
    for (int column = 0; column < layout.columns; column += depth) {
        stage_run(layout, from, column + start, p->regular,
                  (SB_LOCAL float *)shared + (of_b * depth + start) * side + line, side);
        sb_barrier();
        for (int k = 0; k < depth; k++) {
            float x[8], w[8];
            SB_UNROLL
            for (int q = 0; q < 2; q++) {
                const float4 u = shared[k * side / 4 + q % quads * 16 + thread / 16];
                const float4 v = shared[(depth + k) * side / 4 + q % quads * 16 + thread % 16];
                x[4 * q] = u.x, x[4 * q + 1] = u.y, x[4 * q + 2] = u.z, x[4 * q + 3] = u.w;
                w[4 * q] = v.x, w[4 * q + 1] = v.y, w[4 * q + 2] = v.z, w[4 * q + 3] = v.w;
            }
            SB_UNROLL
            for (int i = 0; i < 64; i++)
                if (i / 8 < 4 * quads && i % 8 < 4 * quads)
                    sums[i / 8][i % 8] += x[i / 8] * w[i % 8];
        }
        sb_barrier();
    }
    SB_UNROLL
    for (int i = 0; i < 64; i++)
        if (i / 8 < 4 * quads && i % 8 < 4 * quads)
            finish(p, top + i / 32 * 64 + thread / 16 * 4 + i / 8 % 4, first + i % 8 / 4 * 64 + thread % 16 * 4 + i % 4,
                   sums[i / 8][i % 8]);
}

#define TILE_KERNEL(name, quads)                   \
    SB_KERNEL name(PRODUCT_PARAMETERS)             \
    {                                              \
        SB_SHARED float4 shared[256 * RUN / 4];    \
        const product p = PRODUCT_FROM_PARAMETERS; \
        multiply_tile(quads, &p, shared);          \
    }
#if SB_WANTED(small)
TILE_KERNEL(small_tiles, 1)
#endif
#if SB_WANTED(large)
TILE_KERNEL(large_tiles, 2)
#endif

/* ---- Panels for a BLAS; narrow_panels.c says why they are exact ---- */

#if SB_WANTED(panel)
#define PANEL_THREADS 256
#define TOP_EXPONENT 14   /* of a row's largest value, which then cannot round up to infinity */
#define LOW_SCALE 2048.0f /* keeps the second plane clear of float16's subnormals as long as the first is */

/* A run's values, and zeros for those past the row's end. */
SB_FN void load_padded_run(sb_layout layout, row from, int run, int regular, int scaled, float values[RUN])
{
    const int column = run * RUN;
    if (regular && column < layout.columns) {
        const float scale = scaled ? from.scales[block_of(column, layout.block_columns, layout.columns)] : 1.0f;
        load_run(layout.format, from, run, values);
        SB_UNROLL
        for (int k = 0; k < RUN; k++)
            values[k] = values[k] * SB_FORMAT_UNIT(layout.format) * scale;
    } else {
        SB_UNROLL
        for (int k = 0; k < RUN; k++)
            values[k] = column + k >= layout.columns ? 0.0f
                        : scaled                     ? value_at(layout, from, column + k)
                                                     : unscaled_at(layout, from, column + k);
    }
}

SB_FN void store_run(const uint32_t pairs[RUN / 2], SB_GLOBAL uint4 *to)
{
    to[0] = sb_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
    to[1] = sb_uint4(pairs[4], pairs[5], pairs[6], pairs[7]);
}

/* A group copies the codes of one row, whose one scale becomes its factor. */
SB_KERNEL exact_panel(SB_VALUE(sb_layout) layout, SB_IN(uint8_t) codes, SB_IN(float) scales, int regular,
                      SB_VALUE(sb_panel_shape) shape, SB_OUT(uint4) panel, SB_OUT(float) factors)
{
    const row from = row_of(layout, codes, scales, shape.first + sb_group());
    const int runs = shape.pitch / RUN;
    if (sb_thread() == 0)
        factors[sb_group()] = from.scales[0];
    for (int run = sb_thread(); run < runs; run += PANEL_THREADS) {
        float values[RUN];
        uint32_t pairs[RUN / 2];
        load_padded_run(layout, from, run, regular, 0, values);
        SB_UNROLL
        for (int k = 0; k < RUN / 2; k++)
            pairs[k] = sb_round_pair(values[2 * k], values[2 * k + 1]);
        store_run(pairs, panel + 2 * ((int64_t)sb_group() * runs + run));
    }
}

SB_FN float power_of_two(int exponent)
{
    return sb_as_float((uint32_t)(exponent + 127) << 23);
}

/* A group scales one row by a power of two, which is its factor, and splits it into two planes. */
SB_KERNEL split_panel(SB_VALUE(sb_layout) layout, SB_IN(uint8_t) codes, SB_IN(float) scales, int regular,
                      SB_VALUE(sb_panel_shape) shape, SB_OUT(uint4) panel, SB_OUT(float) factors)
{
    SB_SHARED uint32_t largest_bits[1]; /* floats that are not negative are ordered as their bits are */
    const row from = row_of(layout, codes, scales, shape.first + sb_group());
    const int runs = shape.pitch / RUN;
    float values[RUN], largest = 0.0f;
    if (sb_thread() == 0)
        largest_bits[0] = 0;
    sb_barrier();
    for (int run = sb_thread(); run < runs; run += PANEL_THREADS) {
        load_padded_run(layout, from, run, regular, 1, values);
        SB_UNROLL
        for (int k = 0; k < RUN; k++)
            largest = isfinite(values[k]) ? sb_max(largest, sb_abs(values[k])) : largest;
    }
    sb_atomic_max(&largest_bits[0], sb_as_uint(largest));
    sb_barrier();
    const int exponent = max((int)(largest_bits[0] >> 23) - 127 - TOP_EXPONENT, -126);
    if (sb_thread() == 0)
        factors[sb_group()] = power_of_two(exponent);
    for (int run = sb_thread(); run < runs; run += PANEL_THREADS) {
        uint32_t high[RUN / 2], low[RUN / 2];
        load_padded_run(layout, from, run, regular, 1, values);
        SB_UNROLL
        for (int k = 0; k < RUN / 2; k++) {
            const float x = values[2 * k] * power_of_two(-exponent), y = values[2 * k + 1] * power_of_two(-exponent);
            high[k] = sb_round_pair(x, y);
            const float2 rounded = sb_widen_pair(high[k]);
            low[k] = sb_round_pair((x - rounded.x) * LOW_SCALE, (y - rounded.y) * LOW_SCALE);
        }
        store_run(high, panel + 2 * ((int64_t)sb_group() * runs + run));
        store_run(low, panel + 2 * ((int64_t)(shape.rows + sb_group()) * runs + run));
    }
}

/* A thread adds up one output from sums[slice][a's plane][a's row][b's plane][b's row]. */
SB_KERNEL finish_panel(PRODUCT_PARAMETERS, SB_VALUE(sb_panel_shape) a_shape, SB_IN(float) a_factors,
                       SB_VALUE(sb_panel_shape) b_shape, SB_IN(float) b_factors, int slices, SB_IN(float) sums)
{
    const product p = PRODUCT_FROM_PARAMETERS;
    const int m = (int)((uint32_t)sb_index() / (uint32_t)b_shape.rows), n = (int)sb_index() - m * b_shape.rows;
    if (m >= a_shape.rows)
        return;
    const int64_t width = b_shape.planes * b_shape.rows, a_plane = a_shape.rows * width;
    const int both_split = a_shape.planes > 1 && b_shape.planes > 1;
    float high = 0.0f, low = 0.0f;
    sums += m * width + n;
    for (int slice = 0; slice < slices; slice++, sums += a_shape.planes * a_plane) {
        high += sums[0];
        low += (a_shape.planes > 1 ? sums[a_plane] : 0.0f) + (b_shape.planes > 1 ? sums[b_shape.rows] : 0.0f);
        low += both_split ? sums[a_plane + b_shape.rows] * (1.0f / LOW_SCALE) : 0.0f;
    }
    /* An infinity leaves NaN over. The smaller factor comes first, so that only a result that must overflows. */
    const float sum = isfinite(high) ? high + low * (1.0f / LOW_SCALE) : high;
    finish(&p, a_shape.first + m, b_shape.first + n,
           sum * sb_min(a_factors[m], b_factors[n]) * sb_max(a_factors[m], b_factors[n]));
}
#endif
