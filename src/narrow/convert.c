/* The public conversions between float32 and narrow matrices. */
#include <float.h>

#include "math/scalar.h"
#include "narrow/narrow.h"
#include "runtime/context.h"

#include "math/narrow.h"

/* "auto" keeps a conversion on the CPU: its arrays are there, and copying them to a GPU would read them anyway. */
static sb_status converting_device(sb_context *context, sb_device **device, sb_error *err)
{
    *device = context->cpu;
    return context->wanted == SB_DEVICE_AUTO ? SB_OK : sb_context_device(context, INFINITY, device, err);
}

static sb_status check_encoding(const float *values, const sb_narrow_matrix *like, sb_error *err)
{
    SB_TRY(sb_narrow_check_shape(like, "like", err));
    if (like->format == SB_NARROW_FLOAT32)
        return sb_fail(err, SB_BAD_OPTION, "like.format is float32; encode to e4m3fn, e5m2, float16, int8 or int4");
    return sb_narrow_check_array(values, like->rows * like->columns, "values", err);
}

static float scale_for(float peak, float largest)
{
    const float scale = peak > 0 ? fmaxf(peak / largest, FLT_MIN) : 1;
    return isinf(scale * largest) ? nextafterf(scale, 0) : scale;
}

sb_status sb_narrow_choose_scales(sb_context *context, const float *values, const sb_narrow_matrix *like, float *scales,
                                  sb_error *err)
{
    SB_TRY(check_encoding(values, like, err));
    const size_t count = sb_narrow_scale_count(like);
    const bool empty = !like->rows || !like->columns;
    SB_TRY(sb_narrow_check_array(scales, count, "scales", err));
    sb_narrow_matrix scaled = *like;
    scaled.scales = scales;
    const sb_layout layout = sb_narrow_layout(&scaled);
    if (!empty)
        SB_TRY(context->cpu->narrow->peaks(context->cpu, values, &layout, scales, err));
    for (size_t i = 0; i < count; i++)
        scales[i] = scale_for(empty ? 0 : scales[i], SB_FORMAT_LARGEST(layout.format));
    return SB_OK;
}

static sb_status refuse_nan(const float *values, const sb_narrow_matrix *like, sb_error *err)
{
    size_t at = 0;
    while (at + 1 < like->rows * like->columns && !isnan(values[at]))
        at++;
    return sb_fail(err, SB_BAD_INPUT,
                   "values has a NaN in row %zu, column %zu, which an integer format cannot hold; replace it, or use "
                   "e4m3fn, e5m2 or float16",
                   at / like->columns, at % like->columns);
}

sb_status sb_narrow_encode(sb_context *context, const float *values, const sb_narrow_matrix *like, void *codes,
                           sb_error *err)
{
    SB_TRY(check_encoding(values, like, err));
    SB_TRY(sb_narrow_check_scales(like, "like", true, err));
    const size_t count = like->rows * like->columns;
    SB_TRY(sb_narrow_check_array(codes, count, "codes", err));
    if (!count)
        return SB_OK;
    sb_narrow_matrix matrix = *like;
    matrix.codes = codes;
    sb_device *device;
    sb_operand to;
    sb_buffer from;
    bool saw_nan;
    SB_TRY(converting_device(context, &device, err));
    SB_TRY(sb_narrow_mirror(device, 1, &matrix, false, &to, err));
    SB_TRY(device->narrow->mirror(device, 3, values, count * sizeof *values, true, &from, err));
    SB_TRY(device->narrow->encode(device, &from, &to, &saw_nan, err));
    if (saw_nan && (like->format == SB_NARROW_INT8 || like->format == SB_NARROW_INT4))
        return refuse_nan(values, like, err);
    return sb_narrow_fetch(device, &to.codes, codes, err);
}

sb_status sb_narrow_decode(sb_context *context, const sb_narrow_matrix *matrix, float *values, sb_error *err)
{
    SB_TRY(sb_narrow_check_matrix(matrix, "matrix", err));
    const size_t count = matrix->rows * matrix->columns;
    SB_TRY(sb_narrow_check_array(values, count, "values", err));
    if (!count)
        return SB_OK;
    sb_device *device;
    sb_operand from;
    sb_buffer to;
    SB_TRY(converting_device(context, &device, err));
    SB_TRY(sb_narrow_mirror(device, 1, matrix, true, &from, err));
    SB_TRY(device->narrow->mirror(device, 3, values, count * sizeof *values, false, &to, err));
    SB_TRY(device->narrow->decode(device, &from, &to, err));
    return sb_narrow_fetch(device, &to, values, err);
}
