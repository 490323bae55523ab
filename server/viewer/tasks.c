/* Fits and saves. Each is a call of sb_reconstruct(), so its numbers are the command's. */
#include <limits.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "state.h"

sb_status viewer_reconstruct(sb_viewer *viewer, const sb_settings *settings, bool fit, sb_result **result,
                             sb_error *err)
{
    sb_options *options = NULL;
    SB_TRY(sb_options_create(viewer->options, &options, err));
    sb_options_set_settings(options, settings, fit);
    sb_status status = sb_reconstruct(viewer->scan, options, result, err);
    if (status == SB_NO_MEMORY && viewer->worker.session) {
        viewer_close_session(viewer);
        status = sb_reconstruct(viewer->scan, options, result, err);
    }
    sb_options_destroy(options);
    return status;
}

/* A fit owes nothing to where the sliders were left. A part of the scan starts from the whole's fit, if that was
 * trusted, so that the two are on the same branch. */
sb_settings viewer_fit_start(const sb_viewer *viewer, const sb_region *region)
{
    const viewer_worker *worker = &viewer->worker;
    const sb_optics *shown = &worker->inputs.focus.optics;
    sb_settings start = worker->inputs.focus;
    start.region = *region;
    start.optics = region->size[0] && viewer_can_focus(&worker->trusted) ? worker->trusted : viewer->start.optics;
    start.optics.voltage_kV = shown->voltage_kV;
    start.optics.semiangle_mrad = shown->semiangle_mrad;
    memcpy(start.optics.scan_step_A, shown->scan_step_A, sizeof shown->scan_step_A);
    return start;
}

static sb_settings fitted_settings(sb_settings start, const sb_result *fit)
{
    start.optics = *sb_result_optics(fit);
    return start;
}

static json_t *fit_json(const sb_settings *start, const sb_result *fit)
{
    const sb_settings focus = fitted_settings(*start, fit);
    return json_pack("{s:o,s:o}", "focus", viewer_focus_json(&focus), "record",
                     json_loads(sb_result_json(fit), 0, NULL));
}

static sb_status fit_shown(sb_viewer *viewer, sb_error *err)
{
    viewer_worker *worker = &viewer->worker;
    const sb_settings start = viewer_fit_start(viewer, &worker->inputs.focus.region);
    sb_result *fit = NULL;
    SB_TRY(viewer_reconstruct(viewer, &start, true, &fit, err));
    const sb_settings focus = fitted_settings(start, fit);
    if (!focus.region.size[0])
        worker->trusted = sb_result_trusted(fit) ? focus.optics : sb_optics_unknown();
    sb_result_destroy(worker->fit);
    json_decref(worker->fit_focus);
    worker->fit = fit;
    worker->fit_start = start.optics;
    worker->fit_focus = viewer_focus_json(&focus);
    viewer_publish(viewer, CHANNEL_FIT, fit_json(&start, fit));
    pthread_mutex_lock(&viewer->lock);
    const sb_status status = viewer_set_focus(viewer, &focus, err);
    pthread_mutex_unlock(&viewer->lock);
    return status;
}

/* A box that cannot be fitted fails alone. */
static sb_status fit_boxes(sb_viewer *viewer, sb_error *err)
{
    const viewer_inputs *inputs = &viewer->worker.inputs;
    json_t *rows = json_array();
    sb_status status = SB_OK;
    for (int box = 0; box < inputs->box_count; box++) {
        const sb_settings start = viewer_fit_start(viewer, &inputs->boxes[box]);
        sb_result *fit = NULL;
        status = viewer_reconstruct(viewer, &start, true, &fit, err);
        if (status == SB_CANCELLED)
            break;
        json_t *outcome = fit ? fit_json(&start, fit) : sb_json_text(err->message);
        json_array_append_new(
            rows, json_pack("{s:o,s:o}", "region", viewer_region_json(&start.region), fit ? "fit" : "error", outcome));
        sb_result_destroy(fit);
        viewer_publish(viewer, CHANNEL_REGIONS, json_incref(rows));
    }
    json_decref(rows);
    return status == SB_CANCELLED ? status : SB_OK;
}

static bool is_same_member(json_t *a, json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

/* For another kind of image from the fit's optics, the fit is repeated, so that its error bars and verdict are saved.
 * Either way the result has the optics that the sliders show. */
static sb_status reconstruct_shown(sb_viewer *viewer, sb_result **result, sb_error *err)
{
    const viewer_worker *worker = &viewer->worker;
    sb_settings settings = worker->inputs.focus;
    if (is_same_member(worker->setting, worker->fit_focus, "calibration") &&
        is_same_member(worker->setting, worker->fit_focus, "region")) {
        settings.optics = worker->fit_start;
        SB_TRY(viewer_reconstruct(viewer, &settings, true, result, err));
        json_t *again = viewer_optics_json(sb_result_optics(*result));
        const bool repeated = json_equal(again, json_object_get(worker->setting, "calibration"));
        json_decref(again);
        if (repeated)
            return SB_OK;
        sb_result_destroy(*result);
    }
    settings.optics = viewer_shown_optics(&worker->inputs.focus.optics);
    return viewer_reconstruct(viewer, &settings, false, result, err);
}

/* The first of result-1, result-2 and so on that is free, so that no save replaces another. */
static sb_status choose_path(const char *folder, bool whole, char path[PATH_MAX], sb_error *err)
{
    struct stat found;
    for (int number = 1;; number++) {
        if (snprintf(path, PATH_MAX, whole ? "%s/result-%d" : "%s/calibration-%d.json", folder, number) >= PATH_MAX)
            return sb_fail(err, SB_IO, "the output folder's path is too long; start with another");
        if (lstat(path, &found) != 0)
            return SB_OK;
    }
}

static sb_status write_result(sb_viewer *viewer, const sb_result *result, bool whole, sb_error *err)
{
    char path[PATH_MAX], message[PATH_MAX + 16];
    SB_TRY(choose_path(viewer->folder, whole, path, err));
    const char *text = sb_result_json(result);
    mkdir(viewer->folder, 0777); /* if this fails, the write says why */
    SB_TRY(whole ? sb_result_save_in(viewer->context, result, path, false, err)
                 : sb_save_bytes(text, strlen(text), &(sb_target){.path = path}, err));
    snprintf(message, sizeof message, "Saved %s", path);
    viewer_publish(viewer, CHANNEL_NOTICE, viewer_notice(false, message));
    return SB_OK;
}

static sb_status save(sb_viewer *viewer, bool whole, sb_error *err)
{
    if (json_equal(viewer->worker.setting, viewer->worker.fit_focus))
        return write_result(viewer, viewer->worker.fit, whole, err);
    sb_result *result = NULL;
    SB_TRY(reconstruct_shown(viewer, &result, err));
    const sb_status status = write_result(viewer, result, whole, err);
    sb_result_destroy(result);
    return status;
}

sb_status viewer_run_task(sb_viewer *viewer, sb_error *err)
{
    const viewer_task task = viewer->worker.inputs.task;
    if (task == TASK_FIT)
        return fit_shown(viewer, err);
    if (task == TASK_MULTISLICE)
        return viewer_run_multislice(viewer, err);
    if (task == TASK_SAVE_MULTISLICE)
        return viewer->worker.multislice
                   ? write_result(viewer, viewer->worker.multislice, true, err)
                   : sb_fail(err, SB_BAD_OPTION, "there are no slices to save; run multislice to its end first");
    return task == TASK_FIT_BOXES ? fit_boxes(viewer, err) : save(viewer, task == TASK_SAVE_RESULT, err);
}
