#include "write/arina.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/input.h"
#include "base/numbers.h"
#include "base/output.h"
#include "read/formats/arina_names.h"
#include "read/hdf5/bitshuffle.h"
#include "read/hdf5/filters.h"
#include "read/hdf5/h5.h"

enum { MASTER, SIDECAR_FILE, FIRST_DATA };                               /* places in the list of names */
static const size_t FILE_BYTES = (size_t)2 << 30, BATCH_BYTES = 1 << 20; /* before compression */

/* Consecutive batches, compressed. One is written while the next is made. */
typedef struct {
    size_t first, frames;
    uint8_t *chunks; /* each batch's follow one another */
    uint32_t *sizes;
} round_of_batches;

typedef struct {
    sb_scope scope;
    const sb_scan_output *output;
    const char *path, **names;
    sb_output_folder folder;
    size_t frames, frame_bytes, bound_bytes, file_frames, files, batch_frames;
    uint8_t *values; /* a batch for each worker */
    round_of_batches making, writing;
    hid_t file, dataset; /* the data file in progress */
} writer;

static sb_status failed(const writer *w, sb_error *err)
{
    sb_h5_explain(err, "write", w->path);
    return sb_fail(err, SB_IO, "%s; free some space or choose another disk", err->message);
}

static sb_status create(writer *w, size_t name, sb_error *err)
{
    const char *path = sb_path_format(&w->scope, err, "%s/%s", w->folder.staging, w->names[name]);
    return path ? sb_h5_create(path, &w->file, err) : SB_NO_MEMORY;
}

/* HDF5 1.10 crashes at exit if a file has failed to close. So what is left of a failed one goes to the null device,
 * ending with a block that spares the library from resizing it. */
static void abandon(hid_t file)
{
    static const uint8_t BLOCK[128 << 10];
    int *fd = NULL;
    const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (H5Fget_vfd_handle(file, H5P_DEFAULT, (void **)&fd) >= 0 && dup2(null, *fd) >= 0)
        sb_h5_put(file, "end", NULL, SB_UINT8, 1, (hsize_t[]){sizeof BLOCK}, BLOCK);
    close(null);
}

static sb_status close_file(writer *w, sb_status status, sb_error *err)
{
    sb_h5_enter();
    if (w->file > 0 && status == SB_OK && H5Fflush(w->file, H5F_SCOPE_LOCAL) < 0)
        status = failed(w, err);
    if (w->file > 0 && status != SB_OK)
        abandon(w->file);
    sb_h5_close(w->dataset);
    if (!sb_h5_close(w->file) && status == SB_OK)
        status = failed(w, err);
    w->dataset = w->file = H5I_INVALID_HID;
    return sb_h5_leave(status);
}

static bool put_count(hid_t parent, const char *path, const char *attribute, uint64_t count)
{
    return sb_h5_put(parent, path, attribute, SB_UINT64, 0, NULL, &count);
}

static bool put_if_known(hid_t parent, const char *path, const char *attribute, double value)
{
    return isnan(value) || sb_h5_put_number(parent, path, attribute, value);
}

static sb_status start_data_file(writer *w, size_t first, sb_error *err)
{
    const sb_scan_info *info = &w->output->info;
    const hsize_t shape[3] = {SB_MIN(w->file_frames, w->frames - first), (hsize_t)info->detector[0],
                              (hsize_t)info->detector[1]};
    const hsize_t chunk[3] = {1, shape[1], shape[2]};
    /* The filter's version and element size, then the default block size and LZ4. If it is loaded, it adds the first
     * three itself. */
    const unsigned values[5] = {0, 4, (unsigned)sb_type_bytes(info->type), 0, 2};
    const size_t left_to_filter = H5Zfilter_avail(SB_FILTER_BITSHUFFLE) > 0 ? 3 : 0;
    const hid_t creation = sb_h5_temporary(H5Pcreate(H5P_DATASET_CREATE));
    H5Pset_chunk(creation, 3, chunk);
    H5Pset_obj_track_times(creation, false);
    H5Pset_filter(creation, SB_FILTER_BITSHUFFLE, H5Z_FLAG_OPTIONAL, 5 - left_to_filter, values + left_to_filter);
    SB_TRY(create(w, FIRST_DATA + first / w->file_frames, err));
    w->dataset = H5Dcreate2(sb_h5_new_group(w->file, "/entry/data"), "data", sb_h5_type(info->type),
                            sb_h5_temporary(H5Screate_simple(3, shape, NULL)), H5P_DEFAULT, creation, H5P_DEFAULT);
    return put_count(w->dataset, ".", "image_nr_low", first + 1) &&
                   put_count(w->dataset, ".", "image_nr_high", first + shape[0])
               ? SB_OK
               : failed(w, err);
}

static sb_status write_chunk(writer *w, size_t frame, const uint8_t *chunk, size_t bytes, sb_error *err)
{
    const hsize_t corner[3] = {frame % w->file_frames, 0, 0};
    if (corner[0] == 0) {
        SB_TRY(close_file(w, SB_OK, err));
        SB_TRY(start_data_file(w, frame, err));
    }
    return H5Dwrite_chunk(w->dataset, H5P_DEFAULT, 0, corner, bytes, chunk) >= 0 ? SB_OK : failed(w, err);
}

static sb_status write_round(writer *w, sb_error *err)
{
    const round_of_batches *r = &w->writing;
    for (size_t i = 0, at = 0; i < r->frames; at += r->sizes[i++]) {
        at = i % w->batch_frames ? at : i * w->bound_bytes;
        sb_h5_enter();
        SB_TRY(sb_h5_leave(write_chunk(w, r->first + i, r->chunks + at, r->sizes[i], err)));
    }
    return SB_OK;
}

static sb_status write_or_make(void *job, size_t index, int worker, sb_error *err)
{
    writer *w = job;
    if (index == 0)
        return write_round(w, err);
    const round_of_batches *r = &w->making;
    const size_t first = (index - 1) * w->batch_frames, count = SB_MIN(w->batch_frames, r->frames - first);
    uint8_t *values = w->values + (size_t)worker * w->batch_frames * w->frame_bytes;
    uint8_t *chunk = r->chunks + first * w->bound_bytes;
    SB_TRY(w->output->make(w->output->user, r->first + first, count, worker, values, err));
    for (size_t i = 0; i < count; i++)
        chunk += r->sizes[first + i] = (uint32_t)sb_pack_chunk(values + i * w->frame_bytes, w->frame_bytes,
                                                               sb_type_bytes(w->output->info.type), chunk);
    return SB_OK;
}

static sb_status write_frames(writer *w, sb_error *err)
{
    sb_host *host = w->scope.host;
    const size_t threads = (size_t)host->threads;
    if (!w->output->make) {
        sb_h5_enter();
        return sb_h5_leave(start_data_file(w, 0, err));
    }
    SB_NEW_IN(w->values, &w->scope, threads * w->batch_frames * w->frame_bytes, "frames to write", err);
    const size_t batches = SB_MAX(1, SB_MIN(8 * threads, sb_room_bytes(host) / 4 / (w->batch_frames * w->bound_bytes)));
    const size_t round_frames = SB_MIN(batches * w->batch_frames, w->frames);
    for (int i = 0; i < 2; i++) {
        round_of_batches *r = i ? &w->making : &w->writing;
        SB_NEW_IN(r->chunks, &w->scope, round_frames * w->bound_bytes, "frames to write", err);
        SB_NEW_IN(r->sizes, &w->scope, round_frames, "frames to write", err);
    }
    for (size_t first = 0; first < w->frames; first += round_frames) {
        SB_TRY(sb_report(host, w->output->stage, (double)first / (double)w->frames, err));
        w->making.first = first;
        w->making.frames = SB_MIN(round_frames, w->frames - first);
        SB_TRY(sb_parallel(host, 1 + sb_div_up(w->making.frames, w->batch_frames), write_or_make, w, err));
        const round_of_batches made = w->making;
        w->making = w->writing;
        w->writing = made;
    }
    return write_round(w, err);
}

static sb_status write_master(writer *w, sb_error *err)
{
    const sb_scan_info *info = &w->output->info;
    const hsize_t shape[2] = {(hsize_t)info->detector[0], (hsize_t)info->detector[1]};
    uint32_t *mask = NULL;
    SB_NEW_IN(mask, &w->scope, sb_area(info->detector), "the pixel mask", err);
    for (size_t pixel = 0; w->output->flagged && pixel < sb_area(info->detector); pixel++)
        mask[pixel] = w->output->flagged[pixel];
    SB_TRY(create(w, MASTER, err));
    bool written = sb_h5_put(w->file, SPECIFIC "pixel_mask", NULL, SB_UINT32, 2, shape, mask) &&
                   put_count(w->file, SPECIFIC "nimages", NULL, 1) &&
                   put_count(w->file, SPECIFIC "ntrigger", NULL, w->frames) &&
                   put_if_known(w->file, SPECIFIC "photon_energy", NULL, 1000 * info->recorded.voltage_kV) &&
                   sb_h5_new_group(w->file, "/entry/data") >= 0;
    for (size_t i = 0; written && i < w->files; i++) {
        char link[64];
        snprintf(link, sizeof link, FRAMES "_%06zu", i + 1);
        written = H5Lcreate_external(w->names[FIRST_DATA + i], FRAMES, w->file, link, H5P_DEFAULT, H5P_DEFAULT) >= 0;
    }
    return written ? SB_OK : failed(w, err);
}

static sb_status write_sidecar(writer *w, sb_error *err)
{
    const sb_scan_info *info = &w->output->info;
    const sb_optics *optics = &info->recorded;
    SB_TRY(create(w, SIDECAR_FILE, err));
    const hid_t group = sb_h5_new_group(w->file, SIDECAR);
    const bool written =
        (w->output->shape_is_guess || (put_count(group, ".", "NumPixelsY", (uint64_t)info->scan[0]) &&
                                       put_count(group, ".", "NumPixelsX", (uint64_t)info->scan[1]))) &&
        put_count(group, ".", "IsPixelSizeCalibrated", optics->scan_step_A[1] > 0 && !info->step_uncertain) &&
        put_if_known(group, ".", "Pixel Size", optics->scan_step_A[1] / 10) &&
        put_if_known(group, ".", "Pixel Size Y", optics->scan_step_A[0] / 10) &&
        put_if_known(group, ".", "High Tension", optics->voltage_kV * 1000) &&
        put_if_known(group, ".", "Semiangle", optics->semiangle_mrad) &&
        put_if_known(group, ".", "Detector Step", optics->detector_step_mrad);
    return written ? SB_OK : failed(w, err);
}

static sb_status write_files(writer *w, sb_error *err)
{
    SB_TRY(close_file(w, write_frames(w, err), err));
    sb_h5_enter();
    SB_TRY(close_file(w, sb_h5_leave(write_master(w, err)), err));
    sb_h5_enter();
    return close_file(w, sb_h5_leave(write_sidecar(w, err)), err);
}

static const char *path_of(writer *w, size_t place, sb_error *err)
{
    const int base = (int)(strlen(w->path) - strlen("_master.h5"));
    if (place == SIDECAR_FILE)
        return sb_path_format(&w->scope, err, "%.*s.h5", base, w->path);
    return sb_path_format(&w->scope, err, "%.*s_data_%06zu.h5", base, w->path, place - FIRST_DATA + 1);
}

static hid_t open_or_none(const char *path)
{
    hid_t file = H5I_INVALID_HID;
    sb_h5_open(path, &file, NULL);
    return sb_h5_temporary(file);
}

static bool links_to(hid_t master, size_t number, const char *name)
{
    char link[64], value[2 * PATH_MAX] = "";
    const char *file = NULL;
    H5L_info_t about;
    snprintf(link, sizeof link, FRAMES "_%06zu", number);
    return H5Lget_info(master, link, &about, H5P_DEFAULT) >= 0 && about.type == H5L_TYPE_EXTERNAL &&
           about.u.val_size < sizeof value && H5Lget_val(master, link, value, sizeof value, H5P_DEFAULT) >= 0 &&
           H5Lunpack_elink_val(value, about.u.val_size, NULL, &file, NULL) >= 0 && strcmp(file, name) == 0;
}

static herr_t stop_at_frames(hid_t file, const char *name, const H5L_info_t *link, void *user)
{
    sb_h5_enter();
    const int rank = H5Sget_simple_extent_ndims(sb_h5_temporary(H5Dget_space(sb_h5_find(file, name))));
    sb_h5_leave(SB_OK);
    return rank >= 3;
}

/* Another program may have copied the metadata into a file that holds a scan too. */
static bool is_only_sidecar(hid_t file)
{
    return H5Lexists(file, SIDECAR, H5P_DEFAULT) > 0 &&
           H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, stop_at_frames, NULL) == 0;
}

/* The user names only the master. Another file goes with it if that master links to it, or if it is a sidecar. */
static bool is_of_old_set(const writer *w, size_t place, const char *path)
{
    sb_h5_enter();
    const hid_t master = open_or_none(w->path);
    const bool belongs = place == SIDECAR_FILE
                             ? H5Lexists(master, "/entry", H5P_DEFAULT) > 0 && is_only_sidecar(open_or_none(path))
                             : links_to(master, place - FIRST_DATA + 1, sb_path_name(path));
    sb_h5_leave(SB_OK);
    return belongs;
}

static sb_status refuse_foreign_files(writer *w, sb_error *err)
{
    for (size_t place = SIDECAR_FILE; place < FIRST_DATA + w->files; place++) {
        const char *path = path_of(w, place, err);
        if (!path)
            return SB_NO_MEMORY;
        if (sb_input_exists(path) && !is_of_old_set(w, place, path))
            return sb_fail_foreign(path, "an earlier scan of this name", err);
    }
    return SB_OK;
}

/* The list includes the further data files of an older and longer set, so that they go with it. */
static sb_status list_names(writer *w, sb_error *err)
{
    size_t count = FIRST_DATA + w->files;
    for (const char *path; (path = path_of(w, count, err)) && is_of_old_set(w, count, path);)
        count++;
    SB_NEW_IN(w->names, &w->scope, count + 1, "the list of files", err);
    w->names[MASTER] = sb_path_name(w->path);
    for (size_t place = SIDECAR_FILE; place < count; place++) {
        const char *path = path_of(w, place, err);
        if (!path)
            return SB_NO_MEMORY;
        w->names[place] = sb_path_name(path);
    }
    return SB_OK;
}

static sb_status write_unless_foreign(writer *w, sb_error *err)
{
    SB_TRY(refuse_foreign_files(w, err));
    SB_TRY(write_files(w, err));
    if (w->output->verify)
        SB_TRY(w->output->verify(w->output->user, err));
    return refuse_foreign_files(w, err); /* one may have come meanwhile */
}

static sb_status write_set(writer *w, sb_error *err)
{
    SB_TRY(list_names(w, err));
    const int folder_length = (int)(sb_path_name(w->path) - w->path);
    const sb_target folder = {
        sb_path_format(&w->scope, err, "%.*s", SB_MAX(1, folder_length - 1), folder_length ? w->path : "."),
        w->output->overwrite, w->output->inputs};
    if (!folder.path)
        return SB_NO_MEMORY;
    SB_TRY(sb_output_folder_open(&w->folder, &folder, w->names, err));
    return sb_output_folder_end(&w->folder, write_unless_foreign(w, err), err);
}

sb_status sb_arina_write(sb_host *host, const char *path, const sb_scan_output *output, sb_error *err)
{
    if (!sb_path_ends(path, "_master.h5"))
        return sb_fail(err, SB_BAD_OPTION, "the name of an Arina file ends in _master.h5; %s does not", path);
    const sb_scan_info *info = &output->info;
    writer w = {.scope.host = host, .output = output, .path = path, .frames = sb_area(info->scan)};
    w.frame_bytes = sb_area(info->detector) * sb_type_bytes(info->type);
    w.bound_bytes = sb_pack_bound(w.frame_bytes);
    w.batch_frames =
        SB_MIN(w.frames, output->batch_frames ? output->batch_frames : sb_div_up(BATCH_BYTES, w.frame_bytes));
    w.file_frames = sb_round_up(sb_div_up(FILE_BYTES, w.frame_bytes), (size_t)info->scan[1]);
    w.files = sb_div_up(w.frames, w.file_frames);
    return sb_scope_end(&w.scope, write_set(&w, err));
}

sb_status sb_arina_begin(sb_host *host, const char *path, const sb_scan_output *output, size_t frames, sb_error *err)
{
    writer w = {
        .scope.host = host, .output = output, .path = path, .frames = frames, .file_frames = frames, .files = 1};
    return sb_scope_end(&w.scope, write_set(&w, err));
}
