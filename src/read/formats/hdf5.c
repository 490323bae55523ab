/* Any HDF5 file: finds the scan in it, and lets the layouts that we know describe it. */
#include <stdio.h>
#include <string.h>

#include "read/formats/candidates.h"
#include "read/formats/hdf5.h"

/* The signature may follow a user block, as in MATLAB's files. */
static bool has_signature(const sb_input *file)
{
    static const char SIGNATURE[] = "\x89HDF\r\n\x1a\n";
    uint8_t found[8];
    if (memcmp(file->head, SIGNATURE, 8) == 0)
        return true;
    for (uint64_t at = 512; !file->is_folder && at + 8 <= file->bytes && at <= SB_MOST_TEXT_BYTES; at *= 2)
        if (sb_input_fetch(file->path, at, 8, found, NULL) == SB_OK && memcmp(found, SIGNATURE, 8) == 0)
            return true;
    return false;
}

static sb_file_role arina_role(const sb_input *input)
{
    hid_t file = H5I_INVALID_HID;
    sb_h5_enter();
    sb_h5_open(input->path, &file, NULL);
    const sb_file_role role = sb_arina_role(input, sb_h5_temporary(file));
    sb_h5_leave(SB_OK);
    return role;
}

static sb_file_role role(const sb_input *file)
{
    if (!has_signature(file))
        return SB_FILE_OTHER;
    return arina_role(file) == SB_FILE_PART ? SB_FILE_PART : SB_FILE_SCAN;
}

typedef struct {
    size_t visited, unopened;
    sb_candidates candidates;
} search;

static sb_grade grade_of(hid_t id, const char *name)
{
    hsize_t shape[H5S_MAX_RANK];
    const int rank = H5Sget_simple_extent_dims(sb_h5_temporary(H5Dget_space(id)), shape, NULL);
    int long_axes = 0;
    for (int axis = 0; axis < rank; axis++)
        long_axes += shape[axis] > 1;
    return sb_h5_is_numeric(sb_h5_temporary(H5Dget_type(id))) ? sb_grade_of(name, rank, long_axes) : SB_UNFIT;
}

static herr_t consider(hid_t file, const char *name, const H5L_info_t *link, void *user)
{
    search *s = user;
    if (link->type == H5L_TYPE_SOFT) /* its target is met too */
        return 0;
    sb_h5_enter();
    const hid_t id = sb_h5_find(file, name);
    sb_candidates_add(&s->candidates, "/", name, grade_of(id, name));
    s->unopened += id < 0 && link->type == H5L_TYPE_HARD;
    sb_h5_leave(SB_OK);
    size_t depth = 0;
    for (const char *c = name; *c; c++)
        depth += *c == '/';
    return ++s->visited > SB_MOST_H5_OBJECTS || depth > SB_MOST_NESTING;
}

static sb_status find_scan(const sb_source *source, hid_t file, search *s, sb_error *err)
{
    const char *path = source->file.path;
    const herr_t stopped = H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, consider, s);
    if (stopped > 0)
        return sb_fail(err, SB_BAD_INPUT,
                       "%s is past the limits of a search, %d objects and %d levels; name the scan with --dataset",
                       path, SB_MOST_H5_OBJECTS, SB_MOST_NESTING);
    if (stopped < 0 || (s->candidates.count == 0 && s->unopened))
        return sb_fail(err, SB_BAD_INPUT,
                       "%s is damaged, or in a newer format than this build's HDF5 %d.%d reads; copy it again, or save "
                       "it with libver='earliest'",
                       path, H5_VERS_MAJOR, H5_VERS_MINOR);
    if (H5Lexists(file, "/Data/Image", H5P_DEFAULT) > 0 && s->candidates.grade <= SB_STACK)
        return sb_fail(err, SB_BAD_INPUT,
                       "%s is a Velox file of images; Velox saves a 4D-STEM scan as .mrc, so name that", path);
    return sb_candidates_choose(&s->candidates, path, err);
}

static sb_status open_dataset(sb_source *source, sb_error *err)
{
    hid_t file = H5I_INVALID_HID;
    SB_TRY(sb_h5_open(source->file.path, &file, err));
    sb_h5_temporary(file);
    search found = {0};
    const char *name = source->options->dataset[0] ? source->options->dataset : found.candidates.first;
    if ((!name[0] || strstr(name, "electron_events")) && sb_stempy_has_events(file))
        return sb_stempy_open(source, file, err);
    if (!name[0])
        SB_TRY(find_scan(source, file, &found, err));
    sb_dataset set;
    SB_TRY(sb_dataset_find(source, source->file.path, file, name, &set, err));
    json_object_set_new(source->about, "dataset", sb_json_text(name));
    sb_stored_array array = {.rank = set.rank};
    for (int axis = 0; axis < set.rank; axis++)
        array.shape[axis] = set.shape[axis];
    char group[sizeof found.candidates.first + 1];
    snprintf(group, sizeof group, "%.*s.", (int)(sb_path_name(name) - name), name);
    if (!sb_hyperspy_describe(source, &array, file, group) && !sb_emd_describe(source, &array, file, group))
        source->format = memcmp(source->file.head, "MATLAB", 6) == 0 ? "MATLAB v7.3" : "HDF5";
    sb_array_view view;
    SB_TRY(sb_source_take_array(source, &array, &view, err));
    SB_TRY(sb_dataset_view(&set, view, err));
    const bool nexus = sb_path_ends(name, "entry/data/data");
    if (nexus && set.shape4[1] == 1) /* one channel, not a line scan */
        SB_TRY(sb_source_array(source, 3, (uint64_t[]){set.shape4[0], set.shape4[2], set.shape4[3]}, err));
    source->may_grow = set.can_grow;
    SB_TRY(sb_dataset_stack(&set, &source->stack, err));
    return nexus && source->stack ? sb_nxmx_read_masks(source, file, err) : SB_OK;
}

static sb_status open_hdf5(sb_source *source, sb_error *err)
{
    if (!source->options->dataset[0] && arina_role(&source->file) != SB_FILE_OTHER)
        return sb_arina_open(source, err);
    sb_h5_enter();
    return sb_h5_leave(open_dataset(source, err));
}

const sb_format sb_hdf5_format = {role, open_hdf5};
