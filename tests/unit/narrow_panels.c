/* Large narrow products on a GPU, which go through a BLAS. A plain product stands in where the driver has none. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "device/gpu/state.h"
#include "support/narrow_reference.h"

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

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_panels_match_the_reference),
        cmocka_unit_test(panels_for_a_blas_match_the_reference),
    };
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
