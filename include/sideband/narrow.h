/* Narrow numbers: 16, 8 and 4 bits, decoded inside the kernels. */
#ifndef SIDEBAND_NARROW_H
#define SIDEBAND_NARROW_H

#include "context.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    SB_NARROW_FLOAT32, /* for activations only */
    SB_NARROW_FLOAT16,
    SB_NARROW_E4M3FN,
    SB_NARROW_E5M2,
    SB_NARROW_INT8, /* -127 to 127 */
    SB_NARROW_INT4, /* -7 to 7, two to a byte, the earlier in the low half; each row starts a new byte */
} sb_narrow_format;

/* The columns that usually share an int4 scale. */
enum { SB_NARROW_INT4_GROUP = 128 };

/* A value is its code times its block's scale. The arrays stay the caller's. */
typedef struct {
    sb_narrow_format format;
    size_t rows, columns; /* each below 2^30 */
    const void *codes;
    size_t block[2];     /* rows and columns that share a scale, 0 for all: {0, 0} per tensor, {1, 0} per row */
    const float *scales; /* one for each block, row-major; NULL for no scaling */
    size_t scale_count;
} sb_narrow_matrix;

/* "float32", "float16", "e4m3fn", "e5m2", "int8" or "int4". */
SB_API sb_status sb_narrow_format_named(const char *name, sb_narrow_format *format, sb_error *err);
/* The sizes of the arrays for a matrix of this format, shape and block. */
SB_API size_t sb_narrow_code_bytes(const sb_narrow_matrix *like);
SB_API size_t sb_narrow_scale_count(const sb_narrow_matrix *like);

/* Fills `scales` so that each block's largest finite value gets the format's largest code. */
SB_API sb_status sb_narrow_choose_scales(sb_context *context, const float *values, const sb_narrow_matrix *like,
                                         float *scales, sb_error *err);
/* Divides by like->scales, rounds to nearest even and saturates. The integer formats refuse NaN. */
SB_API sb_status sb_narrow_encode(sb_context *context, const float *values, const sb_narrow_matrix *like, void *codes,
                                  sb_error *err);
SB_API sb_status sb_narrow_decode(sb_context *context, const sb_narrow_matrix *matrix, float *values, sb_error *err);

/* What is fused into a product: out = silu(a b' + bias) + residual. Each part may be left zero. */
typedef struct {
    const float *bias; /* N */
    size_t bias_count;
    bool silu;
    const float *residual; /* M x N; may be `out` itself */
    size_t residual_count;
} sb_narrow_extras;

/* (M, K) by (N, K) gives out (M, N), summed in float32. `extras` may be NULL. The CPU reads b where it lies. */
SB_API sb_status sb_narrow_multiply(sb_context *context, const sb_narrow_matrix *a, const sb_narrow_matrix *b,
                                    const sb_narrow_extras *extras, float *out, sb_error *err);

/* A copy of a matrix that stays on the device between products. Destroy it before its context. */
typedef struct sb_narrow_weights sb_narrow_weights;

SB_API sb_status sb_narrow_weights_create(sb_context *context, const sb_narrow_matrix *b, sb_narrow_weights **weights,
                                          sb_error *err);
SB_API sb_status sb_narrow_weights_multiply(sb_narrow_weights *weights, const sb_narrow_matrix *a,
                                            const sb_narrow_extras *extras, float *out, sb_error *err);
SB_API void sb_narrow_weights_destroy(sb_narrow_weights *weights);

/* The N x K from which the context's GPU beats its CPU at products with this many rows; INFINITY if it has no GPU or
 * that never wins. `resident` says that the weights are there already. It is measured when first needed, and the
 * device "auto" follows it. */
SB_API sb_status sb_narrow_crossover(sb_context *context, size_t rows, bool resident, double *weight_count,
                                     sb_error *err);

#ifdef __cplusplus
}
#endif

#endif
