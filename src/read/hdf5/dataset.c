#include "read/hdf5/dataset.h"

#include <limits.h>
#include <string.h>

bool sb_h5_is_numeric(hid_t type)
{
    const H5T_class_t kind = H5Tget_class(type);
    return kind == H5T_INTEGER || kind == H5T_FLOAT ||
           (kind == H5T_ENUM && H5Tget_size(type) == 1 && H5Tget_nmembers(type) == 2);
}

/* Only some builds of the library have a name for it. */
static hid_t little_float16(void)
{
    const hid_t type = sb_h5_temporary(H5Tcopy(H5T_IEEE_F32LE));
    H5Tset_fields(type, 15, 10, 5, 0, 10);
    H5Tset_size(type, 2);
    H5Tset_ebias(type, 15);
    return type;
}

static sb_status take_type(sb_dataset *set, sb_error *err)
{
    const hid_t stored = sb_h5_temporary(H5Dget_type(set->id)), little = sb_h5_temporary(H5Tcopy(stored));
    const H5T_class_t kind = H5Tget_class(stored);
    if (!sb_h5_is_numeric(stored))
        return sb_fail(err, SB_BAD_INPUT,
                       "%s in %s holds neither integers nor real numbers; name the counts with --dataset", set->name,
                       set->file.path);
    H5Tset_order(little, H5T_ORDER_LE);
    const bool narrow = H5Tget_size(stored) <= 4, big_endian = H5Tget_order(stored) == H5T_ORDER_BE;
    set->type = (sb_stored_type){.type = kind == H5T_FLOAT ? SB_FLOAT64 - narrow : SB_INT64};
    for (sb_type type = SB_UINT8; type <= SB_FLOAT64; type++)
        if (H5Tequal(little, sb_h5_type(type)) > 0 || (kind == H5T_ENUM && type == SB_UINT8))
            set->type = (sb_stored_type){.given = true, .big_endian = big_endian, .type = type};
    if (kind == H5T_FLOAT && H5Tequal(little, little_float16()) > 0)
        set->type = (sb_stored_type){.given = true, .big_endian = big_endian, .type = SB_FLOAT32, .half = true};
    return SB_OK;
}

sb_status sb_dataset_view(sb_dataset *set, sb_array_view view, sb_error *err)
{
    hsize_t most[H5S_MAX_RANK];
    H5Sget_simple_extent_dims(sb_h5_temporary(H5Dget_space(set->id)), NULL, most);
    set->view = view;
    set->can_grow = view.series_axis >= 0 && most[view.series_axis] > set->shape[view.series_axis];
    for (int i = 0; i < 4; i++) {
        const int axis = view.axes[i];
        set->shape4[i] = axis < 0 ? 1 : set->shape[axis];
        set->can_grow |= axis >= 0 && most[axis] > set->shape[axis];
    }
    const size_t *shape = set->shape4;
    if (sb_times(shape[0], shape[1]) > SB_MOST_FRAMES || sb_times(shape[2], shape[3]) > INT_MAX || !shape[2] ||
        !shape[3])
        return sb_fail(err, SB_BAD_INPUT,
                       "%s in %s is %zu x %zu x %zu x %zu, outside the limits (%d frames of 1 to %d a side)", set->name,
                       set->file.path, shape[0], shape[1], shape[2], shape[3], SB_MOST_FRAMES, SB_MOST_DETECTOR_SIDE);
    return SB_OK;
}

static sb_status take_shape(sb_dataset *set, sb_error *err)
{
    uint64_t shape[H5S_MAX_RANK];
    sb_array_view view;
    set->rank = H5Sget_simple_extent_dims(sb_h5_temporary(H5Dget_space(set->id)), set->shape, NULL);
    for (int axis = 0; axis < set->rank; axis++)
        shape[axis] = set->shape[axis];
    if (!sb_array_first_scan(set->rank, shape, &view))
        return sb_fail(err, SB_BAD_INPUT,
                       "%s in %s is %d-D; name a 4-D scan, a 3-D stack of frames or a 5-D series with --dataset",
                       set->name, set->file.path, set->rank);
    return sb_dataset_view(set, view, err);
}

/* The library would look in the current folder too, and would not say which file it missed. */
static sb_status follow_link(sb_source *source, const char **path, hid_t *file, const char **name, sb_error *err)
{
    char value[2 * PATH_MAX];
    H5L_info_t link;
    const char *other_file = NULL, *other_name = NULL;
    if (H5Lget_info(*file, *name, &link, H5P_DEFAULT) < 0 || link.type != H5L_TYPE_EXTERNAL ||
        link.u.val_size > sizeof value || H5Lget_val(*file, *name, value, sizeof value, H5P_DEFAULT) < 0 ||
        H5Lunpack_elink_val(value, link.u.val_size, NULL, &other_file, &other_name) < 0)
        return SB_OK;
    if (!(*path = sb_source_beside(source, *path, other_file, err)) ||
        !(*name = sb_path_format(&source->scope, err, "%s", other_name)))
        return SB_NO_MEMORY;
    SB_TRY(sb_h5_open(*path, file, err));
    sb_h5_temporary(*file);
    return SB_OK;
}

sb_status sb_dataset_find(sb_source *source, const char *path, hid_t file, const char *name, sb_dataset *set,
                          sb_error *err)
{
    SB_TRY(follow_link(source, &path, &file, &name, err));
    *set = (sb_dataset){.source = source, .id = sb_h5_find(file, name)};
    if (set->id < 0 && H5Lexists(file, name, H5P_DEFAULT) > 0)
        return sb_fail(err, SB_BAD_INPUT,
                       "%s in %s is damaged, or in a newer format than this build's HDF5 %d.%d reads; "
                       "copy it again, or save it with libver='earliest'",
                       name, path, H5_VERS_MAJOR, H5_VERS_MINOR);
    if (H5Iget_type(set->id) != H5I_DATASET)
        return sb_fail(err, SB_BAD_INPUT, "%s has no data set %s; check --dataset", path, name);
    char holder[PATH_MAX] = ""; /* a link on the way may have led to yet another file */
    set->file_id = sb_h5_temporary(H5Iget_file_id(set->id));
    H5Fget_name(set->id, holder, sizeof holder);
    if (!(set->name = sb_path_format(&source->scope, err, "%s", name)) ||
        !(path = sb_path_format(&source->scope, err, "%s", holder)))
        return SB_NO_MEMORY;
    SB_TRY(sb_input_look(path, &set->file, err));
    SB_TRY(sb_source_add_file(source, path, err));
    SB_TRY(take_shape(set, err));
    return take_type(set, err);
}

static void close_kept(void *id)
{
    sb_h5_close(*(hid_t *)id);
}

sb_status sb_dataset_keep(const sb_dataset *set, hid_t *id, sb_error *err)
{
    H5Iinc_ref(*id = set->id);
    return sb_source_on_close(set->source, close_kept, id, err);
}

typedef struct {
    sb_frames stack;
    sb_dataset set;
    hid_t id;
} by_library;

static sb_status read_in_row(const by_library *l, size_t first, size_t frames, void *out, sb_error *err)
{
    const sb_dataset *set = &l->set;
    hsize_t start[H5S_MAX_RANK] = {0}, count[H5S_MAX_RANK];
    memcpy(count, set->shape, sizeof count);
    if (set->view.series_axis >= 0) {
        start[set->view.series_axis] = set->view.index;
        count[set->view.series_axis] = 1;
    }
    for (int i = 0; i < 2; i++)
        if (set->view.axes[i] >= 0) {
            start[set->view.axes[i]] = i ? first % set->shape4[1] : first / set->shape4[1];
            count[set->view.axes[i]] = i ? frames : 1;
        }
    const hid_t there = sb_h5_temporary(H5Dget_space(l->id));
    const hid_t here = sb_h5_temporary(H5Screate_simple(set->rank, count, NULL));
    if (H5Sselect_hyperslab(there, H5S_SELECT_SET, start, NULL, count, NULL) >= 0 &&
        H5Dread(l->id, sb_h5_type(set->type.type), here, there, H5P_DEFAULT, out) >= 0)
        return SB_OK;
    sb_h5_explain(err, "read frames from", set->file.path);
    return sb_fail(err, SB_BAD_INPUT, "%s; copy it again, or save it with gzip or bitshuffle", err->message);
}

static sb_status read_by_library(sb_frames *stack, size_t first, size_t frames, void *out, sb_error *err)
{
    const by_library *l = (by_library *)stack;
    for (size_t done = 0, columns = l->set.shape4[1]; done < frames;) {
        const size_t count = SB_MIN(frames - done, columns - (first + done) % columns);
        sb_h5_enter();
        SB_TRY(sb_h5_leave(read_in_row(l, first + done, count, (char *)out + done * sb_frame_bytes(stack), err)));
        done += count;
    }
    return SB_OK;
}

sb_status sb_dataset_through_library(const sb_dataset *set, sb_frames **stack, sb_error *err)
{
    by_library *l = NULL;
    SB_NEW_IN(l, &set->source->scope, 1, "a reader", err);
    *l = (by_library){.stack = sb_dataset_frames(set), .set = *set};
    l->stack.read = read_by_library;
    *stack = &l->stack;
    return sb_dataset_keep(set, &l->id, err);
}

sb_status sb_dataset_stack(const sb_dataset *set, sb_frames **stack, sb_error *err)
{
    const hid_t creation = sb_h5_temporary(H5Dget_create_plist(set->id));
    const H5D_layout_t layout = H5Pget_layout(creation);
    const sb_frames all = sb_dataset_frames(set);
    *stack = NULL;
    if (all.count && layout == H5D_CHUNKED)
        return sb_dataset_chunks(set, creation, stack, err);
    if (all.count && layout == H5D_VIRTUAL)
        return sb_dataset_virtual(set, creation, stack, err);
    if (H5Pget_external_count(creation) > 0)
        return sb_fail(err, SB_BAD_INPUT,
                       "%s in %s keeps its values in a separate raw file; open that with --raw-detector and --raw-type",
                       set->name, set->file.path);
    if (!all.count || H5Dget_storage_size(set->id) == 0) {
        sb_source_lacks(set->source, "%s in %s was never written", set->name, set->file.path);
        return SB_OK;
    }
    sb_flat_layout flat = {.offset = H5Dget_offset(set->id), .size = {all.size[0], all.size[1]}, .type = set->type};
    const int series = set->view.series_axis;
    if (flat.offset == HADDR_UNDEF || !set->type.given || series > set->view.axes[2])
        return sb_dataset_through_library(set, stack, err);
    const uint64_t frame_bytes = sb_area(all.size) * sb_type_bytes(sb_carrier_type(set->type));
    const bool frames_alternate = series > set->view.axes[1];
    flat.offset += set->view.index * frame_bytes * (frames_alternate ? 1 : all.count);
    flat.gap_bytes = frames_alternate ? (set->shape[series] - 1) * frame_bytes : 0;
    return sb_frames_flat(set->source, &set->file, &flat, all.count, stack, err);
}
