/* Large narrow products: panels of both matrices are decoded to float16, and a BLAS multiplies them on tensor cores.
 *
 * No value is rounded to float16 on the way. Every narrow code is exact in it, so a row with one scale goes as its
 * codes, and the scale is applied to the float32 sums. Any other row, and float32, goes as two planes that hold 22 bits
 * and a sign between them. The planes are stacked as further rows, so the small products have sums of their own. */
#include "device/gpu/narrow_steps.h"
#include "math/scalar.h"

#include "math/narrow.h"

enum {
    /* Tensor cores truncate as they add, so a sum's error grows with its length. Slices are added with rounding. */
    MOST_SLICE_COLUMNS = 2048,
    HALF_BYTES = 2,
    /* The product's own arrays have the slots before these. A panel takes two. */
    A_SLOT = SB_NARROW_SLOTS,
    B_SLOT = A_SLOT + 2,
    SUMS_SLOT = B_SLOT + 2,
};

_Static_assert((int)SUMS_SLOT < (int)SB_GPU_SCRATCHES, "each array is a scratch buffer");

typedef struct {
    const sb_operand *matrix;
    sb_panel_shape shape; /* of the rows that it holds now */
    int most_rows;
    sb_buffer values, factors;
} panel;

static panel plan_panel(const sb_device *device, const sb_operand *matrix, int pitch)
{
    const sb_layout *layout = &matrix->layout;
    const int planes = layout->format != SB_F32 && layout->scale_columns == 1 ? 1 : 2;
    const size_t rows = sb_gpu_piece_items(device, (size_t)planes * (size_t)pitch * HALF_BYTES, (size_t)layout->rows);
    return (panel){.matrix = matrix, .shape = {.planes = planes, .pitch = pitch}, .most_rows = (int)rows};
}

/* Halves the taller panel until the sums fit a piece, and returns their size. */
static size_t fit_sums(const sb_device *device, int slices, panel *a, panel *b)
{
    const size_t output_bytes = (size_t)slices * (size_t)(a->shape.planes * b->shape.planes) * sizeof(float);
    const size_t most_outputs = sb_gpu_piece_items(device, output_bytes, SIZE_MAX);
    while ((size_t)a->most_rows * (size_t)b->most_rows > most_outputs) {
        panel *taller = a->most_rows > b->most_rows ? a : b;
        taller->most_rows = (taller->most_rows + 1) / 2;
    }
    return (size_t)a->most_rows * (size_t)b->most_rows * output_bytes;
}

static sb_status reserve(sb_device *device, int slot, panel *p, sb_error *err)
{
    const size_t rows = (size_t)p->most_rows, row_bytes = (size_t)p->shape.planes * (size_t)p->shape.pitch * HALF_BYTES;
    SB_TRY(sb_gpu_scratch(device, slot, rows * row_bytes, &p->values, err));
    return sb_gpu_scratch(device, slot + 1, rows * sizeof(float), &p->factors, err);
}

static sb_status decode_panel(sb_device *device, panel *p, int first_row, sb_error *err)
{
    p->shape.first = first_row;
    p->shape.rows = SB_MIN(p->most_rows, p->matrix->layout.rows - first_row);
    const sb_grid grid = {.groups = (size_t)p->shape.rows, .threads = SB_GPU_THREADS};
    return SB_LAUNCH(device, p->shape.planes == 1 ? "narrow.exact_panel" : "narrow.split_panel", grid, err,
                     SB_ARG_OPERAND(p->matrix), SB_ARG_INT(sb_gpu_is_regular(&p->matrix->layout)),
                     SB_ARG_STRUCT(&p->shape), SB_ARG_BUFFER(&p->values), SB_ARG_BUFFER(&p->factors));
}

static sb_status multiply_all(sb_device *device, const sb_product *product, panel *a, panel *b, sb_gemm gemm,
                              sb_error *err)
{
    for (int top = 0; top < product->a.layout.rows; top += a->most_rows) {
        SB_TRY(decode_panel(device, a, top, err));
        for (int first = 0; first < product->b.layout.rows; first += b->most_rows) {
            SB_TRY(decode_panel(device, b, first, err));
            gemm.a_rows = a->shape.planes * a->shape.rows;
            gemm.b_rows = b->shape.planes * b->shape.rows;
            SB_TRY(sb_gpu_gemm(device, &gemm, err));
            SB_TRY(SB_LAUNCH(device, "narrow.finish_panel", sb_grid_of((size_t)a->shape.rows * (size_t)b->shape.rows),
                             err, SB_ARG_PRODUCT(product, false), SB_ARG_STRUCT(&a->shape), SB_ARG_BUFFER(&a->factors),
                             SB_ARG_STRUCT(&b->shape), SB_ARG_BUFFER(&b->factors), SB_ARG_INT(gemm.slices),
                             SB_ARG_BUFFER(&gemm.sums)));
        }
    }
    return SB_OK;
}

sb_status sb_gpu_multiply_panels(sb_device *device, const sb_product *product, sb_error *err)
{
    const size_t columns = (size_t)product->a.layout.columns, slices = sb_div_up(columns, MOST_SLICE_COLUMNS);
    sb_gemm gemm = {.slices = (int)slices, .depth = (int)sb_round_up(sb_div_up(columns, slices), SB_NARROW_RUN)};
    panel a = plan_panel(device, &product->a, gemm.slices * gemm.depth);
    panel b = plan_panel(device, &product->b, gemm.slices * gemm.depth);
    SB_TRY(sb_gpu_scratch(device, SUMS_SLOT, fit_sums(device, gemm.slices, &a, &b), &gemm.sums, err));
    SB_TRY(reserve(device, A_SLOT, &a, err));
    SB_TRY(reserve(device, B_SLOT, &b, err));
    gemm.a = a.values;
    gemm.b = b.values;
    /* Outputs may have replaced their residuals by now, so no other way may try again. */
    const sb_status status = multiply_all(device, product, &a, &b, gemm, err);
    return status == SB_NO_MEMORY ? SB_DEVICE : status;
}
