/* The narrow formats and products, through the public calls on every device, against plain doubles. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/random.h"
#include "device/gpu/state.h"
#include "narrow/narrow.h"
#include "runtime/context.h"
#include "support/devices.h"

enum { F32 = SB_NARROW_FLOAT32, F16, E4M3, E5M2, I8, I4 };
static const int BITS[] = {32, 16, 8, 8, 8, 4}, LARGEST_CODE[] = {0, 0x7bff, 0x7e, 0x7b, 127, 7};

/* From the formats' specifications. */
static double value_of(int format, unsigned code)
{
    const unsigned sign = 1U << (BITS[format] - 1), size = code & (sign - 1);
    if (format >= I8)
        return (double)size - (code & sign);
    const int places = format == F16 ? 10 : format == E4M3 ? 3 : 2, bias = format == E4M3 ? 7 : 15;
    const int exponent = (int)size >> places, fraction = (int)size % (1 << places);
    double value = ldexp(fraction + (exponent ? 1 << places : 0), SB_MAX(exponent, 1) - bias - places);
    if ((int)size > LARGEST_CODE[format])
        value = fraction ? NAN : INFINITY;
    return code & sign ? -value : value;
}

/* Searches for the nearest value, and takes the even code at a tie. */
static unsigned code_of(int format, float x)
{
    const unsigned sign = 1U << (BITS[format] - 1);
    unsigned low = 0, high = (unsigned)LARGEST_CODE[format];
    while (low < high) {
        const unsigned at = (low + high) / 2;
        const double middle = (value_of(format, at) + value_of(format, at + 1)) / 2;
        if (fabsf(x) < middle || (fabsf(x) == middle && at % 2 == 0))
            high = at;
        else
            low = at + 1;
    }
    return !signbit(x) ? low : format >= I8 ? (2 * sign - low) % (2 * sign) : low | sign;
}

static unsigned code_at(const sb_narrow_matrix *m, size_t row, size_t column)
{
    const size_t bits = (size_t)BITS[m->format];
    const uint8_t *at = (const uint8_t *)m->codes + row * ((m->columns * bits + 7) / 8) + column * bits / 8;
    return bits == 16 ? at[0] + 256U * at[1] : bits == 8 ? at[0] : at[0] >> (column % 2 * 4) & 15U;
}

static size_t block_at(const sb_narrow_matrix *m, size_t row, size_t column)
{
    const size_t across = m->block[1] ? (m->columns + m->block[1] - 1) / m->block[1] : 1;
    return (m->block[0] ? row / m->block[0] : 0) * across + (m->block[1] ? column / m->block[1] : 0);
}

static double *doubles_of(const sb_narrow_matrix *m)
{
    double *values = calloc(m->rows * m->columns + 1, sizeof *values);
    for (size_t i = 0; i < m->rows * m->columns; i++) {
        const size_t row = i / m->columns, column = i % m->columns;
        values[i] = (int)m->format == F32 ? ((const float *)m->codes)[i] : value_of(m->format, code_at(m, row, column));
        values[i] *= m->scales[block_at(m, row, column)];
    }
    return values;
}

static float *random_floats(size_t count, double low, double high, uint64_t *seed)
{
    float *values = malloc(SB_MAX(count, 1) * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(low + (high - low) * sb_random_unit(seed));
    return values;
}

/* Any finite codes. Arrays have their exact sizes, so that a sanitizer sees a read past them. */
static sb_narrow_matrix random_matrix(int format, size_t rows, size_t columns, const size_t block[2], uint64_t *seed)
{
    sb_narrow_matrix m = {.format = format, .rows = rows, .columns = columns, .block = {block[0], block[1]}};
    const size_t bytes = sb_narrow_code_bytes(&m);
    const double scale = format == F32 ? 1 : 1 / value_of(format, (unsigned)LARGEST_CODE[format]);
    m.scale_count = sb_narrow_scale_count(&m);
    m.scales = random_floats(m.scale_count, scale / 2, 2 * scale, seed);
    uint8_t *codes = format == F32 ? (void *)random_floats(rows * columns, -1, 1, seed) : malloc(SB_MAX(bytes, 1));
    for (size_t i = 0; format != F32 && i < bytes; i++) {
        do
            codes[i] = (uint8_t)sb_random(seed);
        while (format < I8 && !isfinite(value_of(format == F16 ? E5M2 : format, codes[i])));
    }
    m.codes = codes;
    return m;
}

static void free_matrix(sb_narrow_matrix *m)
{
    free((void *)m->codes);
    free((void *)m->scales);
}

static void decode_every_code(sb_context *context)
{
    static uint16_t halves[1 << 16];
    static float values[1 << 16];
    uint8_t bytes[256];
    sb_error err;
    for (unsigned i = 0; i < SB_COUNT(halves); i++)
        bytes[i % 256] = (uint8_t)(halves[i] = (uint16_t)i);
    for (int format = F16; format <= I4; format++) {
        const sb_narrow_matrix m = {.format = format,
                                    .rows = 1,
                                    .columns = format == F16 ? 1 << 16 : 256 * 8 / (size_t)BITS[format],
                                    .codes = format == F16 ? (void *)halves : bytes};
        assert_ok(sb_narrow_decode(context, &m, values, &err));
        for (size_t i = 0; i < m.columns; i++) {
            const double wanted = value_of(format, code_at(&m, 0, i));
            assert_true(isnan(wanted) ? isnan(values[i])
                                      : values[i] == wanted && !signbit(values[i]) == !signbit(wanted));
        }
    }
}

/* Every value, every tie, the floats on either side of each tie, and what lies beyond the range. */
static void round_to_nearest_even(sb_context *context)
{
    static float values[8 << 15];
    static uint16_t codes[8 << 15];
    sb_error err;
    for (int format = F16; format <= I4; format++) {
        const float top = (float)value_of(format, (unsigned)LARGEST_CODE[format]);
        const float extremes[] = {top, top * 1.01f, top * 2, FLT_MAX, INFINITY, FLT_MIN, FLT_TRUE_MIN};
        size_t count = SB_COUNT(extremes);
        memcpy(values, extremes, sizeof extremes);
        for (unsigned code = 0; (int)code < LARGEST_CODE[format]; code += format == F16 && code > 2100 ? 7 : 1) {
            const float value = (float)value_of(format, code), tie = (value + (float)value_of(format, code + 1)) / 2;
            memcpy(values + count, (float[]){value, tie, nextafterf(tie, 0), nextafterf(tie, INFINITY)}, 16);
            count += 4;
        }
        for (size_t i = 0; i < count; i++)
            values[count + i] = -values[i];
        const sb_narrow_matrix m = {.format = format, .rows = 1, .columns = 2 * count, .codes = codes};
        assert_ok(sb_narrow_encode(context, values, &m, codes, &err));
        for (size_t i = 0; i < m.columns; i++)
            assert_int_equal(code_at(&m, 0, i), code_of(format, values[i]));
        for (size_t at = 5; at < m.columns; at += m.columns - 6) { /* in a whole vector, and in the row's tail */
            values[at] = NAN;
            assert_int_equal(sb_narrow_encode(context, values, &m, codes, &err), format >= I8 ? SB_BAD_INPUT : SB_OK);
            assert_true(format >= I8 ? strstr(err.message, "values has a NaN") != NULL
                                     : isnan(value_of(format, code_at(&m, 0, at))));
            values[at] = 0;
        }
    }
}

static const size_t BLOCKS[][2] = {{0, 0}, {1, 0}, {1, 128}, {5, 32}, {3, 7}, {0, 16}, {128, 128}};

static void check_scaled_round_trip(sb_context *context, int format, size_t rows, size_t columns, const size_t *block)
{
    sb_error err;
    uint64_t seed = rows + columns;
    sb_narrow_matrix m = random_matrix(format, rows, columns, block, &seed);
    float *values = random_floats(rows * columns, -30, 30, &seed), *back = malloc(rows * columns * sizeof *back);
    float *peaks = calloc(m.scale_count, sizeof *peaks), *scales = (float *)m.scales;
    values[1] = INFINITY;
    for (size_t i = 0; i < rows * columns; i++) {
        float *peak = &peaks[block_at(&m, i / columns, i % columns)];
        *peak = isinf(values[i]) ? *peak : fmaxf(*peak, fabsf(values[i]));
    }
    for (size_t i = 0; i < m.scale_count; i++)
        peaks[i] /= (float)value_of(format, (unsigned)LARGEST_CODE[format]);
    assert_ok(sb_narrow_choose_scales(context, values, &m, scales, &err));
    assert_memory_equal(scales, peaks, m.scale_count * sizeof *scales);
    assert_ok(sb_narrow_encode(context, values, &m, (void *)m.codes, &err));
    assert_ok(sb_narrow_decode(context, &m, back, &err));
    for (size_t i = 0; i < rows * columns; i += 1 + i / 4000) {
        const float scale = scales[block_at(&m, i / columns, i % columns)];
        const unsigned code = code_of(format, values[i] / scale);
        assert_int_equal(code_at(&m, i / columns, i % columns), code);
        assert_true(back[i] == (float)value_of(format, code) * scale);
    }
    free(values), free(back), free(peaks), free_matrix(&m);
}

static void scale_by_block(sb_context *context)
{
    for (size_t i = 0; i < 5 * SB_COUNT(BLOCKS); i++)
        check_scaled_round_trip(context, F16 + (int)(i % 5), 7, 261, BLOCKS[i / 5]);
    check_scaled_round_trip(context, I4, 2, 70001, (size_t[]){2, 1001}); /* tasks share rows and blocks */
}

/* `flags` picks the bias, SiLU, the residual, the residual in place, and resident weights. */
static void check_product(sb_context *context, const sb_narrow_matrix *a, const sb_narrow_matrix *b, uint64_t flags)
{
    sb_error err;
    uint64_t seed = flags;
    const size_t n = b->rows, k = b->columns, count = a->rows * n;
    float *bias = random_floats(n, -3, 3, &seed), *residual = random_floats(count, -3, 3, &seed);
    float *out = memcpy(malloc(SB_MAX(count, 1) * sizeof *out), residual, count * sizeof *out);
    const sb_narrow_extras extras = {flags & 1 ? bias : NULL, flags & 1 ? n : 0, flags & 2,
                                     !(flags & 4) ? NULL
                                     : flags & 8  ? out
                                                  : residual,
                                     flags & 4 ? count : 0};
    sb_narrow_weights *weights = NULL;
    if (flags & 16)
        assert_ok(sb_narrow_weights_create(context, b, &weights, &err));
    assert_ok(weights ? sb_narrow_weights_multiply(weights, a, &extras, out, &err)
                      : sb_narrow_multiply(context, a, b, &extras, out, &err));
    sb_narrow_weights_destroy(weights);
    double *x = doubles_of(a), *w = doubles_of(b);
    for (size_t i = 0; i < count; i++) {
        double sum = flags & 1 ? bias[i % n] : 0, size = fabs(sum) + (flags & 4 ? fabsf(residual[i]) : 0);
        for (size_t j = 0; j < k; j++) {
            sum += x[i / n * k + j] * w[i % n * k + j];
            size += fabs(x[i / n * k + j] * w[i % n * k + j]);
        }
        const double wanted = (flags & 2 ? sum / (1 + exp(-sum)) : sum) + (flags & 4 ? residual[i] : 0);
        /* Each addition errs by up to half a place of the terms' total, at random; the scales add a few more. */
        if (!(fabs(out[i] - wanted) <= (4 + sqrt((double)k) / 2) * FLT_EPSILON * size))
            fail_msg("%zu x %zu x %zu, formats %d and %d, at %zu: %.9g, not %.9g", a->rows, n, k, a->format, b->format,
                     i, out[i], wanted);
    }
    free(x), free(w), free(bias), free(residual), free(out);
}

static void multiply_any_sizes(sb_context *context)
{
    static const size_t SHAPES[][3] = {{1, 1, 1},     {1, 37, 2320}, {1, 9, 1031}, {2, 11, 384}, {3, 301, 77},
                                       {4, 13, 656},  {5, 7, 129},   {23, 5, 160}, {25, 9, 33},  {41, 19, 528},
                                       {67, 131, 31}, {261, 53, 48}, {3, 5, 0},    {0, 5, 3},    {3, 0, 5}};
    uint64_t seed = 1;
    for (size_t i = 0; i < 10 * SB_COUNT(SHAPES); i++) {
        const size_t *shape = SHAPES[i / 10];
        const size_t *a_block = BLOCKS[sb_random(&seed) % (i % 2 ? 7 : 4)],
                     *b_block = BLOCKS[sb_random(&seed) % (i % 2 ? 7 : 4)];
        sb_narrow_matrix a = random_matrix((int)(sb_random(&seed) % 6), shape[0], shape[2], a_block, &seed);
        sb_narrow_matrix b = random_matrix(F16 + (int)(i % 5), shape[1], shape[2], b_block, &seed);
        check_product(context, &a, &b, sb_random(&seed));
        free_matrix(&a), free_matrix(&b);
    }
    /* Activations packed in two goes on a CPU, and the large tiles of a GPU with many cores. */
    const size_t cores = context->gpu ? (size_t)sb_gpu_traits_of(context->gpu)->cores : 0;
    sb_narrow_matrix a = random_matrix(I8, 259, cores ? 48 : 4099, BLOCKS[1], &seed);
    sb_narrow_matrix b = random_matrix(E4M3, 2 + 64 * cores, a.columns, BLOCKS[2], &seed);
    check_product(context, &a, &b, 31);
    free_matrix(&a), free_matrix(&b);
}

/* The products decode in their own way, so each code goes through them too. NaN must stay in its own output. */
static void multiply_every_code(sb_context *context)
{
    static uint8_t codes[256][64];
    static float ones[64][64], out[64][256];
    sb_error err;
    for (size_t i = 0; i < 256; i++)
        codes[i][i % 64] = (uint8_t)i;
    for (size_t i = 0; i < 64 * 64; i++)
        ones[i / 64][i % 64] = 1;
    for (size_t i = 0; i < 8; i++) {
        const sb_narrow_matrix a = {.rows = (size_t[]){1, 4, 40, 64}[i / 2], .columns = 64, .codes = ones};
        const sb_narrow_matrix b = {
            .format = i % 2 ? SB_NARROW_E4M3FN : SB_NARROW_E5M2, .rows = 256, .columns = 64, .codes = codes};
        assert_ok(sb_narrow_multiply(context, &a, &b, NULL, &out[0][0], &err));
        for (unsigned code = 0; code < 256; code++) {
            const double wanted = value_of(b.format, code), got = out[a.rows - 1][code];
            assert_true(isnan(wanted) ? isnan(got) : got == wanted);
        }
    }
}

static void silu_over_its_range(sb_context *context)
{
    enum { COUNT = 1003 };
    static const uint8_t zeros[COUNT];
    float bias[COUNT] = {NAN, INFINITY, -INFINITY}, out[COUNT];
    sb_error err;
    for (int i = 3; i < COUNT; i++)
        bias[i] = 0.25f * (float)(i - 503);
    const sb_narrow_matrix a = {.format = SB_NARROW_INT8, .rows = 1, .columns = 1, .codes = zeros};
    const sb_narrow_matrix b = {.format = SB_NARROW_INT8, .rows = COUNT, .columns = 1, .codes = zeros};
    assert_ok(sb_narrow_multiply(context, &a, &b, &(sb_narrow_extras){bias, COUNT, .silu = true}, out, &err));
    assert_true(isnan(out[0]) && out[1] == INFINITY && out[2] == 0);
    for (int i = 3; i < COUNT; i++) { /* rounding the exponent costs |x| places */
        const double x = bias[i], wanted = x / (1 + exp(-x));
        assert_true(fabs(out[i] - wanted) <= (4 + fabs(x)) * FLT_EPSILON * fabs(wanted) + 1e-35);
    }
}

#define assert_names(call, argument)                    \
    do {                                                \
        assert_int_equal(call, SB_BAD_OPTION);          \
        assert_non_null(strstr(err.message, argument)); \
    } while (0)

static void errors_name_the_argument(void **state)
{
    sb_error err;
    sb_context *context;
    sb_narrow_format format;
    float values[12] = {0}, out[12], scales[3] = {1, 0, -1};
    const sb_narrow_matrix good = {.format = SB_NARROW_E4M3FN, .rows = 3, .columns = 4, .codes = values};
    sb_narrow_matrix bad = good;
    assert_ok(sb_context_create(NULL, &context, &err));
    assert_names(sb_narrow_format_named("e4m3", &format, &err), "format is \"e4m3\"");
    bad.columns = 5;
    assert_names(sb_narrow_multiply(context, &good, &bad, NULL, out, &err), "b is 3 x 5");
    bad.columns = SIZE_MAX;
    assert_names(sb_narrow_decode(context, &bad, out, &err), "matrix is 3 x");
    bad = good, bad.format = 9;
    assert_names(sb_narrow_multiply(context, &bad, &good, NULL, out, &err), "a.format");
    bad.format = SB_NARROW_FLOAT32;
    assert_names(sb_narrow_multiply(context, &good, &bad, NULL, out, &err), "b.format");
    bad = good, bad.codes = NULL;
    assert_names(sb_narrow_multiply(context, &good, &bad, NULL, out, &err), "b.codes");
    bad = good, bad.scales = scales, bad.scale_count = 3;
    assert_names(sb_narrow_multiply(context, &bad, &good, NULL, out, &err), "a.scales holds 3");
    bad.block[0] = 1;
    assert_names(sb_narrow_multiply(context, &good, &bad, NULL, out, &err), "b.scales[2]");
    assert_names(sb_narrow_encode(context, values, &bad, out, &err), "like.scales[1]");
    assert_names(sb_narrow_multiply(context, &good, &good, &(sb_narrow_extras){.bias = values, 4}, out, &err), "bias");
    assert_names(sb_narrow_multiply(context, &good, &good, &(sb_narrow_extras){.residual = values, 3}, out, &err),
                 "residual");
    assert_names(sb_narrow_multiply(context, &good, &good, NULL, values, &err), "out overlaps");
    sb_context_destroy(context);
}

/* A CPU stands in for the GPU, so that the tests know who wins. */
static int rival_products;
static size_t rival_wins_from;

static sb_status stand_in(sb_device *device, const sb_product *product, sb_error *err)
{
    const bool is_rival = device->kind != SB_DEVICE_CPU, large = (size_t)product->b.layout.rows >= rival_wins_from;
    rival_products += is_rival;
    for (const double until_s = sb_now_s() + (is_rival != large ? 0.002 : 0); sb_now_s() < until_s;)
        continue;
    return SB_OK;
}

static void auto_follows_the_crossover(void **state)
{
    static uint8_t codes[512 * 512];
    static float out[16 * 512];
    sb_error err;
    sb_context *context;
    sb_narrow_weights *weights[2];
    double crossover;
    assert_ok(sb_context_create(NULL, &context, &err));
    sb_narrow_steps steps = *context->cpu->narrow;
    steps.multiply = stand_in;
    context->cpu->narrow = &steps;
    sb_device rival = *context->cpu;
    rival.kind = SB_DEVICE_CUDA;
    context->gpu = &rival, context->no_gpu_reason = "", rival_wins_from = 500;
    assert_ok(sb_narrow_crossover(context, 16, true, &crossover, &err));
    assert_true(crossover == 512 * 512);
    rival_products = 0;
    for (int i = 0; i < 2; i++) {
        const sb_narrow_matrix a = {.format = SB_NARROW_E4M3FN, .rows = 16, .columns = 512, .codes = codes};
        const sb_narrow_matrix b = {
            .format = SB_NARROW_E4M3FN, .rows = 511 + (size_t)i, .columns = 512, .codes = codes};
        assert_ok(sb_narrow_weights_create(context, &b, &weights[i], &err));
        assert_ok(sb_narrow_weights_multiply(weights[i], &a, NULL, out, &err));
        assert_int_equal(rival_products, i);
        sb_narrow_weights_destroy(weights[i]);
    }
    context->gpu = NULL;
    sb_context_destroy(context);
}

/* Lends the device to a context that must use it. */
static void in_context(sb_device *device, void (*check)(sb_context *context))
{
    sb_error err;
    sb_context *context;
    assert_ok(sb_context_create(NULL, &context, &err));
    sb_device **lent = device->kind == SB_DEVICE_CPU ? &context->cpu : &context->gpu, *own = *lent;
    *lent = device, context->wanted = device->kind;
    check(context);
    *lent = own;
    sb_context_destroy(context);
}

static void check_all(sb_context *context)
{
    decode_every_code(context);
    round_to_nearest_even(context);
    scale_by_block(context);
    multiply_any_sizes(context);
    multiply_every_code(context);
    silu_over_its_range(context);
}

static void check_device(sb_device *device)
{
    in_context(device, check_all);
}

/* ---- Panels for a BLAS ---- */

static sb_device *blas_device;
static const sb_gpu_driver *own_driver;
static int gemm_calls;

static float *download_halves(const sb_buffer *buffer, size_t count)
{
    sb_error err;
    uint16_t *codes = malloc(count * sizeof *codes);
    float *values = malloc(count * sizeof *values);
    assert_true(count * sizeof *codes <= buffer->bytes);
    assert_ok(blas_device->memory->download(blas_device, buffer, 0, codes, count * sizeof *codes, &err));
    for (size_t i = 0; i < count; i++)
        values[i] = (float)value_of(F16, codes[i]);
    free(codes);
    return values;
}

/* The driver's own BLAS if it has one, and else a plain product with float32 sums. */
static sb_status counted_gemm(void *self, const sb_gemm *g, sb_error *err)
{
    gemm_calls++;
    if (own_driver->gemm)
        return own_driver->gemm(self, g, err);
    const size_t depth = (size_t)g->depth, pitch = (size_t)g->slices * depth, m = (size_t)g->a_rows,
                 n = (size_t)g->b_rows;
    const size_t count = (size_t)g->slices * m * n;
    float *a = download_halves(&g->a, m * pitch), *b = download_halves(&g->b, n * pitch),
          *sums = calloc(count, sizeof *sums);
    for (size_t i = 0; i < count; i++)
        for (size_t k = i / (m * n) * depth, end = k + depth; k < end; k++)
            sums[i] += a[i / n % m * pitch + k] * b[i % n * pitch + k];
    sb_buffer to = g->sums;
    assert_true(count * sizeof *sums <= to.bytes);
    const sb_status status = blas_device->memory->upload(blas_device, &to, 0, sums, count * sizeof *sums, err);
    free(a), free(b), free(sums);
    return status;
}

static bool has_any_blas(void *self)
{
    return !own_driver->has_blas || own_driver->has_blas(self);
}

/* Rows lie far apart in size, and far outside float16's range. Within a row the values span 2^24. */
static void multiply_wide_ranges(sb_context *context)
{
    uint64_t seed = 5;
    sb_narrow_matrix a = random_matrix(F32, 64, 48, BLOCKS[0], &seed), b = random_matrix(I8, 48, 48, BLOCKS[5], &seed);
    float *values = (float *)a.codes;
    for (size_t i = 0; i < a.rows * a.columns; i++)
        values[i] = i < a.columns ? 0 : ldexpf(values[i], 3 * ((int)(i / 48) - 25) - (int)(i % 48) / 2);
    for (size_t i = 0; i < b.rows * b.columns; i++) /* so that no large term hides a small one's error */
        ((int8_t *)b.codes)[i] *= i / 48 == i % 48;
    check_product(context, &a, &b, 0);
    free_matrix(&a), free_matrix(&b);
}

static void multiply_infinities(sb_context *context)
{
    static float x[64][3] = {{INFINITY, 1, 1}, {1, NAN, 1}, {1, 1, -INFINITY}, {1e30F, 0, 0}}, out[64];
    sb_error err;
    const sb_narrow_matrix a = {.rows = 64, .columns = 3, .codes = x};
    const sb_narrow_matrix b = {.format = SB_NARROW_INT8,
                                .rows = 1,
                                .columns = 3,
                                .codes = (int8_t[]){1, 2, 3},
                                .block = {1, 2},
                                .scales = (float[]){1, 0.3F},
                                .scale_count = 2};
    assert_ok(sb_narrow_multiply(context, &a, &b, NULL, out, &err));
    assert_true(out[0] == INFINITY && isnan(out[1]) && out[2] == -INFINITY && out[4] == 0);
    assert_true(fabs(out[3] / 1e30 - 1) < 2 * FLT_EPSILON);
}

static void multiply_panels(sb_context *context)
{
    /* The card is so small that the second and the last two need several panels. */
    static const size_t SHAPES[][3] = {{64, 1, 1}, {261, 153, 48}, {67, 13, 131}, {65, 19, 2080}, {64, 9, 4131}};
    uint64_t seed = 4;
    for (size_t i = 0; i < 30 * 2; i++) {
        const size_t *shape = SHAPES[(i + i / 5) % SB_COUNT(SHAPES)];
        sb_narrow_matrix a =
            random_matrix((int)(i / 5 % 6), shape[0], shape[2], BLOCKS[sb_random(&seed) % (i < 30 ? 2 : 7)], &seed);
        sb_narrow_matrix b =
            random_matrix(F16 + (int)(i % 5), shape[1], shape[2], BLOCKS[sb_random(&seed) % (i < 30 ? 2 : 7)], &seed);
        gemm_calls = 0;
        check_product(context, &a, &b, sb_random(&seed));
        assert_true(gemm_calls >= (shape[2] > 2000 || shape[0] > 200 ? 2 : 1));
        free_matrix(&a), free_matrix(&b);
    }
    multiply_wide_ranges(context);
    multiply_infinities(context);
    multiply_every_code(context);
}

static void with_any_blas(sb_device *device, void (*check)(sb_context *context))
{
    sb_gpu *gpu = device->state;
    sb_gpu_driver with_blas = *gpu->driver;
    with_blas.has_blas = has_any_blas, with_blas.gemm = counted_gemm;
    blas_device = device, own_driver = gpu->driver, gpu->driver = &with_blas;
    in_context(device, check);
    gpu->driver = own_driver;
}

static void check_panels(sb_device *device)
{
    with_any_blas(device, multiply_panels);
}

static void multiply_small_panels(sb_context *context)
{
    uint64_t seed = 6;
    sb_narrow_matrix a = random_matrix(E5M2, 64, 35, BLOCKS[1], &seed), b = random_matrix(I4, 3, 35, BLOCKS[3], &seed);
    check_product(context, &a, &b, 15);
    free_matrix(&a), free_matrix(&b);
}

static void check_small_panels(sb_device *device)
{
    with_any_blas(device, multiply_small_panels);
}

/* Small enough for a simulator that looks for data races and stray accesses. */
static void small_panels_match_the_reference(void **state)
{
    on_every_gpu((sb_gpu_request){.card_bytes = (size_t)1 << 20}, check_small_panels);
}

static void panels_for_a_blas_match_the_reference(void **state)
{
    on_every_gpu((sb_gpu_request){.card_bytes = (size_t)5 << 20}, check_panels);
}

static void check_without_blas(sb_device *device)
{
    sb_gpu *gpu = device->state;
    sb_gpu_driver without = *gpu->driver;
    without.has_blas = NULL;
    own_driver = gpu->driver, gpu->driver = &without;
    in_context(device, multiply_any_sizes);
    gpu->driver = own_driver;
}

static void cuda_multiplies_without_its_blas(void **state)
{
    on_gpu((sb_gpu_request){.kind = SB_DEVICE_CUDA}, check_without_blas);
}

static void devices_match_the_reference(void **state)
{
    on_every_device(check_device);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(devices_match_the_reference),
        cmocka_unit_test(small_panels_match_the_reference),
        cmocka_unit_test(panels_for_a_blas_match_the_reference),
        cmocka_unit_test(cuda_multiplies_without_its_blas),
        cmocka_unit_test(errors_name_the_argument),
        cmocka_unit_test(auto_follows_the_crossover),
    };
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
