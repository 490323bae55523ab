/* Messages from a page: a line of JSON, and for a calibration its file's bytes after that. None of them names a path.
 */
#include <math.h>
#include <string.h>

#include "state.h"

enum { MOST_BRACKETS = 200 };

static sb_status take_settings(sb_viewer_page *page, json_t *settings, sb_error *err)
{
    sb_viewer *viewer = page->viewer;
    if (!json_is_object(settings))
        return sb_fail(err, SB_BAD_OPTION, "\"set\" must be an object of settings");
    sb_status worst = SB_OK;
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (settings, name, value) {
        int setting = 0;
        while (setting < SETTINGS && strcmp(name, viewer_channel_names[setting]) != 0)
            setting++;
        if (setting == SETTINGS)
            return sb_fail(err, SB_BAD_OPTION, "there is no setting \"%.40s\"; reload the page", name);
        const sb_status status = viewer_set(viewer, (viewer_channel)setting, value, err);
        /* The page knows its own value, but needs the old one back after a refusal. */
        page->seen[setting] = status == SB_OK ? viewer->frames[setting].version : 0;
        worst = status == SB_OK ? worst : status;
    }
    return worst;
}

static sb_status take_boxes(const sb_viewer *viewer, json_t *boxes, viewer_inputs *inputs, sb_error *err)
{
    if (json_array_size(boxes) < 1 || json_array_size(boxes) > MOST_BOXES)
        return sb_fail(err, SB_BAD_OPTION, "draw 1 to %d boxes to fit", MOST_BOXES);
    inputs->box_count = (int)json_array_size(boxes);
    for (int i = 0; i < inputs->box_count; i++)
        SB_TRY(viewer_parse_region(viewer, json_array_get(boxes, (size_t)i), &inputs->boxes[i], err));
    return SB_OK;
}

static sb_status start_task(sb_viewer *viewer, viewer_task task, json_t *message, sb_error *err)
{
    if (viewer->inputs.task != TASK_NONE)
        return sb_fail(err, SB_BAD_OPTION, "a fit or a save is under way; wait for it, or cancel it");
    if (!viewer_can_focus(&viewer->inputs.focus.optics))
        return sb_fail(err, SB_BAD_OPTION, "give the voltage, semiangle and scan step first, under Focus");
    if (task == TASK_FIT_BOXES)
        SB_TRY(take_boxes(viewer, json_object_get(message, "boxes"), &viewer->inputs, err));
    viewer->inputs.task = task;
    viewer->cancelled = false;
    viewer->wanted |= 1U << JOB_TASK;
    return SB_OK;
}

static sb_status send_tiff(sb_viewer_page *page, const char *name, sb_error *err)
{
    for (int channel = CHANNEL_PATTERN; name && channel <= CHANNEL_PLATE; channel++) {
        const viewer_frame *frame = &page->viewer->frames[channel];
        if (strcmp(name, viewer_channel_names[channel]) != 0 || !frame->size)
            continue;
        if (frame->preview)
            return sb_fail(err, SB_BAD_OPTION, "this is a preview; download it when the exact image has come");
        sb_image image = frame->picture;
        if (channel == CHANNEL_IMAGE || channel == CHANNEL_DARK)
            memcpy(image.pixel_A, page->viewer->inputs.focus.optics.scan_step_A, sizeof image.pixel_A);
        sb_bytes tiff;
        SB_TRY(sb_encode_tiff(&image, &tiff, err));
        free(page->file.bytes);
        page->file = viewer_pack("file", json_pack("{s:s+}", "name", name, ".tif"), tiff.data, tiff.size);
        sb_bytes_free(&tiff);
        return page->file.bytes ? SB_OK : viewer_no_memory(err);
    }
    return sb_fail(err, SB_BAD_OPTION, "there is no such picture to download yet");
}

/* Keeps `old` where the new value is unknown, and tells whether a known value was changed. */
static bool keep_unless_given(double *value, double old)
{
    *value = isnan(*value) ? old : *value;
    return fabs(*value - old) > 1e-6 * old;
}

static sb_status load_calibration(sb_viewer *viewer, const char *text, size_t bytes, sb_error *err)
{
    size_t brackets = 0; /* their count bounds the nesting in any encoding */
    for (size_t i = 0; i < bytes; i++)
        brackets += text[i] == '[' || text[i] == '{';
    if (brackets > MOST_BRACKETS)
        return sb_fail(err, SB_BAD_INPUT, "that file nests or lists too much to be a calibration.json");
    sb_settings focus = viewer->inputs.focus;
    const sb_optics old = focus.optics;
    sb_optics *optics = &focus.optics;
    SB_TRY(sb_calibration_parse(text, bytes, "the calibration", optics, err));
    bool changed = keep_unless_given(&optics->voltage_kV, old.voltage_kV);
    changed |= keep_unless_given(&optics->semiangle_mrad, old.semiangle_mrad);
    changed |= keep_unless_given(&optics->scan_step_A[0], old.scan_step_A[0]);
    changed |= keep_unless_given(&optics->scan_step_A[1], old.scan_step_A[1]);
    SB_TRY(viewer_set_focus(viewer, &focus, err));
    const char *message = changed ? "The calibration is loaded. Its voltage, semiangle or scan step differs from what "
                                    "this scan had; check them under Microscope."
                                  : "The calibration is loaded.";
    viewer_put(viewer, CHANNEL_NOTICE, viewer_pack("notice", viewer_notice(changed, message), NULL, 0));
    return SB_OK;
}

static sb_status take_other_branch(sb_viewer *viewer, sb_error *err)
{
    sb_settings focus = viewer->inputs.focus;
    const sb_optics shown = viewer_shown_optics(&focus.optics);
    focus.optics = sb_optics_other_branch(&shown);
    return viewer_set_focus(viewer, &focus, err);
}

static sb_status act(sb_viewer_page *page, json_t *message, const char *attached, size_t attached_bytes, sb_error *err)
{
    static const char *const TASKS[] = {[TASK_FIT] = "fit", "fit-boxes",   "multislice",
                                        "save-multislice",  "save-result", "save-calibration"};
    const char *action = json_string_value(json_object_get(message, "do"));
    if (!action)
        return sb_fail(err, SB_BAD_OPTION, "\"do\" must name an action");
    for (int task = TASK_FIT; task <= TASK_SAVE_CALIBRATION; task++)
        if (strcmp(action, TASKS[task]) == 0)
            return start_task(page->viewer, (viewer_task)task, message, err);
    if (strcmp(action, "download") == 0)
        return send_tiff(page, json_string_value(json_object_get(message, "picture")), err);
    if (strcmp(action, "load-calibration") == 0)
        return load_calibration(page->viewer, attached, attached_bytes, err);
    if (strcmp(action, "other-branch") == 0)
        return take_other_branch(page->viewer, err);
    if (strcmp(action, "cancel") != 0)
        return sb_fail(err, SB_BAD_OPTION, "there is no action \"%.40s\"; reload the page", action);
    page->viewer->cancelled = true;
    return SB_OK;
}

static sb_status follow(sb_viewer_page *page, json_t *message, const char *attached, size_t attached_bytes,
                        sb_error *err)
{
    json_t *settings = NULL, *action = NULL, *argument = NULL;
    double number = (double)page->heard, drawn = 0;
    int moving = 0;
    json_error_t why;
    if (json_unpack_ex(message, &why, JSON_STRICT, "{s?F,s?F,s?o,s?b,s?o,s?o,s?o}", "number", &number, "drawn", &drawn,
                       "set", &settings, "moving", &moving, "do", &action, "boxes", &argument, "picture", &argument))
        return sb_fail(err, SB_BAD_OPTION, "a message is malformed (%s); reload the page", why.text);
    page->heard = (json_int_t)fmin(fmax(number, 0), 1e15);
    page->in_flight -= (int)fmin(fmax(drawn, 0), page->in_flight);
    if (json_object_get(settings, "focus"))
        page->viewer->inputs.moving = moving;
    if (settings)
        SB_TRY(take_settings(page, settings, err));
    return action ? act(page, message, attached, attached_bytes, err) : SB_OK;
}

/* A bucket that holds one second's messages. */
static bool within_rate(sb_viewer_page *page)
{
    const double now_s = sb_now_s();
    page->allowance += (now_s - page->allowance_at_s) * SB_VIEWER_MESSAGES_PER_S;
    page->allowance = fmin(page->allowance, SB_VIEWER_MESSAGES_PER_S);
    page->allowance_at_s = now_s;
    if (page->allowance < 1)
        return false;
    page->allowance--;
    return true;
}

static sb_status take_message(sb_viewer_page *page, const char *text, size_t bytes, sb_error *err)
{
    if (!within_rate(page)) {
        page->in_flight = 0; /* the dropped message may have been the answer that the refusal must wait for */
        return sb_fail(err, SB_BAD_OPTION, "over %d messages came in a second, and some were dropped; reload",
                       SB_VIEWER_MESSAGES_PER_S);
    }
    if (bytes > SB_VIEWER_MESSAGE_BYTES)
        return sb_fail(err, SB_BAD_OPTION, "a message or file is over the limit of %d KiB; choose a smaller one",
                       SB_VIEWER_MESSAGE_BYTES >> 10);
    const char *line_end = memchr(text, '\n', bytes), *attached = line_end ? line_end + 1 : text + bytes;
    if (sb_json_nests_deeper(text, (size_t)(attached - text), VIEWER_NESTING))
        return sb_fail(err, SB_BAD_OPTION, "a message is malformed: it nests over %d deep", VIEWER_NESTING);
    json_error_t why;
    json_t *message = json_loadb(text, (size_t)(attached - text), JSON_DECODE_INT_AS_REAL, &why);
    if (!message)
        return sb_fail(err, SB_BAD_OPTION, "a message is malformed (%s); reload the page", why.text);
    const sb_status status = follow(page, message, attached, (size_t)(text + bytes - attached), err);
    json_decref(message);
    return status;
}

void sb_viewer_receive(sb_viewer_page *page, const void *message, size_t bytes)
{
    sb_viewer *viewer = page->viewer;
    sb_error err;
    pthread_mutex_lock(&viewer->lock);
    if (!viewer->stopping && take_message(page, bytes ? message : "", bytes, &err) != SB_OK) {
        free(page->refusal.bytes);
        page->refusal = viewer_pack("notice", viewer_notice(true, err.message), NULL, 0);
    }
    pthread_cond_broadcast(&viewer->news);
    pthread_cond_broadcast(&viewer->work);
    pthread_mutex_unlock(&viewer->lock);
}
