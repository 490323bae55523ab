/* result.h5: a float32 data set for each image, and the record as JSON text. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/numbers.h"
#include "read/hdf5/h5.h"
#include "result/record.h"
#include "write/writers.h"

enum { MOST_RECORD_BYTES = 16 << 20 };

/* HDF5 cannot close a file on a full disk, and then crashes at exit. So it builds the file in memory, which these
 * callbacks keep for us without a copy. */
static void *grow_image(void *image, size_t bytes, H5FD_file_image_op_t operation, void *user)
{
    void *grown = realloc(image, bytes);
    if (grown)
        *(void **)user = grown;
    return grown;
}

static herr_t keep_image(void *image, H5FD_file_image_op_t operation, void *user)
{
    return 0;
}

static void *share_user(void *user)
{
    return user;
}

static herr_t keep_user(void *user)
{
    return 0;
}

static bool put_contents(hid_t file, const sb_result *result)
{
    const int32_t format = SB_FORMAT;
    bool whole = sb_h5_put(file, "/", "format", SB_INT32, 0, NULL, &format) &&
                 sb_h5_put_text(file, "record", NULL, sb_result_record(result));
    const sb_image *image = NULL;
    for (size_t i = 0; whole && (image = sb_result_image_at(result, i)); i++) {
        const hsize_t shape[3] = {(hsize_t)image->slices, (hsize_t)image->size[0], (hsize_t)image->size[1]};
        const int stacked = image->slices > 0;
        whole = sb_h5_put(file, image->name, NULL, SB_FLOAT32, 2 + stacked, shape + !stacked, image->values) &&
                (!stacked || sb_h5_put(file, image->name, "slice_A", SB_FLOAT64, 0, NULL, &image->slice_A)) &&
                (isnan(image->pixel_A[0]) ||
                 sb_h5_put(file, image->name, "pixel_A", SB_FLOAT64, 1, (hsize_t[]){2}, image->pixel_A));
    }
    return whole;
}

/* Returns the file's size, or a negative number. */
static ssize_t build_in_memory(const sb_result *result, void **memory)
{
    size_t room = strlen(sb_result_record(result)) + (64 << 10);
    for (size_t i = 0; sb_result_image_at(result, i); i++)
        room += sb_image_value_count(sb_result_image_at(result, i)) * sizeof(float) + 4096;
    H5FD_file_image_callbacks_t callbacks = {NULL, NULL, grow_image, keep_image, share_user, keep_user, memory};
    const hid_t access = sb_h5_temporary(H5Pcreate(H5P_FILE_ACCESS));
    if (H5Pset_fapl_core(access, room, false) < 0 || H5Pset_file_image_callbacks(access, &callbacks) < 0)
        return -1;
    /* HDF5 first looks for a file of this name, so it is one that cannot exist. */
    const hid_t file = H5Fcreate("/dev/null/result.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    const bool whole = file >= 0 && put_contents(file, result) && H5Fflush(file, H5F_SCOPE_LOCAL) >= 0;
    const ssize_t bytes = whole ? H5Fget_file_image(file, NULL, 0) : -1;
    return sb_h5_close(file) ? bytes : -1;
}

sb_status sb_write_result_h5(FILE *stream, const void *result, sb_error *err)
{
    void *memory = NULL;
    sb_h5_enter();
    const ssize_t bytes = build_in_memory(result, &memory);
    sb_h5_leave(SB_OK);
    if (bytes > 0)
        fwrite(memory, 1, (size_t)bytes, stream);
    free(memory);
    return bytes > 0 ? SB_OK : sb_fail(err, SB_NO_MEMORY, "no memory is left for result.h5; close other programs");
}

static sb_status damaged(const char *path, const char *part, sb_error *err)
{
    return sb_fail(err, SB_BAD_INPUT,
                   "%s is damaged, or is not sideband's result: its %s cannot be read; copy it again", path, part);
}

static sb_status read_image(hid_t file, const char *name, const char *path, sb_result *result, sb_error *err)
{
    const hid_t set = sb_h5_find(file, name), space = sb_h5_temporary(H5Dget_space(set));
    const int dimensions = H5Sget_simple_extent_ndims(space), stacked = dimensions == 3;
    if (dimensions != 2 && !stacked)
        return set < 0 ? damaged(path, name, err) : SB_OK;
    hsize_t shape[3] = {1, 0, 0}, file_bytes = 0;
    H5Sget_simple_extent_dims(space, shape + !stacked, NULL);
    H5Fget_filesize(file, &file_bytes);
    const hsize_t most_pixels = 256 * file_bytes; /* room for a file that was compressed afterwards */
    if (shape[0] < 1 || shape[0] > INT_MAX || shape[1] > INT_MAX || shape[2] > INT_MAX ||
        shape[1] * shape[2] > most_pixels / shape[0])
        return damaged(path, name, err);
    double pixel_A[2];
    float *values = NULL;
    const bool scaled = sb_h5_numbers(file, name, "pixel_A", pixel_A, 2) == 2;
    SB_TRY(sb_image_list_add_stack(sb_result_images(result), name, (int[]){(int)shape[1], (int)shape[2]},
                                   scaled ? pixel_A : NULL, stacked ? (int)shape[0] : 0,
                                   stacked ? sb_h5_number(file, name, "slice_A") : 0, &values, err));
    return H5Dread(set, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0 ? damaged(path, name, err) : SB_OK;
}

static sb_status read_contents(hid_t file, const char *path, sb_result *result, sb_error *err)
{
    const double format = sb_h5_number(file, "/", "format");
    if (format > SB_FORMAT)
        return sb_fail(err, SB_BAD_INPUT, "%s is in format %g, from a later sideband; update this one", path, format);
    char *text = malloc(MOST_RECORD_BYTES);
    json_t *record = text ? json_loads(sb_h5_text(file, "record", NULL, text, MOST_RECORD_BYTES), 0, NULL) : NULL;
    free(text);
    if (!record)
        return damaged(path, "record", err);
    SB_TRY(sb_result_restore(result, record, path, err));
    H5G_info_t group;
    if (H5Gget_info(file, &group) < 0)
        return damaged(path, "list of images", err);
    for (hsize_t i = 0; i < group.nlinks; i++) {
        char name[256];
        if (H5Lget_name_by_idx(file, ".", H5_INDEX_NAME, H5_ITER_INC, i, name, sizeof name, H5P_DEFAULT) < 0)
            return damaged(path, "list of images", err);
        SB_TRY(read_image(file, name, path, result, err));
    }
    return sb_result_image(result, "phase") ? SB_OK : damaged(path, "phase", err);
}

static sb_status read_file(const char *path, sb_result *result, sb_error *err)
{
    hid_t file = H5I_INVALID_HID;
    SB_TRY(sb_h5_open(path, &file, err));
    return read_contents(sb_h5_temporary(file), path, result, err);
}

bool sb_result_file_holds(const char *path, const char *image)
{
    hid_t file = H5I_INVALID_HID;
    sb_h5_enter();
    sb_h5_open(path, &file, NULL);
    sb_h5_temporary(file);
    const bool holds = sb_h5_number(file, "/", "format") >= 1 && H5Lexists(file, "record", H5P_DEFAULT) > 0 &&
                       H5Lexists(file, image, H5P_DEFAULT) > 0;
    sb_h5_leave(SB_OK);
    return holds;
}

sb_status sb_result_load(const char *folder, sb_result **result, sb_error *err)
{
    char path[PATH_MAX];
    struct stat about;
    snprintf(path, sizeof path, stat(folder, &about) == 0 && S_ISDIR(about.st_mode) ? "%s/result.h5" : "%s", folder);
    *result = NULL;
    if (stat(path, &about) != 0)
        return sb_fail(err, SB_BAD_INPUT, "there is no %s; give a folder that `sideband reconstruct` wrote", path);
    SB_TRY(sb_result_create(result, err));
    sb_h5_enter();
    const sb_status status = sb_h5_leave(read_file(path, *result, err));
    if (status != SB_OK) {
        sb_result_destroy(*result);
        *result = NULL;
    }
    return status;
}
