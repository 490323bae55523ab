/* A viewer's life. */
#include <math.h>
#include <string.h>

#include "state.h"

static void free_viewer(sb_viewer *viewer)
{
    for (int channel = 0; channel < CHANNELS; channel++)
        free(viewer->frames[channel].bytes);
    for (int setting = 0; setting < SETTINGS; setting++)
        json_decref(viewer->settings[setting]);
    pthread_cond_destroy(&viewer->news);
    pthread_cond_destroy(&viewer->work);
    pthread_mutex_destroy(&viewer->lock);
    sb_options_destroy(viewer->options);
    free(viewer->worker.mask);
    free(viewer->worker.sums);
    free(viewer->worker.values);
    free(viewer->folder);
    free(viewer);
}

void viewer_unlock_or_free(sb_viewer *viewer)
{
    bool needed = !viewer->closed;
    for (int i = 0; i < SB_VIEWER_PAGES; i++)
        needed |= viewer->pages[i] != NULL;
    pthread_mutex_unlock(&viewer->lock);
    if (!needed)
        free_viewer(viewer);
}

/* The server's threads, the detectors' pictures, and the phase as a frame, as a page's copy and in two results. */
static sb_status budget(const sb_viewer *viewer, sb_error *err)
{
    const int *scan = viewer->info.scan, *detector = viewer->info.detector;
    const size_t upsample = viewer->start.upsample ? (size_t)viewer->start.upsample : 4;
    const size_t own_bytes = ((size_t)24 << 20) + (104 + 24 * upsample * upsample) * (size_t)scan[0] * (size_t)scan[1] +
                             48 * (size_t)detector[0] * (size_t)detector[1];
    return sb_scan_budget(viewer->scan, viewer->options, SB_FOR_RECONSTRUCT, own_bytes, err);
}

static sb_status allocate(sb_viewer *viewer, const char *folder, sb_error *err)
{
    const size_t positions = (size_t)viewer->info.scan[0] * (size_t)viewer->info.scan[1];
    const size_t pixels = (size_t)viewer->info.detector[0] * (size_t)viewer->info.detector[1];
    const size_t most = positions > pixels ? positions : pixels;
    viewer_worker *worker = &viewer->worker;
    worker->mask = malloc(most);
    worker->sums = calloc(most, sizeof(double));
    worker->values = calloc(most, sizeof *worker->values);
    viewer->folder = strdup(folder);
    return worker->mask && worker->sums && worker->values && viewer->folder ? SB_OK : viewer_no_memory(err);
}

/* What a page can show before any frame is read. */
static sb_status describe(sb_viewer *viewer, const char *title, sb_error *err)
{
    const sb_scan_info *info = &viewer->info;
    viewer_publish(viewer, CHANNEL_SCAN,
                   json_pack("{s:o,s:o,s:[ii],s:[ii],s:s,s:o,s:o,s:o}", "title", sb_json_text(title), "folder",
                             sb_json_text(viewer->folder), "scan", info->scan[0], info->scan[1], "detector",
                             info->detector[0], info->detector[1], "dtype", sb_type_name(info->type), "start",
                             viewer_focus_json(&viewer->start), "recorded", viewer_optics_json(&info->recorded),
                             "methods", viewer_methods_json()));
    return viewer_set_focus(viewer, &viewer->start, err);
}

sb_status sb_viewer_open(sb_context *context, sb_scan *scan, const sb_options *options, const char *title,
                         const char *folder, sb_viewer **opened, sb_error *err)
{
    sb_viewer *viewer = malloc(sizeof *viewer);
    *opened = NULL;
    if (!viewer)
        return viewer_no_memory(err);
    *viewer = (sb_viewer){
        .context = context,
        .scan = scan,
        .info = *sb_scan_describe(scan),
        .start = sb_scan_settings(scan, options),
        .worker =
            {.problem = JOBS, .coarseness = 1, .exact_s = INFINITY, .exact_growth = 16, .trusted = sb_optics_unknown()},
        .inputs.line_on = CHANNELS,
        .inputs.slice = -1,
        .wanted = 1U << JOB_LOAD,
    };
    if (!sb_method_is_direct(viewer->start.method)) /* the scan may have been opened for any method */
        viewer->start.method = SB_METHOD_SSB;
    pthread_mutex_init(&viewer->lock, NULL);
    pthread_cond_init(&viewer->work, NULL);
    pthread_cond_init(&viewer->news, NULL);
    sb_status status = sb_options_create(options, &viewer->options, err);
    if (status == SB_OK)
        status = budget(viewer, err);
    if (status == SB_OK)
        status = allocate(viewer, folder, err);
    if (status == SB_OK)
        status = describe(viewer, title, err);
    if (status == SB_OK && pthread_create(&viewer->thread, NULL, viewer_work, viewer) != 0)
        status = viewer_no_memory(err);
    if (status == SB_OK)
        *opened = viewer;
    else
        free_viewer(viewer);
    return status;
}

void sb_viewer_hold(sb_viewer *viewer)
{
    pthread_mutex_lock(&viewer->lock);
    viewer->holds++;
    while (viewer->running)
        pthread_cond_wait(&viewer->news, &viewer->lock);
    pthread_mutex_unlock(&viewer->lock);
}

void sb_viewer_release(sb_viewer *viewer)
{
    pthread_mutex_lock(&viewer->lock);
    viewer->holds--;
    pthread_cond_broadcast(&viewer->work);
    pthread_mutex_unlock(&viewer->lock);
}

sb_settings sb_viewer_settings(sb_viewer *viewer)
{
    pthread_mutex_lock(&viewer->lock);
    const sb_settings focus = viewer->inputs.focus;
    pthread_mutex_unlock(&viewer->lock);
    return focus;
}

void sb_viewer_close(sb_viewer *viewer)
{
    if (!viewer)
        return;
    pthread_mutex_lock(&viewer->lock);
    viewer->stopping = true;
    pthread_cond_broadcast(&viewer->work);
    pthread_cond_broadcast(&viewer->news);
    pthread_mutex_unlock(&viewer->lock);
    pthread_join(viewer->thread, NULL);
    viewer_close_session(viewer);
    json_decref(viewer->worker.exact_of);
    sb_result_destroy(viewer->worker.fit);
    sb_result_destroy(viewer->worker.multislice);
    free((void *)viewer->worker.stack.values);
    json_decref(viewer->worker.fit_focus);
    pthread_mutex_lock(&viewer->lock);
    viewer->closed = true;
    viewer_unlock_or_free(viewer);
}
