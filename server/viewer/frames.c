/* A frame is two little-endian uint32 sizes, a JSON header and a payload, each padded to a multiple of four bytes. */
#include <string.h>

#include "state.h"

const char *const viewer_channel_names[CHANNELS] = {
    "tab",     "detector",   "positions", "line",    "focus",  "previews", "signal",    "pick",    "beside",
    "depth",   "display",    "history",   "pins",    "boxes",  "scan",     "disk",      "session", "fit",
    "regions", "multislice", "pattern",   "image",   "phase",  "fft",      "transform", "dark",    "slice",
    "spot",    "probe",      "plate",     "profile", "scores", "problem",  "notice",    "status"};

static size_t padded(size_t bytes)
{
    return (bytes + 3) & ~(size_t)3;
}

viewer_frame viewer_pack(const char *name, json_t *header, const void *payload, size_t payload_bytes)
{
    json_t *named = json_pack("{s:s,s:o?}", "name", name, "value", header);
    char *text = json_dumps(named, JSON_COMPACT);
    json_decref(named);
    if (!text)
        return (viewer_frame){0};
    const uint32_t sizes[2] = {(uint32_t)strlen(text), (uint32_t)payload_bytes};
    const size_t payload_at = sizeof sizes + padded(sizes[0]), size = payload_at + padded(payload_bytes);
    viewer_frame frame = {.bytes = malloc(size)};
    if (frame.bytes) {
        frame.size = size;
        memset(frame.bytes + payload_at - 4, 0, 4);
        memset(frame.bytes + size - 4, 0, 4);
        memcpy(frame.bytes, sizes, sizeof sizes);
        memcpy(frame.bytes + sizeof sizes, text, sizes[0]);
        if (payload_bytes)
            memcpy(frame.bytes + payload_at, payload, payload_bytes);
    }
    free(text);
    return frame;
}

void viewer_put(sb_viewer *viewer, viewer_channel channel, viewer_frame frame)
{
    if (!frame.bytes)
        return;
    frame.version = viewer->frames[channel].version + 1;
    free(viewer->frames[channel].bytes);
    viewer->frames[channel] = frame;
}

void viewer_publish(sb_viewer *viewer, viewer_channel channel, json_t *header)
{
    const viewer_frame frame = viewer_pack(viewer_channel_names[channel], header, NULL, 0);
    pthread_mutex_lock(&viewer->lock);
    viewer_put(viewer, channel, frame);
    pthread_mutex_unlock(&viewer->lock);
}

json_t *viewer_notice(bool error, const char *message)
{
    return json_pack("{s:b,s:o}", "error", error, "message", sb_json_text(message));
}
