/* Checks the description of a narrow matrix, and puts the matrix on a device. */
#include <float.h>
#include <string.h>

#include "base/numbers.h"
#include "math/scalar.h"
#include "narrow/narrow.h"

#include "math/narrow.h"

_Static_assert((int)SB_NARROW_FLOAT32 == SB_F32 && (int)SB_NARROW_FLOAT16 == SB_F16 &&
                   (int)SB_NARROW_E4M3FN == SB_E4M3FN && (int)SB_NARROW_E5M2 == SB_E5M2 &&
                   (int)SB_NARROW_INT8 == SB_I8 && (int)SB_NARROW_INT4 == SB_I4,
               "kernels take the public formats' numbers");

static const char *const NAMES[] = {"float32", "float16", "e4m3fn", "e5m2", "int8", "int4"};
static const size_t LONGEST = ((size_t)1 << 30) - 1; /* so that a row's bytes fit in 32 bits */
static const float UNSCALED = 1;

sb_status sb_narrow_format_named(const char *name, sb_narrow_format *format, sb_error *err)
{
    for (size_t i = 0; name && i < SB_COUNT(NAMES); i++) {
        if (strcmp(name, NAMES[i]) == 0) {
            *format = (sb_narrow_format)i;
            return SB_OK;
        }
    }
    return sb_fail(err, SB_BAD_OPTION, "format is \"%.40s\"; use e4m3fn, e5m2, float16, int8 or int4",
                   name ? name : "");
}

static size_t row_bytes(const sb_narrow_matrix *matrix)
{
    return sb_div_up(matrix->columns * SB_FORMAT_BITS((int)matrix->format), 8);
}

static size_t block_length(size_t given, size_t length)
{
    return given && given < length ? given : length;
}

static size_t blocks_along(size_t given, size_t length)
{
    return given ? length / given + (length % given != 0) : 1;
}

size_t sb_narrow_code_bytes(const sb_narrow_matrix *like)
{
    return like->rows * row_bytes(like);
}

size_t sb_narrow_scale_count(const sb_narrow_matrix *like)
{
    return blocks_along(like->block[0], like->rows) * blocks_along(like->block[1], like->columns);
}

sb_status sb_narrow_check_array(const void *array, size_t count, const char *name, sb_error *err)
{
    return array || !count ? SB_OK : sb_fail(err, SB_BAD_OPTION, "%s is NULL; give it an array", name);
}

sb_status sb_narrow_check_shape(const sb_narrow_matrix *matrix, const char *name, sb_error *err)
{
    if (!matrix)
        return sb_fail(err, SB_BAD_OPTION, "%s is NULL; describe a matrix there", name);
    if ((unsigned)matrix->format >= SB_COUNT(NAMES))
        return sb_fail(err, SB_BAD_OPTION, "%s.format is %d; use one of sb_narrow_format", name, (int)matrix->format);
    if (matrix->rows > LONGEST || matrix->columns > LONGEST)
        return sb_fail(err, SB_BAD_OPTION, "%s is %zu x %zu; split it so that each side is below 2^30", name,
                       matrix->rows, matrix->columns);
    return SB_OK;
}

sb_status sb_narrow_check_scales(const sb_narrow_matrix *matrix, const char *name, bool divisors, sb_error *err)
{
    const size_t wanted = sb_narrow_scale_count(matrix);
    if (!matrix->scales && matrix->scale_count)
        return sb_fail(err, SB_BAD_OPTION, "%s.scales is NULL, but its scale_count is %zu; give both or neither", name,
                       matrix->scale_count);
    if (matrix->scales && matrix->scale_count != wanted)
        return sb_fail(err, SB_BAD_OPTION,
                       "%s.scales holds %zu scales, but %zu x %zu values in blocks of %zu x %zu need %zu", name,
                       matrix->scale_count, matrix->rows, matrix->columns, block_length(matrix->block[0], matrix->rows),
                       block_length(matrix->block[1], matrix->columns), wanted);
    const float least = divisors ? FLT_MIN : 0;
    for (size_t i = 0; i < matrix->scale_count; i++)
        if (!(matrix->scales[i] >= least && matrix->scales[i] <= FLT_MAX))
            return sb_fail(err, SB_BAD_OPTION, "%s.scales[%zu] is %g; a scale must be finite and at least %g", name, i,
                           (double)matrix->scales[i], (double)least);
    return SB_OK;
}

sb_status sb_narrow_check_matrix(const sb_narrow_matrix *matrix, const char *name, sb_error *err)
{
    SB_TRY(sb_narrow_check_shape(matrix, name, err));
    if (!matrix->codes && sb_narrow_code_bytes(matrix))
        return sb_fail(err, SB_BAD_OPTION, "%s.codes is NULL; give it an array", name);
    return sb_narrow_check_scales(matrix, name, false, err);
}

sb_layout sb_narrow_layout(const sb_narrow_matrix *matrix)
{
    const size_t block_rows = matrix->scales ? matrix->block[0] : 0,
                 block_columns = matrix->scales ? matrix->block[1] : 0;
    return (sb_layout){.format = (int)matrix->format,
                       .rows = (int)matrix->rows,
                       .columns = (int)matrix->columns,
                       .row_bytes = (unsigned)row_bytes(matrix),
                       .block_rows = (int)block_length(block_rows, matrix->rows),
                       .block_columns = (int)block_length(block_columns, matrix->columns),
                       .scale_columns = (int)blocks_along(block_columns, matrix->columns)};
}

static const float *scales_of(const sb_narrow_matrix *matrix, size_t *bytes)
{
    *bytes = (matrix->scales ? matrix->scale_count : 1) * sizeof(float);
    return matrix->scales ? matrix->scales : &UNSCALED;
}

sb_status sb_narrow_mirror(sb_device *device, int slot, const sb_narrow_matrix *matrix, bool with_codes,
                           sb_operand *operand, sb_error *err)
{
    size_t scale_bytes;
    const float *scales = scales_of(matrix, &scale_bytes);
    operand->layout = sb_narrow_layout(matrix);
    SB_TRY(device->narrow->mirror(device, slot, matrix->codes, sb_narrow_code_bytes(matrix), with_codes,
                                  &operand->codes, err));
    return device->narrow->mirror(device, slot + 1, scales, scale_bytes, true, &operand->scales, err);
}

sb_status sb_narrow_fetch(sb_device *device, const sb_buffer *mirror, void *array, sb_error *err)
{
    return mirror->handle == array ? SB_OK : device->memory->download(device, mirror, 0, array, mirror->bytes, err);
}

sb_status sb_narrow_keep(sb_device *device, const sb_narrow_matrix *matrix, sb_operand *kept, sb_error *err)
{
    size_t scale_bytes;
    const float *scales = scales_of(matrix, &scale_bytes);
    *kept = (sb_operand){.layout = sb_narrow_layout(matrix)};
    sb_status status =
        sb_buffer_of(device, matrix->codes, sb_narrow_code_bytes(matrix), "the weights", &kept->codes, err);
    if (status == SB_OK)
        status = sb_buffer_of(device, scales, scale_bytes, "the weights", &kept->scales, err);
    if (status != SB_OK)
        sb_narrow_release(device, kept);
    return status;
}

void sb_narrow_release(sb_device *device, sb_operand *kept)
{
    device->memory->release(device, &kept->codes);
    device->memory->release(device, &kept->scales);
}
