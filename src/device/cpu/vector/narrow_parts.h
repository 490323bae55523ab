/* What the CPU's sources for narrow matrices share. */
#pragma once
#include "base/numbers.h"
#include "device/cpu/cpu.h"
#include "device/cpu/vector/narrow_lanes.h"
#include "device/narrow_steps.h"

/* Runs CALL(constant) for the format in hand, so that each gets a loop of its own. */
#define SB_FOR_NARROW_FORMAT(format, CALL) \
    do {                                   \
        if ((format) == SB_E4M3FN)         \
            CALL(SB_E4M3FN);               \
        else if ((format) == SB_E5M2)      \
            CALL(SB_E5M2);                 \
        else if ((format) == SB_I8)        \
            CALL(SB_I8);                   \
        else if ((format) == SB_I4)        \
            CALL(SB_I4);                   \
        else                               \
            CALL(SB_F16);                  \
    } while (0)

/* Vector registers: 16 with SSE2 and AVX2, 32 with AVX-512 and NEON. */
#if defined(SB_X86) && SB_LANES < 16
#define SB_REGISTERS 16
#else
#define SB_REGISTERS 32
#endif

SB_FN uint8_t *sb_row_codes(const sb_operand *matrix, size_t row)
{
    return (uint8_t *)matrix->codes.handle + row * matrix->layout.row_bytes;
}

SB_FN size_t sb_first_scale(const sb_layout *layout, size_t row)
{
    return (size_t)((int)row / layout->block_rows) * (size_t)layout->scale_columns;
}

/* Scaled values of one row, from an even column on. */
#define sb_decode_span SB_AT_LEVEL(sb_decode_span)
void sb_decode_span(const sb_operand *matrix, size_t row, size_t first, size_t count, float *values);

/* Applies the extras to sums for part of an output row, and stores them. `sums` is readable in whole vectors. */
#define sb_finish_span SB_AT_LEVEL(sb_finish_span)
void sb_finish_span(const sb_product *product, size_t row, size_t first, size_t count, const float *sums);

/* The panels' vectors run along the rows of activations, and pay once those nearly fill two. */
enum { SB_FEW_ROWS = SB_LANES * 3 / 2 };

/* The product for few rows, which reading the weights limits, and for many, which arithmetic limits. */
#define sb_multiply_rows SB_AT_LEVEL(sb_multiply_rows)
sb_status sb_multiply_rows(sb_device *device, const sb_product *product, sb_error *err);
#define sb_multiply_panels SB_AT_LEVEL(sb_multiply_panels)
sb_status sb_multiply_panels(sb_device *device, const sb_product *product, sb_error *err);
