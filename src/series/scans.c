#include "series/scans.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "detector/order.h"
#include "pipeline/reconstruct.h"
#include "queue/find.h"

/* Settings that differ by less than this share are the same ones, rounded. A disk's radius is measured less exactly. */
static const double SAME_SETTING = 1e-3, SAME_RADIUS = 0.04;

static sb_status no_memory(sb_error *err)
{
    return sb_fail(err, SB_NO_MEMORY, "no memory is left for the list of scans; close other programs");
}

static const char *name_of(const sb_series_scan *scan)
{
    return scan->path ? scan->path : "an array";
}

static sb_status append(sb_scan_list *list, const char *path, const sb_frame_source *frames, int index, sb_error *err)
{
    if (list->count == SB_MOST_SERIES_SCANS)
        return sb_fail(err, SB_BAD_OPTION, "there are more scans than the limit of %d; give fewer",
                       SB_MOST_SERIES_SCANS);
    if (list->count == list->room) {
        sb_series_scan *more = realloc(list->scans, (2 * list->room + 8) * sizeof *more);
        if (!more)
            return no_memory(err);
        list->scans = more;
        list->room = 2 * list->room + 8;
    }
    sb_series_scan *scan = &list->scans[list->count++];
    *scan = (sb_series_scan){.path = path ? strdup(path) : NULL, .frames = frames, .index = index, .dose = {NAN, NAN}};
    return path && !scan->path ? no_memory(err) : SB_OK;
}

void sb_scan_list_close(sb_scan_list *list)
{
    sb_bright_field_release(&list->open.direct.bright);
    sb_detector_release(&list->open.measured);
    sb_scan_close(list->open.scan);
    list->open = (sb_job){0};
}

sb_status sb_scan_list_open(sb_scan_list *list, size_t index, sb_error *err)
{
    const sb_series_scan *scan = &list->scans[index];
    sb_options options = *list->options;
    if (scan->index >= 0)
        options.read.index = (sb_series_index){.given = true, .value = scan->index};
    sb_scan_list_close(list);
    SB_TRY(scan->path ? sb_scan_open(list->context, scan->path, &options, &list->open.scan, err)
                      : sb_scan_wrap(list->context, scan->frames, &options, &list->open.scan, err));
    list->open_index = index;
    list->open.options = list->options;
    list->open.optics = sb_scan_settings(list->open.scan, list->options).optics;
    return SB_OK;
}

sb_status sb_scan_list_blame(sb_scan_list *list, size_t index, sb_status status, const sb_error *err)
{
    if ((status == SB_BAD_INPUT || status == SB_INCOMPLETE) && (list->scans[index].failure = strdup(err->message)))
        list->failures++;
    return status;
}

static sb_status load(sb_scan_list *list, size_t index, sb_error *err)
{
    sb_job *job = &list->open;
    SB_TRY(sb_scan_list_open(list, index, err));
    SB_TRY(sb_check_job(job, err));
    SB_TRY(sb_measure_in_order(job->scan, job->options, false, &job->optics, &job->measured, err));
    const double radius_px = job->optics.semiangle_mrad / job->optics.detector_step_mrad;
    list->radius_px = list->radius_px > 0 ? list->radius_px : radius_px;
    if (fabs(radius_px / list->radius_px - 1) > SAME_RADIUS)
        return sb_fail(err, SB_BAD_INPUT, "its disk is %.1f pixels in radius, and the first scan's %.1f", radius_px,
                       list->radius_px);
    list->scans[index].dose = sb_measure_dose(job->scan, &job->measured, &job->optics);
    return sb_bright_field_of(&job->measured, job->measured.region, &job->optics, &job->direct.bright, err);
}

sb_status sb_scan_list_load(sb_scan_list *list, size_t index, sb_error *err)
{
    if (list->open.direct.bright.pixels && list->open_index == index)
        return SB_OK;
    const sb_status status = sb_scan_list_blame(list, index, load(list, index, err), err);
    if (status != SB_OK)
        sb_scan_list_close(list);
    return status;
}

static bool differ(double a, double b)
{
    return fabs(a / b - 1) > SAME_SETTING;
}

static sb_status check_alike(sb_scan_list *list, const char *name, sb_error *err)
{
    const sb_scan_info *info = sb_scan_describe(list->open.scan), *first = &list->info;
    const sb_optics *optics = &list->open.optics, *usual = &list->optics;
    if (first->scan[0] == 0) {
        list->info = *info;
        list->optics = *optics;
    }
    if (memcmp(info->scan, first->scan, sizeof info->scan) != 0 ||
        memcmp(info->detector, first->detector, sizeof info->detector) != 0)
        return sb_fail(err, SB_BAD_OPTION,
                       "%s has %d x %d positions of %d x %d pixels, but the first scan %d x %d of %d x %d; give only "
                       "scans that are alike",
                       name, info->scan[0], info->scan[1], info->detector[0], info->detector[1], first->scan[0],
                       first->scan[1], first->detector[0], first->detector[1]);
    if (differ(optics->voltage_kV, usual->voltage_kV) || differ(optics->semiangle_mrad, usual->semiangle_mrad) ||
        differ(optics->scan_step_A[0], usual->scan_step_A[0]) || differ(optics->scan_step_A[1], usual->scan_step_A[1]))
        return sb_fail(err, SB_BAD_OPTION,
                       "%s has %g kV, %g mrad and steps of %g angstroms, but the first scan %g, %g and %g; give only "
                       "scans that are alike",
                       name, optics->voltage_kV, optics->semiangle_mrad, optics->scan_step_A[0], usual->voltage_kV,
                       usual->semiangle_mrad, usual->scan_step_A[0]);
    return SB_OK;
}

/* Returns whether the open scan is new. Any file of a set names the set, so *.h5 names it several times. */
static bool note_files(sb_scan_list *list)
{
    const char *const *files = sb_scan_files(list->open.scan);
    if (files && *files && list->scans[list->open_index].path && json_object_get(list->files, *files))
        return false;
    for (; files && *files; files++)
        json_object_set_new_nocheck(list->files, *files, sb_json_text(*files));
    return true;
}

static sb_status add_file(sb_scan_list *list, const char *path, const sb_frame_source *frames, sb_error *err)
{
    const size_t at = list->count;
    SB_TRY(append(list, path, frames, -1, err));
    const sb_status status = sb_scan_list_open(list, at, err);
    if (status != SB_OK) { /* a damaged file is shown and left out, but a mistyped name is an error */
        if (!path || !sb_input_exists(path))
            return status;
        json_object_set_new_nocheck(list->files, path, sb_json_text(path));
        return sb_scan_list_blame(list, at, status, err) && list->scans[at].failure ? SB_OK : status;
    }
    if (!note_files(list)) {
        free(list->scans[--list->count].path);
        return SB_OK;
    }
    SB_TRY(check_alike(list, name_of(&list->scans[at]), err));
    const int scans = list->options->read.index.given ? 1 : sb_scan_describe(list->open.scan)->scans;
    list->scans[at].index = scans > 1 ? 0 : -1;
    for (int index = 1; index < scans; index++)
        SB_TRY(append(list, path, frames, index, err));
    return SB_OK;
}

static sb_status add_folder(sb_scan_list *list, const char *folder, sb_listing *listing, sb_error *err)
{
    const atomic_bool never = false;
    SB_TRY(sb_listing_add(listing, folder, "", &never, err));
    sb_listing_sort_naturally(listing);
    for (const sb_listed *file = listing->files.items; file < listing->files.items + listing->files.count; file++) {
        SB_TRY(sb_poll(&list->context->host, err));
        if (sb_stands_for_scan(&list->context->host, list->options, file->path))
            SB_TRY(add_file(list, file->path, NULL, err));
    }
    return SB_OK;
}

/* As a shell sorts a pattern's matches. Whether 1 comes before 10 depends on its locale. */
static bool is_alphabetical(const char *a, const char *b)
{
    size_t at = 0;
    while (a[at] && a[at] == b[at])
        at++;
    const bool digits[2] = {isdigit((unsigned char)a[at]), isdigit((unsigned char)b[at])};
    return digits[0] && digits[1] ? a[at] < b[at]
                                  : digits[0] != digits[1] && at > 0 && isdigit((unsigned char)a[at - 1]);
}

static int by_name_and_index(const void *first, const void *second)
{
    const sb_series_scan *a = first, *b = second;
    const int order = sb_natural_order(a->path, b->path);
    return order ? order : a->index - b->index;
}

/* scan*.npy gives 1, 10, 2, which nobody recorded. Any other order is the user's own. */
static void undo_shell_order(sb_scan_list *list)
{
    bool unsorted = false;
    for (size_t i = 1; i < list->count; i++) {
        const char *a = list->scans[i - 1].path, *b = list->scans[i].path;
        if (!a || !b || (strcmp(a, b) != 0 && !is_alphabetical(a, b)))
            return;
        unsorted |= sb_natural_order(a, b) > 0;
    }
    if (unsorted)
        qsort(list->scans, list->count, sizeof *list->scans, by_name_and_index);
    list->reordered = unsorted;
}

sb_status sb_scan_list_make(sb_scan_list *list, const sb_series_input *inputs, size_t count, sb_error *err)
{
    if (!(list->files = json_object()))
        return no_memory(err);
    for (const sb_series_input *input = inputs; input < inputs + count; input++) {
        struct stat about;
        sb_listing listing = {0};
        if (!input->path && !input->frames)
            return sb_fail(err, SB_BAD_OPTION, "an input of the series has neither a path nor frames; give one");
        const bool is_folder = input->path && stat(input->path, &about) == 0 && S_ISDIR(about.st_mode) &&
                               sb_file_role_of(input->path) == SB_FILE_OTHER;
        const sb_status status =
            is_folder ? add_folder(list, input->path, &listing, err) : add_file(list, input->path, input->frames, err);
        sb_listing_clear(&listing);
        SB_TRY(status);
    }
    sb_scan_list_close(list);
    undo_shell_order(list);
    return SB_OK;
}

void sb_scan_list_release(sb_scan_list *list)
{
    sb_scan_list_close(list);
    for (size_t index = 0; index < list->count; index++) {
        free(list->scans[index].path);
        free(list->scans[index].failure);
    }
    free(list->scans);
    json_decref(list->files);
}
