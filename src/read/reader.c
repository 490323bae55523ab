/* Finds a file's format, and presents its frames as a reader. */
#include "read/reader.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "read/source.h"

/* Those with the surest signatures come first. */
static const sb_format *const FORMATS[] = {&sb_npy_format,    &sb_merlin_format, &sb_gatan_format,
                                           &sb_hdf5_format,   &sb_tiff_format,   &sb_matlab_format,
                                           &sb_unread_format, &sb_empad_format,  &sb_mrc_format};

typedef struct {
    sb_reader reader;
    sb_source source;
} source_reader;

static void close_reader(sb_reader *reader)
{
    if (reader)
        sb_source_release(&((source_reader *)reader)->source);
    sb_free(reader);
}

static sb_status start(sb_host *host, source_reader **r, sb_error *err)
{
    SB_NEW(*r, host, 1, "a reader", err);
    (*r)->source.scope.host = host;
    (*r)->source.info.recorded = sb_optics_unknown();
    (*r)->source.about = json_pack("{s{}s[]}", "from", "notes");
    return SB_OK;
}

/* A step along one axis only, as of a line scan, holds for both. */
static void complete_step(double step_A[2])
{
    for (int axis = 0; axis < 2; axis++)
        if (isnan(step_A[axis]))
            step_A[axis] = step_A[!axis];
}

static sb_status finish(source_reader *r, sb_status status, sb_reader **reader)
{
    static const char *const NO_FILES[] = {NULL};
    sb_source *source = &r->source;
    if (status != SB_OK) {
        close_reader(&r->reader);
        return status;
    }
    const sb_frames *stack = source->stack;
    memcpy(source->info.detector, stack->size, sizeof stack->size);
    source->info.type = stack->type;
    source->info.scans = SB_MAX(source->info.scans, 1);
    complete_step(source->info.recorded.scan_step_A);
    json_t *files = json_array();
    for (size_t i = 0; i < source->file_count; i++)
        json_array_append_new(files, sb_json_text(source->files[i]));
    json_object_set_new(source->about, "format", json_string(source->format));
    json_object_set_new(source->about, "files", files);
    source->options = NULL; /* the caller's */
    r->reader = (sb_reader){
        .info = source->info,
        .flagged = source->flagged,
        .about = source->about,
        .files = source->files ? source->files : NO_FILES,
        .file_states = source->file_states,
        .layout = source->layout,
        .proven_whole = !source->may_grow && (source->planned || source->scan[0]),
        .frames = source->stack,
        .close = close_reader,
    };
    *reader = &r->reader;
    return SB_OK;
}

static const sb_format *recognise(const sb_input *file, sb_file_role *role)
{
    for (size_t i = 0; i < SB_COUNT(FORMATS); i++)
        if ((*role = FORMATS[i]->role(file)) != SB_FILE_OTHER)
            return FORMATS[i];
    return NULL;
}

static sb_status open_format(sb_source *source, sb_error *err)
{
    const sb_input *file = &source->file;
    const sb_read_options *o = source->options;
    if (!file->is_folder && file->bytes == 0)
        return sb_fail(err, SB_INCOMPLETE, "%s is empty", file->path);
    if (!file->is_folder && (o->raw_type.given || o->raw_detector[0] || o->raw_offset_bytes || o->raw_gap_bytes))
        return sb_raw_open(source, err);
    sb_file_role role = SB_FILE_OTHER;
    const sb_format *format = recognise(file, &role);
    if (format)
        return format->open(source, err);
    if (sb_tiff_has_signature(file))
        return sb_tiff_format.open(source, err);
    if (file->is_folder)
        return sb_fail(err, SB_BAD_INPUT, "%s is a folder; name the scan's file in it", file->path);
    return sb_fail(err, SB_BAD_INPUT,
                   "%s is in no format that sideband knows. If it is bare frames, describe them with --raw-detector "
                   "and --raw-type",
                   file->path);
}

/* Masks are stored as the frames are. */
static sb_status arrange_mask(sb_source *source, sb_error *err)
{
    const sb_axes axes = sb_source_axes(source);
    const uint8_t *stored = source->flagged;
    if (axes.detector_first)
        source->flagged = NULL;
    if (!source->flagged || !axes.detector_swapped)
        return SB_OK;
    const int *size = source->stack->size;
    uint8_t *flagged = NULL;
    SB_NEW_IN(flagged, &source->scope, sb_area(size), "the pixel mask", err);
    for (size_t i = 0; i < sb_area(size); i++)
        flagged[i] = stored[i % size[1] * size[0] + i / size[1]];
    source->flagged = flagged;
    return SB_OK;
}

/* From the stored frames to the scan's. */
static sb_status arrange(sb_source *source, sb_error *err)
{
    SB_TRY(sb_source_sum_repeats(source, err));
    SB_TRY(sb_series_check_index(source, err));
    SB_TRY(sb_source_settle(source, err));
    SB_TRY(arrange_mask(source, err));
    return sb_series_require_index(source, err);
}

static sb_status open_path(sb_source *source, const char *path, sb_error *err)
{
    char folder[PATH_MAX] = ""; /* files are opened anew for each read, and the program may change folder */
    if (path[0] != '/' && !getcwd(folder, sizeof folder))
        return sb_fail(err, SB_IO, "cannot find %s, as the current folder is gone; give its full path", path);
    if (!sb_input_exists(path) && errno == ENOENT)
        return sb_fail(err, SB_INCOMPLETE, "there is no file %s; check its name", path);
    SB_TRY(
        sb_source_lead(source, sb_path_format(&source->scope, err, "%s%s%s", folder, *folder ? "/" : "", path), err));
    json_object_set_new(source->about, "path", sb_json_text(path));
    const sb_status status = open_format(source, err);
    if (status == SB_INCOMPLETE)
        return sb_fail(err, status, "%s. " SB_MAY_GROW, err->message);
    SB_TRY(status);
    return arrange(source, err);
}

static sb_status open_reader(sb_host *host, const char *path, const sb_read_options *options, sb_reader **reader,
                             sb_error *err)
{
    source_reader *r = NULL;
    *reader = NULL;
    SB_TRY(start(host, &r, err));
    r->source.options = options;
    return finish(r, open_path(&r->source, path, err), reader);
}

sb_status sb_reader_open(sb_host *host, const char *path, const sb_read_options *options, sb_reader **reader,
                         sb_error *err)
{
    struct stat about;
    char target[PATH_MAX];
    const sb_status status = open_reader(host, path, options, reader, err);
    /* The rest of a set may lie beside a symbolic link, or beside its target. */
    if (status == SB_INCOMPLETE && lstat(path, &about) == 0 && S_ISLNK(about.st_mode) && realpath(path, target) &&
        open_reader(host, target, options, reader, &(sb_error){""}) == SB_OK)
        return SB_OK;
    return status;
}

sb_status sb_reader_verify(const sb_reader *reader, sb_status status, sb_error *err)
{
    for (size_t i = 0; status != SB_CANCELLED && reader->file_states && reader->files[i]; i++)
        SB_TRY(sb_input_unchanged(reader->files[i], &reader->file_states[i], err));
    return status;
}

sb_file_role sb_reader_role(const char *path)
{
    sb_input file;
    sb_file_role role = SB_FILE_OTHER;
    if (sb_input_look(path, &file, NULL) == SB_OK)
        recognise(&file, &role);
    return role;
}

bool sb_reader_reads(const char *path)
{
    sb_input file;
    sb_file_role role = SB_FILE_OTHER;
    return sb_input_look(path, &file, NULL) == SB_OK && recognise(&file, &role) != &sb_unread_format &&
           role == SB_FILE_SCAN;
}

/* ---- Frames that the caller holds ---- */

typedef struct {
    sb_frames stack;
    sb_frame_source frames;
    pthread_mutex_t lock;
} wrapped;

static sb_status read_wrapped(sb_frames *stack, size_t first, size_t frames, void *out, sb_error *err)
{
    wrapped *w = (wrapped *)stack;
    if (w->frames.frames) {
        memcpy(out, (const char *)w->frames.frames + first * sb_frame_bytes(stack), frames * sb_frame_bytes(stack));
        return SB_OK;
    }
    pthread_mutex_lock(&w->lock);
    const sb_status status = w->frames.read(w->frames.user, first, frames, out, err);
    pthread_mutex_unlock(&w->lock);
    return status;
}

static void record_description(sb_source *source, const sb_frame_source *frames, sb_stored_array *array)
{
    source->info.recorded = sb_optics_unknown();
    sb_record(source, SB_KV, frames->voltage_kV, frames->described_by);
    sb_record(source, SB_SEMIANGLE_MRAD, frames->semiangle_mrad, frames->described_by);
    array->labelled_by = frames->described_by;
    for (int i = SB_MAX(0, 4 - array->rank); i < 4; i++) {
        const int axis = array->rank - 4 + i;
        array->labels[axis].scale = frames->scales[i];
        snprintf(array->labels[axis].units, sizeof array->labels[axis].units, "%s",
                 frames->units[i] ? frames->units[i] : "");
    }
}

static sb_status list_files_behind(sb_source *source, const sb_frame_source *frames, sb_error *err)
{
    for (const char *const *file = frames->files; file && *file; file++) {
        const char *path = sb_path_format(&source->scope, err, "%s", *file);
        SB_TRY(path ? sb_source_add_file(source, path, err) : SB_NO_MEMORY);
    }
    if (frames->files_are_writable)
        source->file_states = NULL;
    return SB_OK;
}

static sb_status wrap(sb_source *source, const sb_frame_source *frames, sb_error *err)
{
    const sb_scan_info *info = &frames->info;
    const int shape[4] = {info->scan[0], info->scan[1], info->detector[0], info->detector[1]}, rank = shape[0] ? 4 : 3;
    if ((unsigned)info->type > SB_FLOAT64 || (!frames->frames && !frames->read))
        return sb_fail(err, SB_BAD_OPTION,
                       "the array has no known type or no frames; set `type`, and `frames` or `read`");
    if (shape[0] < 0 || shape[1] < 1 || shape[2] < 1 || shape[3] < 1)
        return sb_fail(err, SB_BAD_OPTION, "the array is %d x %d x %d x %d; give it at least one frame of one pixel",
                       shape[0], shape[1], shape[2], shape[3]);
    sb_stored_array array = {.rank = info->scans > 1 && rank == 4, .shape = {(uint64_t)info->scans}};
    for (int axis = 4 - rank; axis < 4; axis++)
        array.shape[array.rank++] = (uint64_t)shape[axis];
    source->file.path = "the array";
    source->format = "array";
    source->info = *info;
    source->info.scans = 1;
    if (frames->described_by)
        record_description(source, frames, &array);
    SB_TRY(sb_source_take_array(source, &array, NULL, err));
    if (source->shape[source->rank - 2] != (size_t)shape[2] || source->shape[source->rank - 1] != (size_t)shape[3])
        return sb_fail(err, SB_BAD_OPTION, "the array's last two axes are not those of one scan; pass that scan alone");
    wrapped *w = NULL;
    SB_NEW_IN(w, &source->scope, 1, "a reader", err);
    w->stack = (sb_frames){.count = sb_series_frames_needed(source),
                           .size = {shape[2], shape[3]},
                           .type = info->type,
                           .read = read_wrapped,
                           .uncompressed = frames->frames != NULL};
    w->frames = *frames;
    source->stack = &w->stack;
    SB_TRY(sb_source_make_lock(source, &w->lock, err));
    SB_TRY(list_files_behind(source, frames, err));
    SB_TRY(sb_series_take_scan(source, err));
    return arrange(source, err);
}

sb_status sb_reader_wrap_with(sb_host *host, const sb_frame_source *source, const sb_read_options *options,
                              sb_reader **reader, sb_error *err)
{
    source_reader *r = NULL;
    *reader = NULL;
    SB_TRY(start(host, &r, err));
    r->source.options = options;
    return finish(r, wrap(&r->source, source, err), reader);
}

sb_status sb_reader_wrap(sb_host *host, const sb_frame_source *source, sb_reader **reader, sb_error *err)
{
    return sb_reader_wrap_with(host, source, &(sb_read_options){0}, reader, err);
}

sb_status sb_reader_arrange(sb_host *host, sb_frames *frames, const sb_read_options *options, sb_reader **reader,
                            sb_error *err)
{
    source_reader *r = NULL;
    *reader = NULL;
    SB_TRY(start(host, &r, err));
    r->source.options = options;
    r->source.file.path = "the stream";
    r->source.format = "stream";
    r->source.stack = frames;
    return finish(r, sb_source_settle(&r->source, err), reader);
}
