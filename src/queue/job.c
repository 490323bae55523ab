/* One scan of many: whether it is finished, and finishing it. */
#include "queue/job.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/input.h"
#include "base/numbers.h"
#include "base/output.h"
#include "optics/calibration.h"
#include "queue/contact_sheet.h"
#include "queue/index.h"
#include "queue/listing.h"
#include "runtime/context.h"
#include "runtime/options.h"

sb_options sb_options_for_many(const sb_options *options)
{
    sb_options chosen = sb_options_or_defaults(options);
    sb_options_set(&chosen, "step-fills-only", NULL, NULL);
    sb_options_set(&chosen, "scan-fills-only", NULL, NULL);
    return chosen;
}

static json_t *file_stamps(const sb_scan *scan)
{
    json_t *stamps = json_array();
    for (const char *const *path = sb_scan_files(scan); *path; path++) {
        struct stat about = {0};
        stat(*path, &about);
        json_array_append_new(stamps,
                              json_pack("[oIII]", sb_json_text(strrchr(*path, '/') + 1), (json_int_t)about.st_size,
                                        (json_int_t)about.st_mtim.tv_sec, (json_int_t)about.st_mtim.tv_nsec));
    }
    return stamps;
}

/* The options for optics count by the values that they come to, however they were spelt and whatever file held them. */
static json_t *option_stamp(const sb_scan *scan, const sb_options *options)
{
    const sb_options chosen = sb_options_for_many(options);
    const sb_settings settings = sb_scan_settings(scan, &chosen);
    json_t *stamp = sb_options_json(&chosen);
    for (size_t i = 0; sb_option_at(i); i++)
        if (sb_option_at(i)->uses & (SB_FOR_CONTEXT | SB_FOR_OPTICS))
            json_object_del(stamp, sb_option_at(i)->name);
    if (!chosen.read.scan[0]) /* it then changes nothing */
        json_object_del(stamp, "scan-fills-only");
    json_object_set_new(stamp, "optics", sb_optics_to_json(&settings.optics));
    return stamp;
}

/* Its "options" may be null, for any. */
static json_t *origin_of(const sb_scan *scan, const sb_options *options)
{
    return json_pack("{si so so?}", "format", 1, "files", file_stamps(scan), "options",
                     options ? option_stamp(scan, options) : NULL);
}

static bool holds_result(const char *folder, const json_t *origin)
{
    static const char *const NEEDED[] = {"calibration.json", "result.h5", "phase.tif", "phase.png", "report.html"};
    char path[PATH_MAX];
    for (size_t i = 0; i < SB_COUNT(NEEDED); i++)
        if (sb_queue_path(path, NULL, "%s/%s", folder, NEEDED[i]) != SB_OK || access(path, F_OK) != 0)
            return false;
    if (sb_queue_path(path, NULL, "%s/" SB_MADE_FROM, folder) != SB_OK)
        return false;
    json_t *held = json_load_file(path, 0, NULL);
    const json_t *options = json_object_get(origin, "options");
    const bool same = json_equal(json_object_get(held, "files"), json_object_get(origin, "files")) &&
                      (json_is_null(options) || json_equal(json_object_get(held, "options"), options));
    json_decref(held);
    return same;
}

bool sb_queue_is_finished(const sb_scan *scan, const sb_options *options, const char *folder)
{
    json_t *origin = origin_of(scan, options);
    const bool finished = holds_result(folder, origin);
    json_decref(origin);
    return finished;
}

static sb_status name_aside(const char *folder, char numbered[PATH_MAX], sb_error *err)
{
    int number = 0;
    do
        SB_TRY(sb_queue_path(numbered, err, "%s.%d", folder, ++number));
    while (!sb_index_is_free(numbered));
    return SB_OK;
}

static sb_status set_aside(const char *folder, sb_error *err)
{
    char numbered[PATH_MAX];
    SB_TRY(name_aside(folder, numbered, err));
    return rename(folder, numbered) == 0 || errno == ENOENT ? SB_OK : sb_write_failed(numbered, err);
}

/* As a live scan's frames do. */
static bool lies_in(const char *path, const char *folder)
{
    char file[PATH_MAX], place[PATH_MAX];
    return realpath(path, file) && realpath(folder, place) && strncmp(file, place, strlen(place)) == 0 &&
           file[strlen(place)] == '/';
}

static sb_status move_file(const char *name, const char *from, const char *to, sb_error *err)
{
    char old_path[PATH_MAX], new_path[PATH_MAX];
    SB_TRY(sb_queue_path(old_path, err, "%s/%s", from, name));
    SB_TRY(sb_queue_path(new_path, err, "%s/%s", to, name));
    return rename(old_path, new_path) == 0 || errno == ENOENT ? SB_OK : sb_write_failed(new_path, err);
}

/* Moves all but the scan's own files and calibration.json. */
static sb_status move_result_files(const char *from, const char *to, const sb_scan *scan, sb_error *err)
{
    struct dirent **entries = NULL;
    const int count = scandir(from, &entries, NULL, NULL);
    sb_status status = count < 0 ? sb_write_failed(from, err) : SB_OK;
    for (int i = 0; i < count; free(entries[i++])) {
        const char *name = entries[i]->d_name;
        const char *const staying[] = {".", "..", "calibration.json", SB_FRAMES_REPORT};
        bool stays = entries[i]->d_type == DT_DIR;
        for (size_t k = 0; k < SB_COUNT(staying); k++)
            stays |= strcmp(name, staying[k]) == 0;
        for (const char *const *file = sb_scan_files(scan); *file; file++)
            stays |= strcmp(name, sb_path_name(*file)) == 0;
        if (status == SB_OK && !stays)
            status = move_file(name, from, to, err);
    }
    free(entries);
    return status;
}

/* A folder that holds the scan itself stays where it is. Its calibration.json goes first and comes last, and so marks a
 * whole result. */
static sb_status publish_beside(const sb_scan *scan, const char *staged, const char *folder, sb_error *err)
{
    char path[PATH_MAX], numbered[PATH_MAX];
    SB_TRY(sb_queue_path(path, err, "%s/calibration.json", folder));
    if (sb_input_exists(path)) {
        SB_TRY(name_aside(folder, numbered, err));
        if (mkdir(numbered, 0777) != 0)
            return sb_write_failed(numbered, err);
        SB_TRY(move_file("calibration.json", folder, numbered, err));
        SB_TRY(move_result_files(folder, numbered, scan, err));
    }
    SB_TRY(move_result_files(staged, folder, scan, err));
    return move_file("calibration.json", staged, folder, err);
}

/* Another process may have finished the same scan meanwhile, and then its result stands. */
static sb_status publish(sb_context *context, const sb_scan *scan, const sb_result *result, const json_t *origin,
                         const char *staged, const char *folder, sb_error *err)
{
    char path[PATH_MAX];
    SB_TRY(sb_result_save_in(context, result, staged, false, err));
    SB_TRY(sb_save_thumbnails(context, result, staged, err));
    SB_TRY(sb_queue_path(path, err, "%s/" SB_MADE_FROM, staged));
    SB_TRY(sb_write_to_file(sb_write_json, origin, &(sb_target){.path = path}, err));
    if (lies_in(sb_scan_files(scan)[0], folder))
        return publish_beside(scan, staged, folder, err);
    while (rename(staged, folder) != 0) {
        if (errno != ENOTEMPTY && errno != EEXIST)
            return sb_write_failed(folder, err);
        if (holds_result(folder, origin))
            break;
        SB_TRY(set_aside(folder, err));
    }
    return SB_OK;
}

static sb_status store(sb_context *context, const sb_scan *scan, const sb_result *result, const json_t *origin,
                       const sb_queue_job *job, sb_error *err)
{
    char all[PATH_MAX], work[PATH_MAX], staged[PATH_MAX];
    SB_TRY(sb_index_path(job->folder, ".work", all, err));
    SB_TRY(sb_queue_path(work, err, "%s/XXXXXX", all));
    if (job->lock >= 0) /* so what is there is a killed process's */
        sb_remove_tree(AT_FDCWD, all);
    if ((mkdir(all, 0777) != 0 && errno != EEXIST) || !mkdtemp(work))
        return sb_write_failed(job->folder, err);
    sb_status status = sb_queue_path(staged, err, "%s/result", work);
    if (status == SB_OK)
        status = publish(context, scan, result, origin, staged, job->folder, err);
    sb_remove_tree(AT_FDCWD, work);
    rmdir(all);
    return status;
}

/* The magnification and the aperture may have changed since, so only the lens and the orientation carry over. */
static void start_from(sb_options *options, sb_optics earlier)
{
    earlier.voltage_kV = options->calibration.voltage_kV;
    earlier.semiangle_mrad = options->calibration.semiangle_mrad;
    memcpy(earlier.scan_step_A, options->calibration.scan_step_A, sizeof earlier.scan_step_A);
    sb_options_set_calibration(options, &earlier);
}

/* After a large change a warm start can end on a local optimum, so one that is not trusted is done again. */
static sb_status reconstruct(sb_scan *scan, const sb_options *options, const sb_optics *earlier, sb_result **result,
                             sb_error *err)
{
    if (!earlier || isnan(earlier->rotation_deg) || options->no_fit)
        return sb_reconstruct(scan, options, result, err);
    sb_options warm = *options;
    start_from(&warm, *earlier);
    SB_TRY(sb_reconstruct(scan, &warm, result, err));
    if (sb_result_trusted(*result) || sb_result_quality(*result)->start == SB_START_SEARCH)
        return SB_OK;
    sb_result_destroy(*result);
    return sb_reconstruct(scan, options, result, err);
}

sb_status sb_queue_job_process(sb_context *context, sb_scan *scan, const sb_queue_job *job, sb_error *err)
{
    sb_options chosen = sb_options_for_many(job->options);
    const uint64_t stamp = sb_stamp_files(NULL, sb_scan_files(scan)).hash;
    json_t *origin = origin_of(scan, &chosen);
    sb_result *result = NULL;
    sb_status status = reconstruct(scan, &chosen, job->trusted, &result, err);
    if (status != SB_CANCELLED && sb_stamp_files(NULL, sb_scan_files(scan)).hash != stamp)
        status = sb_fail(err, SB_INCOMPLETE, "%s changed while it was read; wait until it is whole", job->path);
    if (status == SB_OK && job->amend)
        status = job->amend(job->user, result, err);
    if (status == SB_OK)
        status = store(context, scan, result, origin, job, err);
    if (status == SB_OK && job->trusted && sb_result_trusted(result))
        *job->trusted = *sb_result_optics(result);
    json_decref(origin);
    sb_result_destroy(result);
    return status;
}

sb_status sb_queue_job_run(sb_context *context, const sb_queue_job *job, bool *skipped, sb_error *err)
{
    sb_scan *scan = NULL;
    sb_status status = sb_scan_open(context, job->path, job->options, &scan, err);
    *skipped = status == SB_OK && sb_queue_is_finished(scan, job->any_options ? NULL : job->options, job->folder);
    if (status == SB_OK && job->stamp && job->stamp != sb_stamp_files(NULL, sb_scan_files(scan)).hash)
        status = sb_fail(err, SB_INCOMPLETE, "%s changed in the queue; wait until it is whole", job->path);
    if (status == SB_OK && !*skipped)
        status = sb_queue_job_process(context, scan, job, err);
    sb_scan_close(scan);
    return status;
}

sb_status sb_queue_run(sb_context *context, const char *path, const sb_options *options, const char *folder,
                       bool *skipped, sb_error *err)
{
    const sb_options chosen = sb_options_for_many(options);
    sb_queue_job job = {.path = path, .folder = folder, .options = &chosen};
    *skipped = false;
    while (!sb_index_lock(folder, false, &job.lock)) {
        SB_TRY(sb_report(&context->host, "waiting", 0, err));
        usleep(20000);
    }
    sb_status status = sb_queue_job_run(context, &job, skipped, err);
    if (status == SB_OK)
        status = sb_queue_note_failure(folder, NULL, err);
    else if (status != SB_CANCELLED)
        sb_queue_note_failure(folder, err->message, NULL);
    if (job.lock >= 0)
        close(job.lock);
    return status;
}
