/* Launches kernels/narrow.cl. */
#include "device/gpu/narrow_steps.h"

#include "math/scalar.h"

#include "math/narrow.h"

_Static_assert((int)SB_NARROW_SLOTS <= (int)SB_GPU_SCRATCHES, "each mirror is a scratch buffer");

static sb_status mirror(sb_device *device, int slot, const void *array, size_t bytes, bool filled, sb_buffer *buffer,
                        sb_error *err)
{
    return filled ? sb_gpu_scratch_from(device, slot, array, bytes, buffer, err)
                  : sb_gpu_scratch(device, slot, bytes, buffer, err);
}

static sb_status encode(sb_device *device, const sb_buffer *values, const sb_operand *to, bool *saw_nan, sb_error *err)
{
    const sb_grid grid = sb_grid_of((size_t)to->layout.rows * sb_div_up((size_t)to->layout.columns, 2));
    uint32_t seen = 0;
    sb_buffer flag;
    SB_TRY(sb_gpu_scratch_from(device, 0, &seen, sizeof seen, &flag, err));
    SB_TRY(
        SB_LAUNCH(device, "narrow.encode", grid, err, SB_ARG_OPERAND(to), SB_ARG_BUFFER(values), SB_ARG_BUFFER(&flag)));
    SB_TRY(device->memory->download(device, &flag, 0, &seen, sizeof seen, err));
    *saw_nan = seen;
    return SB_OK;
}

static sb_status decode(sb_device *device, const sb_operand *from, sb_buffer *values, sb_error *err)
{
    const sb_grid grid = sb_grid_of((size_t)from->layout.rows * (size_t)from->layout.columns);
    return SB_LAUNCH(device, "narrow.decode", grid, err, SB_ARG_OPERAND(from), SB_ARG_BUFFER(values));
}

static const char *choose_kernel(const sb_device *device, const sb_product *product, bool regular, sb_grid *grid)
{
    static const char *const BY_FORMAT[][2] = {
        [SB_F16] = {"narrow.row_float16", "narrow.rows_float16"},
        [SB_E4M3FN] = {"narrow.row_e4m3fn", "narrow.rows_e4m3fn"},
        [SB_E5M2] = {"narrow.row_e5m2", "narrow.rows_e5m2"},
        [SB_I8] = {"narrow.row_int8", "narrow.rows_int8"},
        [SB_I4] = {"narrow.row_int4", "narrow.rows_int4"},
    };
    const size_t rows = (size_t)product->a.layout.rows, outputs = (size_t)product->b.layout.rows;
    if (rows <= 32) { /* half a small tile */
        *grid = (sb_grid){sb_div_up(rows, 4) * sb_div_up(outputs, SB_NARROW_ROW_OUTPUTS), SB_NARROW_ROW_THREADS};
        return regular ? BY_FORMAT[product->b.layout.format][rows > 1] : "narrow.rows_irregular";
    }
    /* Large tiles read shared memory half as often, but there must be enough of them for every multiprocessor. */
    *grid = (sb_grid){sb_div_up(rows, 128) * sb_div_up(outputs, 128), SB_GPU_THREADS};
    if (rows > 64 && grid->groups >= (size_t)sb_gpu_traits_of(device)->cores)
        return "narrow.large_tiles";
    grid->groups = sb_div_up(rows, 64) * sb_div_up(outputs, 64);
    return "narrow.small_tiles";
}

static sb_status multiply(sb_device *device, const sb_product *product, sb_error *err)
{
    if (product->a.layout.rows >= SB_LEAST_BLAS_ROWS && sb_gpu_has_blas(device)) {
        const sb_status status = sb_gpu_multiply_panels(device, product, err);
        if (status != SB_NO_MEMORY)
            return status;
    }
    const bool regular = sb_gpu_is_regular(&product->a.layout) && sb_gpu_is_regular(&product->b.layout);
    sb_grid grid;
    const char *kernel = choose_kernel(device, product, regular, &grid);
    return SB_LAUNCH(device, kernel, grid, err, SB_ARG_PRODUCT(product, regular));
}

const sb_narrow_steps sb_gpu_narrow_steps = {
    .mirror = mirror, .encode = encode, .decode = decode, .multiply = multiply};
