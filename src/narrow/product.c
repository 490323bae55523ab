/* The public products, and weights that stay on a device. */
#include "base/memory.h"
#include "base/numbers.h"
#include "narrow/narrow.h"
#include "runtime/context.h"

struct sb_narrow_weights {
    sb_context *context;
    sb_narrow_matrix matrix; /* its arrays are those of `on_cpu`, if that is held */
    sb_operand on_cpu, on_gpu;
};

static const sb_narrow_extras NO_EXTRAS = {0};

static sb_status check_weights(const sb_narrow_matrix *b, sb_error *err)
{
    SB_TRY(sb_narrow_check_matrix(b, "b", err));
    if (b->format == SB_NARROW_FLOAT32)
        return sb_fail(err, SB_BAD_OPTION, "b.format is float32; encode it as e4m3fn, e5m2, float16, int8 or int4");
    return SB_OK;
}

static sb_status check_extra(const float *array, size_t count, size_t wanted, const char *name, sb_error *err)
{
    if (array && count != wanted)
        return sb_fail(err, SB_BAD_OPTION, "%s holds %zu values, but this product needs %zu", name, count, wanted);
    return sb_narrow_check_array(array, count, name, err);
}

static sb_status check_product(const sb_narrow_matrix *a, const sb_narrow_matrix *b, const sb_narrow_extras *extras,
                               const float *out, sb_error *err)
{
    SB_TRY(sb_narrow_check_matrix(a, "a", err));
    if (a->columns != b->columns)
        return sb_fail(err, SB_BAD_OPTION, "a is %zu x %zu and b is %zu x %zu; give (M, K) and (N, K) with the same K",
                       a->rows, a->columns, b->rows, b->columns);
    const size_t count = a->rows * b->rows;
    SB_TRY(check_extra(extras->bias, extras->bias_count, b->rows, "bias", err));
    SB_TRY(check_extra(extras->residual, extras->residual_count, count, "residual", err));
    const uintptr_t in = (uintptr_t)a->codes, to = (uintptr_t)out;
    if (SB_MAX(in, to) < SB_MIN(in + sb_narrow_code_bytes(a), to + count * sizeof *out))
        return sb_fail(err, SB_BAD_OPTION, "out overlaps a.codes; give it memory of its own");
    return sb_narrow_check_array(out, count, "out", err);
}

sb_status sb_narrow_multiply_on(sb_device *device, const sb_narrow_matrix *a, const sb_narrow_matrix *b,
                                const sb_operand *kept, const sb_narrow_extras *extras, float *out, sb_error *err)
{
    const sb_narrow_steps *steps = device->narrow;
    const size_t out_bytes = a->rows * b->rows * sizeof *out;
    sb_product product = {.silu = extras->silu};
    SB_TRY(sb_narrow_mirror(device, 0, a, true, &product.a, err));
    if (kept)
        product.b = *kept;
    else
        SB_TRY(sb_narrow_mirror(device, 2, b, true, &product.b, err));
    if (extras->bias)
        SB_TRY(steps->mirror(device, 4, extras->bias, b->rows * sizeof *out, true, &product.bias, err));
    /* On a GPU these two are one buffer, and the product adds in place. */
    if (extras->residual)
        SB_TRY(steps->mirror(device, 5, extras->residual, out_bytes, true, &product.residual, err));
    SB_TRY(steps->mirror(device, 5, out, out_bytes, false, &product.out, err));
    SB_TRY(steps->multiply(device, &product, err));
    return sb_narrow_fetch(device, &product.out, out, err);
}

/* With no columns every sum is zero, as it is with one column of zeros. */
static sb_status multiply_empty(sb_scope *scope, sb_device *cpu, size_t rows, size_t outputs,
                                const sb_narrow_extras *extras, float *out, sb_error *err)
{
    uint8_t *zeros = NULL;
    if (!rows || !outputs)
        return SB_OK;
    SB_NEW_IN(zeros, scope, SB_MAX(rows, outputs), "an empty product", err);
    const sb_narrow_matrix a = {.format = SB_NARROW_INT8, .rows = rows, .columns = 1, .codes = zeros};
    const sb_narrow_matrix b = {.format = SB_NARROW_INT8, .rows = outputs, .columns = 1, .codes = zeros};
    return sb_narrow_multiply_on(cpu, &a, &b, NULL, extras, out, err);
}

static sb_status multiply_on_gpu(sb_device *gpu, const sb_narrow_matrix *a, const sb_narrow_matrix *b,
                                 sb_narrow_weights *weights, const sb_narrow_extras *extras, float *out, sb_error *err)
{
    if (weights && !weights->on_gpu.codes.handle)
        SB_TRY(sb_narrow_keep(gpu, b, &weights->on_gpu, err));
    return sb_narrow_multiply_on(gpu, a, b, weights ? &weights->on_gpu : NULL, extras, out, err);
}

static sb_status multiply(sb_context *context, const sb_narrow_matrix *a, const sb_narrow_matrix *b,
                          sb_narrow_weights *weights, const sb_narrow_extras *extras, float *out, sb_error *err)
{
    extras = extras ? extras : &NO_EXTRAS;
    SB_TRY(check_product(a, b, extras, out, err));
    if (!a->rows || !b->rows || !b->columns) {
        sb_scope scope = {.host = &context->host};
        return sb_scope_end(&scope, multiply_empty(&scope, context->cpu, a->rows, b->rows, extras, out, err));
    }
    sb_device *device;
    SB_TRY(sb_narrow_device(context, a->rows, (double)b->rows * (double)b->columns, weights, &device, err));
    if (device != context->cpu) {
        const sb_status status = multiply_on_gpu(device, a, b, weights, extras, out, err);
        if (status != SB_NO_MEMORY || context->wanted != SB_DEVICE_AUTO)
            return status;
    }
    return sb_narrow_multiply_on(context->cpu, a, b, NULL, extras, out, err);
}

sb_status sb_narrow_multiply(sb_context *context, const sb_narrow_matrix *a, const sb_narrow_matrix *b,
                             const sb_narrow_extras *extras, float *out, sb_error *err)
{
    SB_TRY(check_weights(b, err));
    return multiply(context, a, b, NULL, extras, out, err);
}

sb_status sb_narrow_weights_multiply(sb_narrow_weights *weights, const sb_narrow_matrix *a,
                                     const sb_narrow_extras *extras, float *out, sb_error *err)
{
    if (!weights)
        return sb_fail(err, SB_BAD_OPTION, "weights is NULL; make it with sb_narrow_weights_create()");
    return multiply(weights->context, a, &weights->matrix, weights, extras, out, err);
}

/* Under "auto" the weights start on the CPU, and the first product that a GPU would win copies them there. */
static sb_status keep(sb_narrow_weights *self, const sb_narrow_matrix *b, sb_error *err)
{
    sb_context *context = self->context;
    sb_device *device = context->cpu;
    if (context->wanted != SB_DEVICE_AUTO)
        SB_TRY(sb_context_device(context, 0, &device, err));
    if (sb_narrow_code_bytes(b))
        SB_TRY(sb_narrow_keep(device, b, device == context->cpu ? &self->on_cpu : &self->on_gpu, err));
    self->matrix.codes = self->on_cpu.codes.handle;
    self->matrix.scales = b->scales ? self->on_cpu.scales.handle : NULL;
    return SB_OK;
}

sb_status sb_narrow_weights_create(sb_context *context, const sb_narrow_matrix *b, sb_narrow_weights **weights,
                                   sb_error *err)
{
    sb_narrow_weights *self = NULL;
    *weights = NULL;
    SB_TRY(check_weights(b, err));
    SB_NEW(self, &context->host, 1, "the weights", err);
    *self = (sb_narrow_weights){.context = context, .matrix = *b};
    const sb_status status = keep(self, b, err);
    if (status == SB_OK)
        *weights = self;
    else
        sb_narrow_weights_destroy(self);
    return status;
}

void sb_narrow_weights_destroy(sb_narrow_weights *weights)
{
    if (!weights)
        return;
    sb_narrow_release(weights->context->cpu, &weights->on_cpu);
    if (weights->context->gpu)
        sb_narrow_release(weights->context->gpu, &weights->on_gpu);
    sb_free(weights);
}
