/* What the files that launch kernels/narrow.cl share. */
#pragma once
#include "device/gpu/gpu.h"
#include "device/gpu/kernels/layout.h"
#include "device/narrow_steps.h"

/* From so many rows on, arithmetic and not memory limits a product, so a BLAS repays the decoding. */
enum { SB_LEAST_BLAS_ROWS = 64 };

#define SB_ARG_OPERAND(matrix) \
    SB_ARG_STRUCT(&(matrix)->layout), SB_ARG_BUFFER(&(matrix)->codes), SB_ARG_BUFFER(&(matrix)->scales)
/* As PRODUCT_PARAMETERS. */
#define SB_ARG_PRODUCT(product, regular)                                                                  \
    SB_ARG_OPERAND(&(product)->a), SB_ARG_OPERAND(&(product)->b), SB_ARG_BUFFER(&(product)->bias),        \
        SB_ARG_INT((product)->silu), SB_ARG_BUFFER(&(product)->residual), SB_ARG_BUFFER(&(product)->out), \
        SB_ARG_INT(regular)

static inline bool sb_gpu_is_regular(const sb_layout *layout)
{
    return layout->columns % SB_NARROW_RUN == 0 && layout->block_columns % SB_NARROW_RUN == 0;
}

/* The product through the vendor's BLAS. If it fails with SB_NO_MEMORY, it has written nothing. */
sb_status sb_gpu_multiply_panels(sb_device *device, const sb_product *product, sb_error *err);
