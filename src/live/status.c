/* What people are shown of live work: notices, the state as JSON, and the pictures. */
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "live/state.h"
#include "queue/index.h"
#include "write/picture.h"

static const char *const IMAGE_NAMES[SB_SHOWN_IMAGES] = {"phase", "dark_field"};

double sb_unix_now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* ---- Notices ---- */

void sb_live_notice(sb_live *live, const char *format, ...)
{
    sb_notice notice = {.time_s = sb_unix_now_s()};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(notice.text, sizeof notice.text, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&live->lock);
    live->notices[live->notice_count++ % SB_KEPT_NOTICES] = notice;
    pthread_mutex_unlock(&live->lock);
}

bool sb_live_next_notice(sb_live *live, uint64_t *number, sb_notice *notice)
{
    pthread_mutex_lock(&live->lock);
    *number = SB_MAX(*number, live->notice_count - SB_MIN(live->notice_count, SB_KEPT_NOTICES));
    const bool found = *number < live->notice_count;
    if (found)
        *notice = live->notices[(*number)++ % SB_KEPT_NOTICES];
    pthread_mutex_unlock(&live->lock);
    return found;
}

/* ---- The growing images ---- */

sb_status sb_live_show_scan(sb_live *live, const char *name, const int scan[2], const double step_A[2], sb_error *err)
{
    sb_shown *shown = &live->shown;
    bool whole = true;
    pthread_mutex_lock(&live->shown_lock);
    for (sb_growing_image *image = shown->images; image < shown->images + SB_SHOWN_IMAGES; image++) {
        free(image->values);
        *image = (sb_growing_image){.values = malloc(sb_area(scan) * sizeof(float))};
        whole &= image->values != NULL;
    }
    snprintf(shown->name, sizeof shown->name, "%s", name);
    memcpy(shown->scan, scan, sizeof shown->scan);
    memcpy(shown->step_A, step_A, sizeof shown->step_A);
    shown->revision++;
    pthread_mutex_unlock(&live->shown_lock);
    return whole ? SB_OK : sb_fail(err, SB_NO_MEMORY, "no memory is left for a preview; close other programs");
}

void sb_live_show_rows(sb_live *live, int image, int first, int end, const float *values)
{
    sb_shown *shown = &live->shown;
    pthread_mutex_lock(&live->shown_lock);
    const size_t columns = (size_t)shown->scan[1];
    memcpy(shown->images[image].values + (size_t)first * columns, values,
           (size_t)(end - first) * columns * sizeof *values);
    shown->images[image].rows = end;
    shown->revision++;
    pthread_mutex_unlock(&live->shown_lock);
}

void sb_live_show_trust(sb_live *live, bool trusted)
{
    pthread_mutex_lock(&live->shown_lock);
    live->shown.trusted = trusted;
    pthread_mutex_unlock(&live->shown_lock);
}

/* ---- JSON ---- */

static json_t *describe_preview(sb_live *live)
{
    const sb_shown *shown = &live->shown;
    pthread_mutex_lock(&live->shown_lock);
    json_t *preview =
        !shown->revision
            ? json_null()
            : json_pack("{ss sI s[ii] s[oo] si si sb}", "name", shown->name, "revision", (json_int_t)shown->revision,
                        "scan", shown->scan[0], shown->scan[1], "step_A", sb_json_number(shown->step_A[0]),
                        sb_json_number(shown->step_A[1]), "phase_rows", shown->images[SB_SHOWN_PHASE].rows,
                        "dark_field_rows", shown->images[SB_SHOWN_DARK_FIELD].rows, "trusted", shown->trusted);
    pthread_mutex_unlock(&live->shown_lock);
    return preview;
}

static json_t *describe_newest(sb_recording *newest)
{
    if (!newest)
        return json_null();
    const bool ended = newest->ended;
    const sb_data_counts counts = sb_data_file_counts(newest->file);
    return json_pack("{ss sI sI si sb}", "name", newest->name, "frames", (json_int_t)counts.held, "planned",
                     (json_int_t)newest->layout.frames, "rows", sb_layout_rows_within(&newest->layout, counts.settled),
                     "ended", ended);
}

sb_status sb_live_json(sb_live *live, sb_bytes *text, sb_error *err)
{
    pthread_mutex_lock(&live->lock);
    const bool connected = live->connected;
    const double frames_per_s = live->frames_per_s;
    const sb_error problem = live->problem;
    sb_recording *newest = sb_recording_share(live->newest);
    pthread_mutex_unlock(&live->lock);
    json_t *notices = json_array();
    sb_notice notice;
    for (uint64_t number = 0; sb_live_next_notice(live, &number, &notice);)
        json_array_append_new(notices, json_pack("{sI sf so}", "number", (json_int_t)number, "time_s", notice.time_s,
                                                 "text", sb_json_text(notice.text)));
    json_t *all = json_pack("{so sb sb sf so so so so}", "address", sb_json_text(live->plan.address), "connected",
                            connected, "keeps_frames", !live->plan.drop_frames, "frames_per_s", frames_per_s, "problem",
                            sb_json_text(problem.message), "newest", describe_newest(newest), "preview",
                            describe_preview(live), "notices", notices);
    sb_recording_release(newest);
    const sb_status status = sb_write_to_memory(sb_write_json, all, text, err);
    json_decref(all);
    return status;
}

/* ---- Pictures ---- */

static sb_status none_yet(sb_error *err)
{
    return sb_fail(err, SB_INCOMPLETE, "there is no such picture yet; wait for frames");
}

static sb_status shade(const float *values, int rows, int columns, sb_picture *picture, sb_error *err)
{
    const sb_image image = {.values = values, .size = {rows, columns}, .pixel_A = {NAN, NAN}};
    float black = 0, white = 0;
    if (!rows)
        return none_yet(err);
    sb_image_contrast(&image, &black, &white);
    return sb_picture_from(&image, black, white, 1, picture, err);
}

/* The root of the counts shows the disk and what lies outside it together. Markers are black. */
static sb_status shade_frame(sb_frames *frames, size_t number, sb_picture *picture, sb_error *err)
{
    const size_t pixels = sb_area(frames->size), value_bytes = sb_type_bytes(frames->type);
    const uint64_t marker = UINT64_MAX >> (64 - 8 * value_bytes);
    float *roots = malloc(pixels * sizeof *roots + sb_frame_bytes(frames));
    if (!roots)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for a picture; close other programs");
    uint8_t *counts = (uint8_t *)(roots + pixels);
    sb_status status = frames->read(frames, number, 1, counts, err);
    for (size_t pixel = 0; status == SB_OK && pixel < pixels; pixel++) {
        const uint64_t count = sb_load_le(counts + pixel * value_bytes, value_bytes);
        roots[pixel] = count == marker ? NAN : sqrtf((float)count);
    }
    if (status == SB_OK)
        status = shade(roots, frames->size[0], frames->size[1], picture, err);
    free(roots);
    return status;
}

static sb_status shade_pattern(sb_live *live, sb_picture *picture, sb_error *err)
{
    pthread_mutex_lock(&live->lock);
    sb_recording *newest = sb_recording_share(live->newest);
    const size_t number = live->latest_frame;
    pthread_mutex_unlock(&live->lock);
    const sb_status status =
        newest ? shade_frame(sb_data_file_frames(newest->file), number, picture, err) : none_yet(err);
    sb_recording_release(newest);
    return status;
}

static sb_status shade_named(sb_live *live, const char *name, sb_picture *picture, sb_error *err)
{
    if (strcmp(name, "pattern") == 0)
        return shade_pattern(live, picture, err);
    for (int i = 0; i < SB_SHOWN_IMAGES; i++) {
        if (strcmp(name, IMAGE_NAMES[i]) != 0)
            continue;
        pthread_mutex_lock(&live->shown_lock);
        const sb_growing_image *image = &live->shown.images[i];
        const sb_status status = shade(image->values, image->rows, live->shown.scan[1], picture, err);
        pthread_mutex_unlock(&live->shown_lock);
        return status;
    }
    return sb_fail(err, SB_BAD_OPTION, "there is no such picture; ask for phase, dark_field or pattern");
}

sb_status sb_live_picture(sb_live *live, const char *name, sb_bytes *png, sb_error *err)
{
    sb_picture picture;
    *png = (sb_bytes){0};
    SB_TRY(shade_named(live, name, &picture, err));
    const sb_status status = sb_write_to_memory(sb_write_picture, &picture, png, err);
    free(picture.grey);
    return status;
}
