/* NumPy's .npy: a Python dictionary, and then the array. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/source.h"

enum { MOST_AXES = 8 };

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
static int read_shape(const char *text, uint64_t shape[MOST_AXES])
{
    int rank = 0;
    if (*text++ != '(')
        return -1;
    while (*(text += strspn(text, " ,L")) != ')') { /* Python 2 wrote 5L */
        if (*text < '0' || *text > '9' || rank == MOST_AXES)
            return -1;
        char *end = NULL;
        shape[rank++] = strtoull(text, &end, 10);
        text = end;
    }
    return rank;
}

static sb_status read_header(sb_source *source, char **header, uint64_t *data_offset, sb_error *err)
{
    const sb_input *file = &source->file;
    const size_t length_bytes = file->head[6] == 1 ? 2 : 4, bytes = sb_load_le(file->head + 8, length_bytes);
    *data_offset = 8 + length_bytes + bytes;
    if (file->head[6] > 3 || bytes > SB_MOST_TEXT_BYTES)
        return sb_fail(err, SB_BAD_INPUT, "%s has a header of version %d and %zu bytes, past the limits of 3 and %d MiB; "
                       "save it again", file->path, file->head[6], bytes, SB_MOST_TEXT_BYTES >> 20);
    if (*data_offset > file->bytes)
        return sb_fail(err, SB_INCOMPLETE, "%s ends inside its header",
                       file->path);
    SB_NEW_IN(*header, &source->scope, bytes + 1, "a header", err);
    return sb_input_fetch(file->path, 8 + length_bytes, bytes, *header, err);
}

static sb_status open_npy(sb_source *source, sb_error *err)
{
    char *header = NULL, code[24];
    uint64_t offset = 0, shape[MOST_AXES], stored[MOST_AXES];
    source->format = "NumPy";
    SB_TRY(read_header(source, &header, &offset, err));
    const char *descr = entry(header, "descr"), *order = entry(header, "fortran_order");
    const int rank = read_shape(entry(header, "shape"), shape);
    const bool fortran = strncmp(order, "True", 4) == 0;
    if (rank < 0 || !*descr || (!fortran && strncmp(order, "False", 5) != 0))
        return sb_fail(err, SB_BAD_INPUT, "%s has a damaged header; save it again", source->file.path);
    sb_stored_type type;
    snprintf(code, sizeof code, "%.*s", (int)strcspn(descr, "'\""), descr);
    if (sb_parse_stored_type(&type, code, NULL) != SB_OK)
        return sb_fail(err, SB_BAD_INPUT, "%s holds %s, which are not counts; save integers, float32 or float64",
                       source->file.path,
                       *code == '['        ? "structured values"
                       : strchr(code, 'c') ? "complex values"
                       : strchr(code, 'O') ? "Python objects"
                                           : "values of another type");
    for (int axis = 0; axis < rank; axis++)
        stored[axis] = shape[fortran ? rank - 1 - axis : axis];
    SB_TRY(sb_source_array(source, rank, stored, err));
    source->axes.detector_swapped = fortran;
    source->axes.detector_first = fortran && rank > 2;
    source->axes.scan_swapped = fortran && rank > 3;
    return sb_source_flat_array(source, offset, type, err);
}

const sb_format sb_npy_format = {role, open_npy};
