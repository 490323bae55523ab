/* Reads the input as a page's messages, with a zero byte between them, to a viewer that has pictures but no thread. */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "viewer/state.h"

enum { ROWS = 5, COLUMNS = 7 };

/* Of viewer.c, which would bring in the whole library. */
void viewer_unlock_or_free(sb_viewer *viewer)
{
    pthread_mutex_unlock(&viewer->lock);
}

/* Of the table of methods, likewise. */
bool sb_method_is_direct(sb_method method)
{
    return method == SB_METHOD_SSB || method == SB_METHOD_PHASE || method == SB_METHOD_COMPLEX;
}

bool sb_method_is_in_radians(sb_method method)
{
    return method != SB_METHOD_SSB;
}

/* Only the worker makes figures, never a message. */
sb_status sb_figure_spectrum_in(sb_context *context, const sb_image *image, int most_side, sb_image *figure,
                                sb_error *err)
{
    abort();
}

void sb_figure_free(sb_image *figure)
{
    abort();
}

/* The worker indexes the scan by what has been accepted. */
static void require_within_scan(const sb_region *region)
{
    REQUIRE(region->first[0] >= 0 && region->size[0] >= 0 && region->first[0] + region->size[0] <= ROWS);
    REQUIRE(region->first[1] >= 0 && region->size[1] >= 0 && region->first[1] + region->size[1] <= COLUMNS);
}

static void converse(sb_viewer *viewer, const uint8_t *data, size_t size)
{
    sb_viewer_page *page = sb_viewer_join(viewer);
    for (size_t at = 0, bytes = 0; at < size; at += bytes + 1) {
        bytes = strnlen((const char *)data + at, size - at);
        sb_viewer_receive(page, data + at, bytes);
        require_within_scan(&viewer->inputs.focus.region);
        for (int box = 0; box < viewer->inputs.box_count; box++)
            require_within_scan(&viewer->inputs.boxes[box]);
    }
    REQUIRE(sb_viewer_next(page, &size) && size % 4 == 0);
    sb_viewer_leave(page);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const float VALUES[ROWS * COLUMNS] = {1, 2, 3};
    const sb_image picture = {NULL, VALUES, {ROWS, COLUMNS}, .pixel_A = {0.4, 0.4}};
    sb_viewer viewer = {
        .info = {.scan = {ROWS, COLUMNS}, .detector = {ROWS, COLUMNS}},
        .inputs = {.line_on = CHANNELS, .focus.optics = sb_optics_unknown()},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .work = PTHREAD_COND_INITIALIZER,
        .news = PTHREAD_COND_INITIALIZER,
    };
    viewer_publish_picture(&viewer, CHANNEL_IMAGE, &picture, false, json_object());
    converse(&viewer, data, size);
    for (int channel = 0; channel < CHANNELS; channel++)
        free(viewer.frames[channel].bytes);
    for (int setting = 0; setting < SETTINGS; setting++)
        json_decref(viewer.settings[setting]);
    return 0;
}
