/* NumPy's .npy: a Python dictionary, and then the array. */
#include "read/formats/npy.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "read/source.h"

static sb_file_role role(const sb_input *file)
{
    return memcmp(file->head, "\x93NUMPY", 6) == 0 ? SB_FILE_SCAN : SB_FILE_OTHER;
}

/* What follows 'key': in the dictionary, or "". */
static const char *entry(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

/* The number of axes, or -1. */
static int read_shape(const char *text, uint64_t shape[SB_NPY_MOST_AXES])
{
    int rank = 0;
    if (*text++ != '(')
        return -1;
    while (*(text += strspn(text, " ,L")) != ')') { /* Python 2 wrote 5L */
        if (*text < '0' || *text > '9' || rank == SB_NPY_MOST_AXES)
            return -1;
        char *end = NULL;
        shape[rank++] = strtoull(text, &end, 10);
        text = end;
    }
    return rank;
}

sb_status sb_npy_describe(sb_scope *scope, const sb_input *file, sb_npy_layout *layout, sb_error *err)
{
    const size_t length_bytes = file->head[6] == 1 ? 2 : 4, bytes = sb_load_le(file->head + 8, length_bytes);
    char *header = NULL;
    if (role(file) == SB_FILE_OTHER)
        return sb_fail(err, SB_BAD_INPUT, "%s is not a .npy file; save it with numpy.save()", file->path);
    if (file->head[6] > 3 || bytes > SB_MOST_TEXT_BYTES)
        return sb_fail(err, SB_BAD_INPUT,
                       "%s has a header of version %d and %zu bytes, past the limits of 3 and %d MiB; "
                       "save it again",
                       file->path, file->head[6], bytes, SB_MOST_TEXT_BYTES >> 20);
    if ((layout->offset = 8 + length_bytes + bytes) > file->bytes)
        return sb_fail(err, SB_INCOMPLETE, "%s ends inside its header", file->path);
    SB_NEW_IN(header, scope, bytes + 1, "a header", err);
    SB_TRY(sb_input_fetch(file->path, 8 + length_bytes, bytes, header, err));
    const char *descr = entry(header, "descr"), *order = entry(header, "fortran_order");
    snprintf(layout->code, sizeof layout->code, "%.*s", (int)strcspn(descr, "'\""), descr);
    layout->fortran = strncmp(order, "True", 4) == 0;
    layout->shape_is_guess = strstr(header, SB_NPY_GUESS_MARK) != NULL;
    layout->rank = *descr == '[' ? 0 : read_shape(entry(header, "shape"), layout->shape); /* fields may have any name */
    if (layout->rank < 0 || !*descr || (!layout->fortran && strncmp(order, "False", 5) != 0))
        return sb_fail(err, SB_BAD_INPUT, "%s has a damaged header; save it again", file->path);
    return SB_OK;
}

static const char *kind_of(const char *code)
{
    if (*code == '[')
        return "structured values";
    return strchr(code, 'c') ? "complex values" : strchr(code, 'O') ? "Python objects" : "values of a rare type";
}

static sb_status open_npy(sb_source *source, sb_error *err)
{
    sb_npy_layout layout;
    sb_stored_type type;
    source->format = "NumPy";
    SB_TRY(sb_npy_describe(&source->scope, &source->file, &layout, err));
    if (sb_parse_stored_type(&type, layout.code, NULL) != SB_OK)
        return sb_fail(err, SB_BAD_INPUT, "%s holds %s; save integers or real numbers", source->file.path,
                       kind_of(layout.code));
    sb_stored_array array = {.rank = layout.rank, .detector_first = layout.fortran, .reversed = layout.fortran};
    for (int axis = 0; axis < layout.rank; axis++)
        array.shape[axis] = layout.shape[layout.fortran ? layout.rank - 1 - axis : axis];
    SB_TRY(sb_source_take_array(source, &array, NULL, err));
    source->shape_is_guess = layout.shape_is_guess;
    return sb_source_flat_array(source, layout.offset, type, err);
}

const sb_format sb_npy_format = {role, open_npy};
