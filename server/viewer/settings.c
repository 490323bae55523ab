/* Settings between JSON and the library's types. */
#include <math.h>
#include <string.h>

#include "state.h"

static const char *const KINDS[] = {"point", "disk", "annulus", "rectangle", "all", NULL};
static const char *const TABS[] = {"explore", "focus", "depth", NULL};
static const char *const PREVIEWS[] = {"quick", "whole", NULL};
static const char *const LINED[] = {"pattern", "image", "phase", "fft", "transform", "dark", "slice", NULL};
static const char *const BESIDE[] = {"nothing", "dark", NULL};
const char *const viewer_signal_names[] = {"sum", "com", "divergence", "icom", NULL};
enum { KIND_ALL = SB_SHAPE_RECTANGLE + 1, MOST_UPSAMPLE = 8 };

static sb_status choose(const char *text, const char *const *choices, int *choice, sb_error *err)
{
    for (*choice = 0; text && choices[*choice]; ++*choice)
        if (strcmp(text, choices[*choice]) == 0)
            return SB_OK;
    return sb_fail(err, SB_BAD_OPTION, "a setting is malformed (a name such as \"%s\" is needed); reload the page",
                   choices[0]);
}

static sb_status malformed(const json_error_t *why, sb_error *err)
{
    return sb_fail(err, SB_BAD_OPTION, "a setting is malformed (%s); reload the page", why->text);
}

static bool is_whole(double value, double low, double high)
{
    return value >= low && value <= high && value == floor(value);
}

static sb_status parse_shape(json_t *value, const int size[2], sb_shape *shape, bool *all, sb_error *err)
{
    const char *name = NULL;
    int kind = 0;
    json_error_t why;
    if (json_unpack_ex(value, &why, JSON_STRICT, "{s:s,s:[FF],s:F,s:F,s:[FF]}", "kind", &name, "center",
                       &shape->center[0], &shape->center[1], "radius", &shape->radius, "inner_radius",
                       &shape->inner_radius, "half_size", &shape->half_size[0], &shape->half_size[1]))
        return malformed(&why, err);
    SB_TRY(choose(name, KINDS, &kind, err));
    const double lengths[] = {shape->radius, shape->inner_radius, shape->half_size[0], shape->half_size[1]};
    bool sound = all || kind != KIND_ALL;
    for (int i = 0; i < 4; i++)
        sound &= lengths[i] >= 0 && lengths[i] <= 1e6 && shape->center[i % 2] >= 0 &&
                 shape->center[i % 2] <= size[i % 2] - 1;
    if (!sound)
        return sb_fail(err, SB_BAD_OPTION, "a shape needs a centre on its picture, and sizes from 0 to 1e6");
    if (all)
        *all = kind == KIND_ALL;
    shape->kind = kind == KIND_ALL ? SB_SHAPE_POINT : (sb_shape_kind)kind;
    return SB_OK;
}

json_t *viewer_shape_json(const sb_shape *shape)
{
    return json_pack("{s:s,s:[ff],s:f,s:f,s:[ff]}", "kind", KINDS[shape->kind], "center", shape->center[0],
                     shape->center[1], "radius", shape->radius, "inner_radius", shape->inner_radius, "half_size",
                     shape->half_size[0], shape->half_size[1]);
}

static sb_status parse_line(json_t *value, viewer_inputs *inputs, sb_error *err)
{
    inputs->line_on = CHANNELS;
    if (json_is_null(value))
        return SB_OK;
    const char *name = NULL;
    int picture = 0;
    double(*line)[2] = inputs->line;
    json_error_t why;
    if (json_unpack_ex(value, &why, JSON_STRICT, "{s:s,s:[FF],s:[FF]}", "on", &name, "from", &line[0][0], &line[0][1],
                       "to", &line[1][0], &line[1][1]))
        return malformed(&why, err);
    for (int i = 0; i < 4; i++)
        line[i / 2][i % 2] = fmin(fmax(line[i / 2][i % 2], 0), 1);
    SB_TRY(choose(name, LINED, &picture, err));
    inputs->line_on = (viewer_channel)(CHANNEL_PATTERN + picture);
    return SB_OK;
}

static sb_status parse_signal(json_t *value, viewer_inputs *inputs, sb_error *err)
{
    const char *name = NULL;
    int kind = 0, fft = 0;
    json_error_t why;
    if (json_unpack_ex(value, &why, JSON_STRICT, "{s:s,s:b}", "kind", &name, "fft", &fft))
        return malformed(&why, err);
    SB_TRY(choose(name, viewer_signal_names, &kind, err));
    inputs->signal = (viewer_signal)kind;
    inputs->transform_shown = fft;
    return SB_OK;
}

static sb_status parse_pick(json_t *value, viewer_pick *pick, sb_error *err)
{
    json_error_t why;
    *pick = (viewer_pick){.any = !json_is_null(value)};
    if (pick->any && json_unpack_ex(value, &why, JSON_STRICT, "{s:[FF],s:F}", "per_A", &pick->per_A[0], &pick->per_A[1],
                                    "within", &pick->within_per_A))
        return malformed(&why, err);
    return SB_OK;
}

sb_status viewer_parse_region(const sb_viewer *viewer, json_t *value, sb_region *region, sb_error *err)
{
    const int *scan = viewer->info.scan;
    double ends[2][2];
    bool sound = json_unpack(value, "[FFFF!]", &ends[0][0], &ends[0][1], &ends[1][0], &ends[1][1]) == 0;
    for (int axis = 0; axis < 2 && sound; axis++)
        sound = is_whole(ends[axis][0], 0, scan[axis]) && is_whole(ends[axis][1], ends[axis][0] + 1, scan[axis]);
    if (!sound)
        return sb_fail(err, SB_BAD_OPTION, "a region must lie within the scan's 0:%d,0:%d", scan[0], scan[1]);
    for (int axis = 0; axis < 2; axis++) {
        region->first[axis] = (int)ends[axis][0];
        region->size[axis] = (int)(ends[axis][1] - ends[axis][0]);
    }
    return SB_OK;
}

/* Every number is a real here, as in a page's messages, so that json_equal() can compare the two. */
json_t *viewer_region_json(const sb_region *region)
{
    if (!region->size[0])
        return json_null();
    return json_pack("[ffff]", (double)region->first[0], (double)(region->first[0] + region->size[0]),
                     (double)region->first[1], (double)(region->first[1] + region->size[1]));
}

json_t *viewer_optics_json(const sb_optics *optics)
{
    sb_bytes text;
    sb_error err;
    if (sb_calibration_format(optics, &text, &err) != SB_OK)
        return NULL;
    json_t *calibration = json_loadb(text.data, text.size, JSON_DECODE_INT_AS_REAL, NULL);
    sb_bytes_free(&text);
    return calibration;
}

json_t *viewer_methods_json(void)
{
    json_t *methods = json_array();
    for (sb_method method = 0; sb_method_name(method); method++)
        if (sb_method_is_direct(method))
            json_array_append_new(methods, json_pack("{s:s,s:b}", "name", sb_method_name(method), "in_radians",
                                                     sb_method_is_in_radians(method)));
    return methods;
}

static sb_status choose_method(const char *name, sb_method *method, sb_error *err)
{
    for (*method = 0; sb_method_name(*method); ++*method)
        if (sb_method_is_direct(*method) && strcmp(name, sb_method_name(*method)) == 0)
            return SB_OK;
    return sb_fail(err, SB_BAD_OPTION, "a setting is malformed (a method such as \"ssb\" is needed); reload the page");
}

json_t *viewer_focus_json(const sb_settings *focus)
{
    return json_pack("{s:o,s:s,s:f,s:o}", "calibration", viewer_optics_json(&focus->optics), "method",
                     sb_method_name(focus->method), "upsample", (double)focus->upsample, "region",
                     viewer_region_json(&focus->region));
}

static sb_status parse_focus(const sb_viewer *viewer, json_t *value, sb_settings *focus, sb_error *err)
{
    json_t *calibration = NULL, *region = NULL;
    const char *name = NULL;
    double upsample = 0;
    sb_method method = SB_METHOD_SSB;
    json_error_t why;
    if (json_unpack_ex(value, &why, JSON_STRICT, "{s:o,s:s,s:F,s:o}", "calibration", &calibration, "method", &name,
                       "upsample", &upsample, "region", &region))
        return malformed(&why, err);
    SB_TRY(choose_method(name, &method, err));
    if (!is_whole(upsample, 0, MOST_UPSAMPLE))
        return sb_fail(err, SB_BAD_OPTION, "upsampling must be 1 to %d, or 0 for auto", MOST_UPSAMPLE);
    *focus = (sb_settings){.method = method, .upsample = (int)upsample};
    if (!json_is_null(region))
        SB_TRY(viewer_parse_region(viewer, region, &focus->region, err));
    char *text = json_dumps(calibration, JSON_COMPACT | JSON_ENCODE_ANY);
    const sb_status status =
        text ? sb_calibration_parse(text, strlen(text), "that value was not taken", &focus->optics, err)
             : viewer_no_memory(err);
    free(text);
    return status;
}

static sb_status parse(const sb_viewer *viewer, viewer_channel setting, json_t *value, viewer_inputs *inputs,
                       sb_error *err)
{
    int choice = 0;
    switch (setting) {
    case SETTING_TAB:
        SB_TRY(choose(json_string_value(value), TABS, &choice, err));
        inputs->focus_shown = choice == 1;
        return SB_OK;
    case SETTING_PREVIEWS:
        SB_TRY(choose(json_string_value(value), PREVIEWS, &choice, err));
        inputs->whole_previews = choice;
        return SB_OK;
    case SETTING_BESIDE:
        SB_TRY(choose(json_string_value(value), BESIDE, &choice, err));
        inputs->dark_shown = choice;
        return SB_OK;
    case SETTING_SIGNAL:
        return parse_signal(value, inputs, err);
    case SETTING_PICK:
        return parse_pick(value, &inputs->pick, err);
    case SETTING_DEPTH:
        if (!json_is_null(value) && !(json_is_number(value) && is_whole(json_number_value(value), 0, 1e6)))
            return sb_fail(err, SB_BAD_OPTION, "a setting is malformed (a slice's number is needed); reload the page");
        inputs->slice = json_is_null(value) ? -1 : (int)json_number_value(value);
        return SB_OK;
    case SETTING_DETECTOR:
        return parse_shape(value, viewer->info.detector, &inputs->detector, NULL, err);
    case SETTING_POSITIONS:
        return parse_shape(value, viewer->info.scan, &inputs->positions, &inputs->all_positions, err);
    case SETTING_LINE:
        return parse_line(value, inputs, err);
    case SETTING_FOCUS:
        return parse_focus(viewer, value, &inputs->focus, err);
    default:
        return SB_OK;
    }
}

sb_optics viewer_shown_optics(const sb_optics *given)
{
    sb_optics optics = *given;
    optics.flip = optics.flip > 0;
    optics.rotation_deg = isnan(optics.rotation_deg) ? 0 : optics.rotation_deg;
    sb_optics_zero_unknown(&optics);
    return optics;
}

bool viewer_can_focus(const sb_optics *optics)
{
    return isfinite(optics->voltage_kV + optics->semiangle_mrad + optics->scan_step_A[0] + optics->scan_step_A[1]);
}

void viewer_want_focus(sb_viewer *viewer)
{
    const unsigned quick = 1U << JOB_SESSION | 1U << JOB_PREVIEW,
                   slow = 1U << JOB_SPOT | 1U << JOB_EXACT | 1U << JOB_LOSS;
    viewer->wanted &= ~(quick | slow);
    if (viewer->inputs.focus_shown && viewer_can_focus(&viewer->inputs.focus.optics))
        viewer->wanted |= viewer->inputs.moving ? quick : quick | slow;
    pthread_cond_broadcast(&viewer->work);
}

/* Asks for the pictures of the counts that a setting has outdated. The centre of mass depends on the focus too. */
static void want_counts(sb_viewer *viewer, viewer_channel setting)
{
    const viewer_inputs *inputs = &viewer->inputs;
    const bool turned =
        (setting == SETTING_TAB || setting == SETTING_FOCUS) && inputs->signal != SIGNAL_SUM && !inputs->focus_shown;
    if (viewer->settings[SETTING_DETECTOR] && (setting == SETTING_DETECTOR || setting == SETTING_SIGNAL || turned))
        viewer->wanted |= 1U << JOB_IMAGE;
    if (setting == SETTING_POSITIONS)
        viewer->wanted |= 1U << JOB_PATTERN;
    if (setting == SETTING_BESIDE && inputs->dark_shown)
        viewer->wanted |= 1U << JOB_DARK;
    pthread_cond_broadcast(&viewer->work);
}

sb_status viewer_set(sb_viewer *viewer, viewer_channel setting, json_t *value, sb_error *err)
{
    viewer_inputs inputs = viewer->inputs;
    if (!value)
        return viewer_no_memory(err);
    SB_TRY(parse(viewer, setting, value, &inputs, err));
    viewer->inputs = inputs;
    json_decref(viewer->settings[setting]);
    viewer->settings[setting] = json_deep_copy(value);
    viewer_put(viewer, setting, viewer_pack(viewer_channel_names[setting], json_incref(value), NULL, 0));
    if (setting == SETTING_TAB || setting == SETTING_FOCUS || setting == SETTING_PICK)
        viewer_want_focus(viewer);
    if (setting == SETTING_DEPTH)
        viewer->wanted |= 1U << JOB_SLICE;
    if (setting == SETTING_LINE)
        viewer_put_profile(viewer);
    want_counts(viewer, setting);
    return SB_OK;
}

sb_status viewer_set_focus(sb_viewer *viewer, const sb_settings *focus, sb_error *err)
{
    json_t *value = viewer_focus_json(focus);
    viewer->inputs.moving = false;
    const sb_status status = viewer_set(viewer, SETTING_FOCUS, value, err);
    json_decref(value);
    return status;
}
