/* Formats that are recognised only in order to say what to do with them. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "read/source.h"

static bool is_zarr(const sb_input *file)
{
    static const char *const MARKS[] = {".zarray", ".zgroup", ".zattrs", "zarr.json"};
    const char *first_zipped = memcmp(file->head, "PK\3\4", 4) == 0 ? (const char *)file->head + 30 : "";
    for (size_t i = 0; i < SB_COUNT(MARKS); i++) {
        char inside[2 * PATH_MAX];
        snprintf(inside, sizeof inside, "%s/%s", file->path, MARKS[i]);
        if (sb_input_exists(inside) || strcmp(sb_path_name(file->path), MARKS[i]) == 0 ||
            strstr(first_zipped, MARKS[i]))
            return true;
    }
    return false;
}

static const char *explanation(const sb_input *file)
{
    if (is_zarr(file))
        return "a Zarr store (as quantem, abTEM and HyperSpy's .zspy write), which sideband does not read. Load it "
               "with that program, and pass the array to sideband.open() in Python or save it with numpy.save()";
    if (memcmp(file->head, "PK\3\4", 4) == 0)
        return "a zip archive, such as an .npz or a zipped Zarr store; unpack it, and name the scan inside";
    return NULL;
}

static sb_file_role role(const sb_input *file)
{
    return explanation(file) ? SB_FILE_SCAN : SB_FILE_OTHER;
}

static sb_status explain(sb_source *source, sb_error *err)
{
    const char *what = explanation(&source->file);
    return sb_fail(err, SB_BAD_INPUT, "%s is %s", source->file.path, what ? what : "changing; try again");
}

const sb_format sb_unread_format = {role, explain};
