/* Masks that users save with NumPy. */
#include "read/mask.h"

#include <string.h>

#include "base/numbers.h"
#include "base/values.h"
#include "read/formats/npy.h"
#include "runtime/read_options.h"

static sb_status describe(sb_scope *scope, const char *path, const int size[2], sb_npy_layout *layout,
                          sb_stored_type *type, sb_error *err)
{
    sb_input file;
    SB_TRY(sb_input_look(path, &file, err));
    SB_TRY(sb_npy_describe(scope, &file, layout, err));
    if (layout->rank != 2)
        return sb_fail(err, SB_BAD_INPUT, "%s has %d axes; give a mask of %d x %d", path, layout->rank, size[0],
                       size[1]);
    if (layout->shape[0] != (uint64_t)size[0] || layout->shape[1] != (uint64_t)size[1])
        return sb_fail(err, SB_BAD_INPUT, "%s is %llu x %llu; give a mask of %d x %d", path,
                       (unsigned long long)layout->shape[0], (unsigned long long)layout->shape[1], size[0], size[1]);
    if (sb_parse_stored_type(type, layout->code, err) != SB_OK || type->half)
        return sb_fail(err, SB_BAD_INPUT, "%s does not hold booleans; save mask.astype(bool)", path);
    return SB_OK;
}

sb_status sb_read_mask(sb_scope *scope, const char *path, const int size[2], uint8_t *mask, sb_error *err)
{
    static const uint8_t zero[8];
    sb_npy_layout layout;
    sb_stored_type type;
    SB_TRY(describe(scope, path, size, &layout, &type, err));
    const size_t count = sb_area(size), value_bytes = sb_type_bytes(type.type);
    uint8_t *stored = NULL;
    SB_NEW_IN(stored, scope, count * value_bytes, "a mask", err);
    SB_TRY(sb_input_fetch(path, layout.offset, count * value_bytes, stored, err));
    if (type.big_endian)
        sb_swap_bytes(stored, stored, count, value_bytes);
    for (size_t i = 0; i < count; i++, stored += value_bytes) {
        double value = 0;
        sb_add_values(stored, type.type, 1, &value);
        /* Images mark the inside of a mask with 255. Other values could be meant as weights. */
        const bool inside = value == 1 || (type.type == SB_UINT8 && *stored == 255);
        if (!inside && memcmp(stored, zero, value_bytes) != 0)
            return sb_fail(err, SB_BAD_INPUT,
                           "%s holds values other than 0 and 1, and a mask has no weights; save mask > 0", path);
        mask[layout.fortran ? i % size[0] * size[1] + i / size[0] : i] = inside;
    }
    return SB_OK;
}
