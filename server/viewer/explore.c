/* Loading the scan, and the pictures that come straight from its counts. */
#include <math.h>
#include <string.h>

#include "state.h"

enum { TRANSFORM_SIDE = 512 };

static size_t area(const int size[2])
{
    return (size_t)size[0] * (size_t)size[1];
}

/* Gives a shape the sizes that its other kinds will start from. */
static sb_shape with_spare_sizes(sb_shape shape, double radius)
{
    if (shape.kind != SB_SHAPE_ANNULUS)
        shape.inner_radius = round(radius / 2);
    shape.half_size[0] = shape.half_size[1] = ceil(radius / 2);
    return shape;
}

static sb_status set_first_shapes(sb_viewer *viewer, const sb_shape *detector, sb_error *err)
{
    const int *scan = viewer->info.scan, middle[2] = {scan[0] / 2, scan[1] / 2};
    const double radius = ceil(fmin(scan[0], scan[1]) / 8);
    const sb_shape circle =
        with_spare_sizes((sb_shape){.center = {middle[0], middle[1]}, .radius = radius}, 2 * radius);
    json_t *shapes[] = {viewer_shape_json(detector), viewer_shape_json(&circle)};
    json_object_set_new(shapes[1], "kind", json_string("all"));
    sb_status status = SB_OK;
    pthread_mutex_lock(&viewer->lock);
    for (int i = 0; i < 2; i++) {
        if (status == SB_OK && !viewer->settings[SETTING_DETECTOR + i])
            status = viewer_set(viewer, (viewer_channel)(SETTING_DETECTOR + i), shapes[i], err);
        json_decref(shapes[i]);
    }
    pthread_mutex_unlock(&viewer->lock);
    return status;
}

sb_status viewer_load(sb_viewer *viewer, sb_error *err)
{
    const int *size = viewer->info.detector;
    double center[2], radius = 0;
    SB_TRY(sb_scan_load(viewer->scan, err));
    const sb_status found = sb_scan_find_disk(viewer->scan, center, &radius, err);
    if (found == SB_BAD_INPUT) { /* a scan without a disk can still be explored */
        radius = fmin(size[0], size[1]) / 4;
        const sb_shape middle = with_spare_sizes(
            (sb_shape){.kind = SB_SHAPE_DISK, .center = {(size[0] - 1) / 2.0, (size[1] - 1) / 2.0}, .radius = radius},
            radius);
        return set_first_shapes(viewer, &middle, err);
    }
    SB_TRY(found);
    sb_shape bright, dark;
    SB_TRY(sb_scan_field_shape(viewer->scan, false, &bright, err));
    SB_TRY(sb_scan_field_shape(viewer->scan, true, &dark, err));
    bright = with_spare_sizes(bright, radius);
    dark = with_spare_sizes(dark, radius);
    viewer_publish(viewer, CHANNEL_DISK,
                   json_pack("{s:[ff],s:f,s:o,s:o}", "center", center[0], center[1], "radius", radius, "bright",
                             viewer_shape_json(&bright), "dark", viewer_shape_json(&dark)));
    return set_first_shapes(viewer, &bright, err);
}

static json_t *header(const sb_viewer *viewer, size_t count)
{
    return json_pack("{s:I,s:O?}", "count", (json_int_t)count, "of", viewer->worker.setting);
}

/* Its pixels are one scan step long, since the page may learn the step's length later. */
static sb_image scan_image(const sb_viewer *viewer, const float *values)
{
    return (sb_image){.values = values, .size = {viewer->info.scan[0], viewer->info.scan[1]}, .pixel_A = {1, 1}};
}

/* Over the worker's mask, into its values. */
static sb_status sum_detector(sb_viewer *viewer, sb_error *err)
{
    viewer_worker *worker = &viewer->worker;
    const sb_scan_info *info = &viewer->info;
    SB_TRY(sb_scan_detector_sum(viewer->scan, worker->mask, worker->sums, err));
    for (size_t i = 0; i < area(info->scan); i++)
        worker->values[i] = info->type >= SB_FLOAT32 ? (float)((const double *)worker->sums)[i]
                            : info->type >= SB_INT8  ? (float)((const int64_t *)worker->sums)[i]
                                                     : (float)((const uint64_t *)worker->sums)[i];
    return SB_OK;
}

static sb_status publish_transform(sb_viewer *viewer, const float *values, sb_error *err)
{
    const sb_image image = scan_image(viewer, values);
    if (!viewer->worker.inputs.transform_shown)
        return SB_OK;
    return viewer_publish_fft(viewer, CHANNEL_TRANSFORM, &image, TRANSFORM_SIDE, false, json_object(), err);
}

/* The colour wheel gets the length and both parts. A vector has no one transform, so its divergence stands in. */
static sb_status draw_com(sb_viewer *viewer, size_t count, float *images, sb_error *err)
{
    static const sb_com_image SHOWN[] = {
        [SIGNAL_COM] = SB_COM_SIZE, [SIGNAL_DIVERGENCE] = SB_COM_DIVERGENCE, [SIGNAL_ICOM] = SB_COM_INTEGRAL};
    const viewer_inputs *inputs = &viewer->worker.inputs;
    const size_t positions = area(viewer->info.scan);
    const bool wheel = inputs->signal == SIGNAL_COM;
    bool calibrated = false;
    SB_TRY(sb_scan_com_images(viewer->scan, viewer->worker.mask, &inputs->focus.optics, images, &calibrated, err));
    sb_image image = scan_image(viewer, images + SHOWN[inputs->signal] * positions);
    image.slices = wheel ? SB_COM_COLUMN + 1 : 0;
    json_t *about = header(viewer, count);
    json_object_set_new(about, "com",
                        json_pack("{s:s,s:b,s:b}", "kind", viewer_signal_names[inputs->signal], "calibrated",
                                  calibrated, "oriented", !isnan(inputs->focus.optics.rotation_deg)));
    viewer_publish_picture(viewer, CHANNEL_IMAGE, &image, false, about);
    return publish_transform(viewer, wheel ? images + SB_COM_DIVERGENCE * positions : image.values, err);
}

sb_status viewer_draw_image(sb_viewer *viewer, sb_error *err)
{
    viewer_worker *worker = &viewer->worker;
    const size_t count = sb_scan_shape_mask(viewer->scan, &worker->inputs.detector, worker->mask);
    if (worker->inputs.signal != SIGNAL_SUM) {
        float *images = malloc(SB_COM_IMAGES * area(viewer->info.scan) * sizeof *images);
        const sb_status status = images ? draw_com(viewer, count, images, err) : viewer_no_memory(err);
        free(images);
        return status;
    }
    SB_TRY(sum_detector(viewer, err));
    const sb_image image = scan_image(viewer, worker->values);
    viewer_publish_picture(viewer, CHANNEL_IMAGE, &image, false, header(viewer, count));
    return publish_transform(viewer, worker->values, err);
}

sb_status viewer_draw_dark(sb_viewer *viewer, sb_error *err)
{
    sb_shape shape;
    SB_TRY(sb_scan_field_shape(viewer->scan, true, &shape, err));
    const size_t count = sb_scan_shape_mask(viewer->scan, &shape, viewer->worker.mask);
    SB_TRY(sum_detector(viewer, err));
    const sb_image image = scan_image(viewer, viewer->worker.values);
    viewer_publish_picture(viewer, CHANNEL_DARK, &image, false, header(viewer, count));
    return SB_OK;
}

sb_status viewer_draw_pattern(sb_viewer *viewer, sb_error *err)
{
    viewer_worker *worker = &viewer->worker;
    const sb_scan_info *info = &viewer->info;
    const bool all = worker->inputs.all_positions;
    const size_t count = all ? area(info->scan) : sb_shape_mask(&worker->inputs.positions, info->scan, worker->mask);
    double *pattern = worker->sums;
    if (count == 1 && !all) {
        const int at = (int)((uint8_t *)memchr(worker->mask, 1, area(info->scan)) - worker->mask);
        SB_TRY(sb_scan_pattern(viewer->scan, at / info->scan[1], at % info->scan[1], pattern, err));
    } else {
        SB_TRY(sb_scan_mean_pattern(viewer->scan, all ? NULL : worker->mask, pattern, err));
    }
    for (size_t i = 0; i < area(info->detector); i++)
        worker->values[i] = (float)pattern[i];
    const sb_image image = {
        .values = worker->values, .size = {info->detector[0], info->detector[1]}, .pixel_A = {NAN, NAN}};
    viewer_publish_picture(viewer, CHANNEL_PATTERN, &image, false, header(viewer, count));
    return SB_OK;
}
