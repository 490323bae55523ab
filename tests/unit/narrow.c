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
#include "support/narrow_reference.h"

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

static void check_without_blas(sb_device *device)
{
    sb_gpu *gpu = device->state;
    const sb_gpu_driver *own_driver = gpu->driver;
    sb_gpu_driver without = *own_driver;
    without.has_blas = NULL;
    gpu->driver = &without;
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
        cmocka_unit_test(cuda_multiplies_without_its_blas),
        cmocka_unit_test(errors_name_the_argument),
        cmocka_unit_test(auto_follows_the_crossover),
    };
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
