/* DECTRIS Arina and Eiger: X_master.h5, its data files X_data_00000N.h5, and the sidecar X.h5. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "read/formats/arina_names.h"
#include "read/formats/hdf5.h"

long sb_arina_data_file_number(const char *path, int *base_length)
{
    const int stem = sb_path_stem(path);
    int digits = stem;
    while (digits > 0 && path[digits - 1] >= '0' && path[digits - 1] <= '9')
        digits--;
    *base_length = digits - (int)strlen("_data_");
    const bool named = stem - digits == 6 && *base_length >= 0 && strncmp(path + *base_length, "_data_", 6) == 0;
    return named ? strtol(path + digits, NULL, 10) : 0;
}

static bool has(hid_t file, const char *path)
{
    return H5Lexists(file, path, H5P_DEFAULT) > 0;
}

/* The "v2024.2 nxmx" layout has channels, and nothing under detectorSpecific. */
static bool is_master(hid_t file)
{
    return has(file, FRAMES "_000001") || has(file, SPECIFIC "ntrigger") || has(file, "/entry/data/channel");
}

sb_file_role sb_arina_role(const sb_input *input, hid_t file)
{
    int base_length = 0;
    if (is_master(file))
        return SB_FILE_SCAN;
    const bool is_data = sb_arina_data_file_number(input->path, &base_length) && (file < 0 || has(file, FRAMES));
    return is_data || (has(file, SIDECAR) && !has(file, FRAMES)) ? SB_FILE_PART : SB_FILE_OTHER;
}

/* The files of one set, and what has been found in them so far. */
typedef struct {
    sb_source *source;
    const char *base; /* X */
    hid_t master;     /* negative if there is none */
    long first_number, last_number;
    sb_frames_part *parts;
    size_t part_count, frames;
    double first_image; /* its number, which the user may set */
} file_set;

static sb_status read_sidecar(sb_source *source, const char *path, sb_error *err)
{
    hid_t file = H5I_INVALID_HID;
    SB_TRY(sb_h5_open(path, &file, err));
    if (!has(sb_h5_temporary(file), SIDECAR))
        return SB_OK;
    const char *name = sb_path_name(path);
    const double step_A = 10 * sb_h5_number(file, SIDECAR, "Pixel Size");
    sb_record_scan(source, sb_h5_number(file, SIDECAR, "NumPixelsY"), sb_h5_number(file, SIDECAR, "NumPixelsX"), name);
    sb_record(source, SB_KV, sb_h5_number(file, SIDECAR, "High Tension") / 1000, name);
    sb_record(source, SB_COLUMN_STEP_A, step_A, name);
    source->info.step_uncertain = step_A > 0 && sb_h5_number(file, SIDECAR, "IsPixelSizeCalibrated") == 0;
    /* Only our own writer adds these. */
    sb_record(source, SB_ROW_STEP_A, 10 * sb_h5_number(file, SIDECAR, "Pixel Size Y"), name);
    sb_record(source, SB_SEMIANGLE_MRAD, sb_h5_number(file, SIDECAR, "Semiangle"), name);
    sb_record(source, SB_DETECTOR_MRAD, sb_h5_number(file, SIDECAR, "Detector Step"), name);
    return sb_source_add_file(source, path, err);
}

/* Frames that are 4-D are [frame][channel], unless the plan says that the two axes together are the scan. */
static sb_status add_frames(file_set *set, const char *path, hid_t file, const char *name, sb_error *err)
{
    sb_source *source = set->source;
    sb_dataset frames;
    sb_frames *stack = NULL;
    SB_TRY(sb_dataset_find(source, path, file, name, &frames, err));
    if (frames.view.series_axis >= 0)
        return sb_fail(err, SB_BAD_INPUT, "%s in %s is 5-D; name it with --dataset, and a scan of it with --index",
                       name, frames.file.path);
    const double low = sb_h5_number(frames.id, ".", "image_nr_low");
    if (set->part_count == 0)
        set->first_image = low;
    if (low >= 1 && set->first_image >= 0 && low != set->first_image + (double)set->frames)
        return sb_fail(
            err, SB_BAD_INPUT,
            "%s starts at image %.0f, not %.0f; a data file is short or from another scan, so copy the set again",
            frames.file.path, low, set->first_image + (double)set->frames);
    SB_TRY(sb_dataset_stack(&frames, &stack, err));
    size_t channels = frames.rank == 4 ? frames.shape4[1] : 1;
    if (channels > 1 && frames.shape4[0] * channels == source->planned) {
        sb_record_scan(source, (double)frames.shape4[0], (double)channels, "the array's shape");
        channels = 1;
    }
    if (channels > 1 && set->part_count == 0)
        sb_source_note(source, "the first of %zu channels is used", channels);
    if (stack) {
        set->parts[set->part_count++] =
            (sb_frames_part){.stack = stack, .frames = stack->count / channels, .run = 1, .gap = channels - 1};
        set->frames += stack->count / channels;
    }
    return SB_OK;
}

static sb_status add_data_file(file_set *set, long number, sb_error *err)
{
    sb_source *source = set->source;
    char link[64];
    snprintf(link, sizeof link, FRAMES "_%06ld", number);
    const char *path = sb_path_format(&source->scope, err, "%s_data_%06ld.h5", set->base, number);
    if (!path)
        return SB_NO_MEMORY;
    if (set->master >= 0 && has(set->master, link)) {
        const sb_status status = add_frames(set, source->file.path, set->master, link, err);
        if (status != SB_INCOMPLETE || !sb_input_exists(path)) /* a renamed set still links to its old names */
            return status;
    }
    hid_t file = H5I_INVALID_HID;
    SB_TRY(sb_h5_open(path, &file, err));
    return add_frames(set, path, sb_h5_temporary(file), FRAMES, err);
}

static herr_t count_link(hid_t group, const char *name, const H5L_info_t *info, void *user)
{
    file_set *set = user;
    if (strncmp(name, "data_", 5) == 0)
        set->last_number = SB_MAX(set->last_number, SB_MIN(strtol(name + 5, NULL, 10), 999999));
    return 0;
}

static sb_status count_file(void *user, const char *path, sb_error *err)
{
    file_set *set = user;
    int length = 0;
    const long number = sb_arina_data_file_number(path, &length);
    if (number && (size_t)length == strlen(set->base) && strncmp(path, set->base, (size_t)length) == 0) {
        set->first_number = SB_MIN(set->first_number, number);
        set->last_number = SB_MAX(set->last_number, number);
    }
    return SB_OK;
}

static sb_status read_master(file_set *set, sb_error *err)
{
    sb_source *source = set->source;
    const char *name = sb_path_name(source->file.path);
    SB_TRY(sb_h5_open(source->file.path, &set->master, err));
    const double images = sb_h5_number(set->master, SPECIFIC "nimages", NULL);
    double planned = sb_h5_number(set->master, SPECIFIC "ntrigger", NULL) * (isnan(images) ? 1 : images);
    if (isnan(planned))
        planned = (double)sb_h5_count(sb_h5_find(set->master, "/entry/data/image_id"));
    source->planned = planned >= 1 && planned <= SB_MOST_FRAMES ? (size_t)planned : 0;
    double shape[2];
    if (sb_h5_numbers(set->master, "/entry/data", "scan_shape", shape, 2) == 2)
        sb_record_scan(source, shape[0], shape[1], name);
    if (images > 1 && source->planned && planned == images * (double)source->scan[0] * (double)source->scan[1] &&
        source->planned > (size_t)images) /* a trigger for each position */
        source->per_position = (size_t)images;
    sb_record(source, SB_KV, sb_h5_number(set->master, SPECIFIC "photon_energy", NULL) / 1000, name);
    sb_record(source, SB_KV, sb_h5_number(set->master, "/entry/instrument/beam/incident_energy", NULL) / 1000, name);
    H5Literate_by_name(set->master, "/entry/data", H5_INDEX_NAME, H5_ITER_NATIVE, NULL, count_link, set, H5P_DEFAULT);
    return SB_OK;
}

/* Leads to the master. Without one, the data files that lie together are the set. */
static sb_status find_set(file_set *set, sb_error *err)
{
    sb_source *source = set->source;
    const char *path = source->file.path;
    int length = 0;
    const long number = sb_arina_data_file_number(path, &length);
    const bool named_master = sb_path_ends(path, "_master.h5");
    length = number ? length : sb_path_stem(path) - (named_master ? (int)strlen("_master") : 0);
    const char *master = sb_path_format(&source->scope, err, "%.*s_master.h5", length, path);
    if (!master || !(set->base = sb_path_format(&source->scope, err, "%.*s", length, path)))
        return SB_NO_MEMORY;
    if (number && !sb_input_exists(master)) {
        set->first_number = number;
        return sb_input_neighbours(path, count_file, set, err);
    }
    if (!named_master && sb_reader_role(path) == SB_FILE_PART)
        SB_TRY(sb_source_lead(source, master, err));
    return SB_OK;
}

static sb_status read_set(file_set *set, sb_error *err)
{
    sb_source *source = set->source;
    SB_TRY(find_set(set, err));
    const char *sidecar = sb_path_format(&source->scope, err, "%s.h5", set->base);
    if (!sidecar)
        return SB_NO_MEMORY;
    if (strcmp(sidecar, source->file.path) != 0 && sb_input_exists(sidecar) && set->first_number == 1) {
        sb_h5_enter();
        SB_TRY(sb_h5_leave(read_sidecar(source, sidecar, err)));
    }
    if (!set->last_number) {
        sb_h5_enter();
        SB_TRY(sb_h5_leave(read_master(set, err)));
    }
    SB_NEW_IN(set->parts, &source->scope, (size_t)set->last_number + 1, "a reader", err);
    if (!set->last_number) {
        sb_h5_enter();
        SB_TRY(sb_h5_leave(add_frames(set, source->file.path, set->master, FRAMES, err)));
    }
    for (long number = set->first_number; number <= set->last_number && !source->lacking.message[0]; number++) {
        sb_h5_enter();
        const sb_status status = sb_h5_leave(add_data_file(set, number, err));
        if (status == SB_INCOMPLETE && source->planned && set->frames >= source->planned)
            break; /* a link to spare */
        SB_TRY(sb_or_lacking(source, status, err));
        SB_TRY(sb_poll(source->scope.host, err));
    }
    if (!set->part_count)
        return SB_OK;
    SB_TRY(sb_frames_join(&source->scope, source->file.path, set->parts, set->part_count, &source->stack, err));
    sb_h5_enter();
    return sb_h5_leave(sb_nxmx_read_masks(source, set->master, err));
}

sb_status sb_arina_open(sb_source *source, sb_error *err)
{
    file_set set = {.source = source, .master = H5I_INVALID_HID, .first_number = 1};
    source->format = "Arina/Eiger HDF5";
    const sb_status status = read_set(&set, err);
    sb_h5_close(set.master);
    return status;
}
