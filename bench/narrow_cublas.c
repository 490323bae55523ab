/* Times the narrow products beside cuBLAS in float16, on an NVIDIA card. Operands stay on the card, products are
 * queued back to back, and weights are rotated through more memory than the cache holds. */
#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "device/gpu/gpu.h"
#include "narrow/narrow.h"
#include "runtime/context.h"

enum { OUTPUTS = 4096, MOST_COLUMNS = 14336, COLD_BYTES = 512 << 20, MOST_COPIES = 64, RUNS = 256 };

typedef struct {
    sb_device *device;
    cublasHandle_t blas;
    uint8_t *codes; /* finite in every format */
    float *scales;
    sb_product product;
    sb_operand copies[MOST_COPIES];
} bench;

/* Scales per row, or for int4 per 128 columns. */
static sb_status keep(bench *self, sb_narrow_format format, size_t rows, size_t columns, sb_operand *kept,
                      sb_error *err)
{
    sb_narrow_matrix matrix = {.format = format,
                               .rows = rows,
                               .columns = columns,
                               .codes = self->codes,
                               .block = {1, format == SB_NARROW_INT4 ? SB_NARROW_INT4_GROUP : 0},
                               .scales = self->scales};
    matrix.scale_count = sb_narrow_scale_count(&matrix);
    sb_narrow_release(self->device, kept);
    return sb_narrow_keep(self->device, &matrix, kept, err);
}

static sb_status queue_cublas(bench *self, sb_error *err)
{
    const sb_product *p = &self->product;
    const int m = p->a.layout.rows, n = p->b.layout.rows, k = p->a.layout.columns;
    const float one = 1, zero = 0;
    const cublasStatus_t status = cublasGemmEx(self->blas, CUBLAS_OP_T, CUBLAS_OP_N, n, m, k, &one, p->b.codes.handle,
                                               CUDA_R_16F, k, p->a.codes.handle, CUDA_R_16F, k, &zero, p->out.handle,
                                               CUDA_R_16F, n, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    return status == CUBLAS_STATUS_SUCCESS ? SB_OK
                                           : sb_fail(err, SB_DEVICE, "cuBLAS: %s", cublasGetStatusString(status));
}

static sb_status wait_for_both(bench *self, sb_error *err)
{
    SB_TRY(self->device->memory->wait(self->device, err));
    const cudaError_t status = cudaDeviceSynchronize();
    return status == cudaSuccess ? SB_OK : sb_fail(err, SB_DEVICE, "CUDA: %s", cudaGetErrorString(status));
}

typedef struct {
    const char *name;
    sb_narrow_format a, b;
} contender;

/* The first is cuBLAS. */
static const contender CONTENDERS[] = {
    {"cuBLAS", SB_NARROW_FLOAT16, SB_NARROW_FLOAT16}, {"fp8xfp8", SB_NARROW_E4M3FN, SB_NARROW_E4M3FN},
    {"e4m3fn", SB_NARROW_FLOAT16, SB_NARROW_E4M3FN},  {"e5m2", SB_NARROW_FLOAT16, SB_NARROW_E5M2},
    {"int8", SB_NARROW_FLOAT16, SB_NARROW_INT8},      {"int4", SB_NARROW_FLOAT16, SB_NARROW_INT4},
    {"f32xfp8", SB_NARROW_FLOAT32, SB_NARROW_E4M3FN},
};

static sb_status time_contender(bench *self, const contender *who, size_t rows, size_t columns, double *each_s,
                                sb_error *err)
{
    size_t copies = 0;
    SB_TRY(keep(self, who->a, rows, columns, &self->product.a, err));
    for (size_t bytes = 0; bytes < COLD_BYTES && copies < MOST_COPIES; bytes += self->copies[copies++].codes.bytes)
        SB_TRY(keep(self, who->b, OUTPUTS, columns, &self->copies[copies], err));
    for (int round = 0; round < 2; round++) { /* the first warms up */
        SB_TRY(wait_for_both(self, err));
        const double start_s = sb_now_s();
        for (size_t run = 0; run < RUNS; run++) {
            self->product.b = self->copies[run % copies];
            SB_TRY(who == CONTENDERS ? queue_cublas(self, err)
                                     : self->device->narrow->multiply(self->device, &self->product, err));
        }
        SB_TRY(wait_for_both(self, err));
        *each_s = (sb_now_s() - start_s) / RUNS;
    }
    for (size_t i = 0; i < copies; i++)
        sb_narrow_release(self->device, &self->copies[i]);
    return SB_OK;
}

static sb_status print_row(bench *self, sb_context *context, size_t rows, size_t columns, sb_error *err)
{
    double times_s[SB_COUNT(CONTENDERS)], crossover;
    printf("M %4zu  K %5zu", rows, columns);
    for (size_t i = 0; i < SB_COUNT(CONTENDERS); i++) {
        SB_TRY(time_contender(self, &CONTENDERS[i], rows, columns, &times_s[i], err));
        printf("  %s %.1f (%.2f)", CONTENDERS[i].name, 1e6 * times_s[i], times_s[i] / times_s[0]);
    }
    SB_TRY(sb_narrow_crossover(context, rows, true, &crossover, err));
    printf("  beats the CPU from N x K = %.0f\n", crossover);
    return SB_OK;
}

static sb_status run(bench *self, sb_context *context, sb_error *err)
{
    const size_t code_bytes = (size_t)2 * OUTPUTS * MOST_COLUMNS,
                 scales = OUTPUTS * MOST_COLUMNS / SB_NARROW_INT4_GROUP;
    uint64_t seed = 1;
    context->wanted = SB_DEVICE_CUDA;
    SB_TRY(sb_context_device(context, 0, &self->device, err));
    if (cublasCreate(&self->blas) != CUBLAS_STATUS_SUCCESS)
        return sb_fail(err, SB_DEVICE, "cuBLAS does not start; check the CUDA toolkit's installation");
    if (!sb_gpu_has_blas(self->device))
        return sb_fail(err, SB_DEVICE, "sideband cannot load cuBLAS; add its folder to LD_LIBRARY_PATH");
    SB_NEW(self->codes, &context->host, code_bytes, "the weights", err);
    SB_NEW(self->scales, &context->host, scales, "the scales", err);
    for (size_t i = 0; i < code_bytes; i++)
        self->codes[i] = sb_random(&seed) & 0xbf;
    for (size_t i = 0; i < scales; i++)
        self->scales[i] = 1;
    SB_TRY(self->device->memory->allocate(self->device, sizeof(float) * 1024 * OUTPUTS, "the product",
                                          &self->product.out, err));
    printf("%s: microseconds for M x K by %d x K, and the ratio to cuBLAS\n", self->device->name, OUTPUTS);
    for (size_t i = 0; i < 8; i++)
        SB_TRY(print_row(self, context, (size_t[]){1, 4, 64, 1024}[i % 4], i < 4 ? 4096 : MOST_COLUMNS, err));
    return SB_OK;
}

int main(void)
{
    static bench self; /* what it holds lasts until the program ends */
    sb_error err;
    sb_context *context;
    if (sb_context_create(NULL, &context, &err) == SB_OK && run(&self, context, &err) == SB_OK)
        return 0;
    fprintf(stderr, "narrow_cublas: %s\n", err.message);
    return 1;
}
