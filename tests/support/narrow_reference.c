#include "support/narrow_reference.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "runtime/context.h"

double value_of(int format, unsigned code)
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

unsigned code_at(const sb_narrow_matrix *m, size_t row, size_t column)
{
    const size_t bits = (size_t)BITS[m->format];
    const uint8_t *at = (const uint8_t *)m->codes + row * ((m->columns * bits + 7) / 8) + column * bits / 8;
    return bits == 16 ? at[0] + 256U * at[1] : bits == 8 ? at[0] : at[0] >> (column % 2 * 4) & 15U;
}

size_t block_at(const sb_narrow_matrix *m, size_t row, size_t column)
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

sb_narrow_matrix random_matrix(int format, size_t rows, size_t columns, const size_t block[2], uint64_t *seed)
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

void free_matrix(sb_narrow_matrix *m)
{
    free((void *)m->codes);
    free((void *)m->scales);
}

void check_product(sb_context *context, const sb_narrow_matrix *a, const sb_narrow_matrix *b, uint64_t flags)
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

void multiply_every_code(sb_context *context)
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

void in_context(sb_device *device, void (*check)(sb_context *context))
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
