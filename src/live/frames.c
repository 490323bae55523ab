/* What the receiver does with a message: which scan a frame belongs to, and its place there. */
#include <inttypes.h>
#include <stdlib.h>

#include "live/receiver.h"
#include "read/hdf5/bitshuffle.h"

/* Frames are written in pieces that stay in the processor's cache. */
enum { FLUSH_BYTES = 512 << 10 };
/* A frame past the stated end of its series is kept if it follows the others this closely. */
enum { MOST_SKIPPED_FRAMES = 16 };

static bool holds(scan_key key, const sb_message *frame)
{
    return key.series == frame->series && frame->number >= key.first && frame->number - key.first < key.frames;
}

static sb_series *series_of(receiver *r, const sb_message *frame)
{
    if (frame->series == r->series.id)
        return &r->series;
    if (frame->series != r->unannounced.id)
        sb_series_start(&r->unannounced, frame->series);
    return &r->unannounced;
}

static open_scan *find_open(receiver *r, const sb_message *frame)
{
    for (open_scan *scan = r->open; scan < r->open + MOST_OPEN; scan++)
        if (scan->recording && holds(scan->key, frame))
            return scan;
    return NULL;
}

static bool was_whole(const receiver *r, const sb_message *frame)
{
    for (size_t i = 0; i < SB_MIN(r->whole_count, REMEMBERED); i++)
        if (holds(r->whole[i], frame))
            return true;
    return false;
}

/* Most frames are a chunk already. The others are decoded and compressed again. */
static sb_status make_chunk(receiver *r, const sb_pixels *pixels, const uint8_t **chunk, size_t *bytes, sb_error *err)
{
    const size_t frame_bytes = sb_pixels_bytes(pixels), needed_bytes = frame_bytes + sb_pack_bound(frame_bytes);
    *chunk = pixels->bytes;
    *bytes = pixels->count;
    if (pixels->count <= sb_pack_bound(frame_bytes) && sb_pixels_are_chunk(pixels))
        return SB_OK;
    if (r->scratch_bytes < needed_bytes) {
        free(r->scratch);
        r->scratch_bytes = (r->scratch = malloc(needed_bytes)) ? needed_bytes : 0;
    }
    if (!r->scratch)
        return sb_fail(err, SB_BAD_INPUT, "no memory is left for its pixels");
    if (!sb_pixels_decode(pixels, r->scratch))
        return sb_fail(err, SB_BAD_INPUT, "its pixels do not decode to the size that it states");
    *chunk = r->scratch + frame_bytes;
    *bytes = sb_pack_chunk(r->scratch, frame_bytes, sb_type_bytes(pixels->type), r->scratch + frame_bytes);
    return SB_OK;
}

static sb_status check_size(const sb_pixels *pixels, const int size[2], sb_error *err)
{
    if (!sb_area(size) || (pixels->size[0] == size[0] && pixels->size[1] == size[1]))
        return SB_OK;
    return sb_fail(err, SB_BAD_INPUT, "it has %d x %d pixels, in a series of %d x %d", pixels->size[0], pixels->size[1],
                   size[0], size[1]);
}

/* A frame of a series whose start was missed is kept too. *scan stays NULL for a repeat of a whole scan's frame. */
static sb_status begin_scan_for(receiver *r, const sb_message *frame, size_t chunk_bytes, open_scan **scan,
                                sb_error *err)
{
    if (was_whole(r, frame)) {
        sb_explain(&r->repeated.last, "Frame %" PRIu64 " was repeated after its scan was whole, and is kept once",
                   frame->number);
        r->repeated.untold++;
        return SB_OK;
    }
    sb_series *series = series_of(r, frame);
    SB_TRY(check_size(&frame->pixels, series->detector, err));
    if (series->planned && frame->number >= SB_MAX(series->planned, series->extent + MOST_SKIPPED_FRAMES))
        return sb_fail(err, SB_BAD_INPUT, "it is frame %" PRIu64 " of a series of %" PRIu64, frame->number,
                       series->planned);
    sb_error doubt = {""};
    if (!series->layout.frames) {
        const sb_options options = sb_queue_current_options(r->live->queue, NULL);
        sb_series_lay_out(series, &options.read, r->live->plan.repeats, &doubt);
    }
    if (doubt.message[0])
        sb_live_notice(r->live, "%s", doubt.message);
    *scan = sb_receiver_begin_scan(r, series, frame, chunk_bytes);
    return SB_OK;
}

static sb_status place_frame(receiver *r, open_scan *scan, size_t place, const uint8_t *chunk, size_t bytes,
                             sb_error *err)
{
    sb_data_file *file = scan->recording->file;
    if (sb_data_file_has(file, place)) {
        scan->tally.repeated++;
        return SB_OK;
    }
    if (!sb_data_file_add(file, place, chunk, bytes))
        return sb_fail(err, SB_BAD_INPUT, "no memory is left for its pixels");
    if (r->current && r->current != scan && !r->current->ending)
        r->current->ending = OVERTAKEN;
    r->current = scan;
    r->frames++;
    scan->tally.late += place < scan->extent;
    scan->extent = SB_MAX(scan->extent, place + 1);
    scan->latest_frame = place;
    scan->latest_s = r->now_s;
    if (++scan->held == scan->recording->layout.frames)
        sb_receiver_close_scan(r, scan, ENDED);
    else if (sb_data_file_unflushed_bytes(file) >= FLUSH_BYTES)
        sb_receiver_flush(r, scan);
    return SB_OK;
}

static sb_status take_frame(receiver *r, const sb_message *frame, sb_error *err)
{
    const uint8_t *chunk = NULL;
    size_t bytes = 0;
    SB_TRY(make_chunk(r, &frame->pixels, &chunk, &bytes, err));
    open_scan *scan = find_open(r, frame);
    if (!scan)
        SB_TRY(begin_scan_for(r, frame, bytes, &scan, err));
    if (!scan)
        return SB_OK;
    const sb_frames *stored = sb_data_file_frames(scan->recording->file);
    SB_TRY(check_size(&frame->pixels, stored->size, err));
    if (frame->pixels.type != stored->type)
        return sb_fail(err, SB_BAD_INPUT, "it is %s, in a series of %s", sb_type_name(frame->pixels.type),
                       sb_type_name(stored->type));
    if (frame->series == r->series.id)
        r->series.extent = SB_MAX(r->series.extent, frame->number + 1);
    return place_frame(r, scan, frame->number - scan->key.first, chunk, bytes, err);
}

/* A detector that restarts may give a new series an old number. */
static void start_series(receiver *r, const sb_message *start)
{
    for (open_scan *scan = r->open; scan < r->open + MOST_OPEN; scan++) {
        if (scan->recording && !scan->ending)
            scan->ending = RESTARTED;
        if (scan->recording && scan->key.series == start->series)
            sb_receiver_close_scan(r, scan, scan->ending);
    }
    for (scan_key *key = r->whole; key < r->whole + REMEMBERED; key++)
        if (key->series == start->series)
            *key = (scan_key){0};
    r->current = NULL;
    sb_series_start(&r->series, start->series);
}

sb_status sb_receiver_take(receiver *r, const sb_message *message, sb_error *err)
{
    if (message->kind == SB_MESSAGE_FRAME)
        return take_frame(r, message, err);
    if (message->kind == SB_MESSAGE_START)
        start_series(r, message);
    if (message->kind == SB_MESSAGE_START || message->kind == SB_MESSAGE_SETTINGS)
        sb_series_learn(&r->series, message);
    for (open_scan *scan = r->open; message->kind == SB_MESSAGE_END && scan < r->open + MOST_OPEN; scan++)
        if (scan->recording && scan->key.series == message->series)
            scan->ending = ENDED;
    return SB_OK;
}
