/* Sends a scan as DECTRIS Stream V2. */
#include <arpa/inet.h>
#include <cbor.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zmq.h>

#include "detector/scan.h"
#include "live/state.h"
#include "live/stream_v2.h"
#include "read/hdf5/bitshuffle.h"

enum { BATCH_BYTES = 2 << 20, HEADER_ROOM_BYTES = 1024, HELD_MESSAGES = 1024, POLL_MS = 50, LINGER_MS = 2000 };
/* Frames go out in bursts at least this far apart, since sleeping for each would cost more than sending it. */
static const double LEAST_SLEEP_S = 1e-3;

typedef struct {
    sb_scope scope;
    const sb_replay_plan *plan;
    sb_replay_outcome *outcome;
    sb_reader *reader;
    void *socket;
    char address[64], unique[64];
    size_t series, batch_frames;
    uint8_t *fetched, *chunk, *message, *next, *end; /* `next` is where the message goes on */
    size_t *starts;
    uint32_t *sizes;
    double start_s;
    atomic_bool last_sent;
} sender;

/* ---- CBOR. The buffer has room for any of our messages. ---- */

#define PUT(s, encode, value) ((s)->next += encode(value, (s)->next, (size_t)((s)->end - (s)->next)))

static void put_raw(sender *s, const void *bytes, size_t count)
{
    memcpy(s->next, bytes, count);
    s->next += count;
}

static void put_text(sender *s, const char *text)
{
    PUT(s, cbor_encode_string_start, strlen(text));
    put_raw(s, text, strlen(text));
}

static void put_whole(sender *s, const char *key, uint64_t value)
{
    put_text(s, key);
    PUT(s, cbor_encode_uint, value);
}

static void begin_message(sender *s, const char *type, size_t more_fields)
{
    s->next = s->message;
    PUT(s, cbor_encode_tag, SB_TAG_SELF_DESCRIBED);
    PUT(s, cbor_encode_map_start, 3 + more_fields);
    put_text(s, "type");
    put_text(s, type);
    put_whole(s, "series_id", s->series);
    put_text(s, "series_unique_id");
    put_text(s, s->unique);
}

static void put_channel(sender *s, const char *key, sb_type type, const uint8_t *chunk, size_t bytes)
{
    put_text(s, key);
    PUT(s, cbor_encode_map_start, 1);
    put_text(s, "threshold_1");
    PUT(s, cbor_encode_tag, SB_TAG_MATRIX);
    PUT(s, cbor_encode_array_start, 2);
    PUT(s, cbor_encode_array_start, 2);
    for (int axis = 0; axis < 2; axis++)
        PUT(s, cbor_encode_uint, (uint64_t)s->reader->info.detector[axis]);
    PUT(s, cbor_encode_tag, SB_TAG_UNSIGNED + (type == SB_UINT8 ? 0 : SB_TAG_LITTLE_ENDIAN + type));
    PUT(s, cbor_encode_tag, SB_TAG_COMPRESSED);
    PUT(s, cbor_encode_array_start, 3);
    put_text(s, "bslz4");
    PUT(s, cbor_encode_uint, sb_type_bytes(type));
    PUT(s, cbor_encode_bytestring_start, bytes);
    put_raw(s, chunk, bytes);
}

/* ---- Sending ---- */

static void note_sent(void *data, void *sent)
{
    *(atomic_bool *)sent = true;
}

static sb_status send_part(sender *s, zmq_msg_t *part, sb_error *err)
{
    sb_status status = SB_OK;
    while (status == SB_OK && zmq_msg_send(part, s->socket, 0) < 0)
        status =
            errno == EAGAIN || errno == EINTR ? sb_poll(s->scope.host, err) : sb_zmq_failed("send to", s->address, err);
    zmq_msg_close(part);
    return status;
}

static sb_status send_message(sender *s, sb_error *err)
{
    const size_t bytes = (size_t)(s->next - s->message);
    zmq_msg_t part;
    if (zmq_msg_init_size(&part, bytes) != 0)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for a message; close other programs");
    memcpy(zmq_msg_data(&part), s->message, bytes);
    s->outcome->bytes += (double)bytes;
    return send_part(s, &part, err);
}

/* ZeroMQ gives a message's bytes back when it is done with them, which tells that all before have gone. */
static sb_status send_last_message(sender *s, sb_error *err)
{
    zmq_msg_t part;
    if (zmq_msg_init_data(&part, s->message, (size_t)(s->next - s->message), note_sent, &s->last_sent) != 0)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for a message; close other programs");
    SB_TRY(send_part(s, &part, err));
    for (; !s->last_sent; usleep(1000))
        SB_TRY(sb_poll(s->scope.host, err));
    return SB_OK;
}

static sb_status send_start(sender *s, const uint32_t *mask, sb_error *err)
{
    const sb_scan_info *info = &s->reader->info;
    const bool has_energy = info->recorded.voltage_kV > 0;
    snprintf(s->unique, sizeof s->unique, "replay-%.0f-%zu", 1e6 * sb_unix_now_s(), s->series);
    begin_message(s, "start", 6 + has_energy);
    put_text(s, "channels");
    PUT(s, cbor_encode_array_start, 1);
    put_text(s, "threshold_1");
    put_text(s, "image_dtype");
    put_text(s, sb_type_name(info->type));
    put_whole(s, "image_size_x", (uint64_t)info->detector[1]);
    put_whole(s, "image_size_y", (uint64_t)info->detector[0]);
    put_whole(s, "number_of_images", sb_area(info->scan));
    if (has_energy) {
        put_text(s, "incident_energy");
        PUT(s, cbor_encode_double, 1000 * info->recorded.voltage_kV);
    }
    const size_t bytes = sb_pack_chunk(mask, sb_area(info->detector) * sizeof *mask, sizeof *mask, s->chunk);
    put_channel(s, "pixel_mask", SB_UINT32, s->chunk, bytes);
    return send_message(s, err);
}

static sb_status keep_pace(sender *s, sb_error *err)
{
    const double rate = s->plan->frames_per_s, due_s = rate ? s->start_s + (double)s->outcome->frames / rate : INFINITY;
    s->outcome->most_late_s = fmax(s->outcome->most_late_s, sb_now_s() - due_s);
    for (double early_s; rate && (early_s = due_s - sb_now_s()) > 0;) {
        usleep((useconds_t)(1e6 * fmin(fmax(early_s, LEAST_SLEEP_S), POLL_MS * 1e-3)));
        SB_TRY(sb_poll(s->scope.host, err));
    }
    return SB_OK;
}

static sb_status send_batch(sender *s, size_t first, size_t count, sb_error *err)
{
    sb_frames *frames = s->reader->frames;
    const bool packed = frames->packing == SB_PACKING_BITSHUFFLE_LZ4;
    const size_t frame_bytes = sb_frame_bytes(frames);
    SB_TRY(packed ? frames->read_packed(frames, first, count, s->fetched, s->starts, s->sizes, err)
                  : frames->read(frames, first, count, s->fetched, err));
    for (size_t i = 0; i < count; i++, s->outcome->frames++) {
        const size_t bytes =
            packed ? s->sizes[i]
                   : sb_pack_chunk(s->fetched + i * frame_bytes, frame_bytes, sb_type_bytes(frames->type), s->chunk);
        begin_message(s, "image", 2);
        put_whole(s, "image_id", first + i);
        put_channel(s, "data", frames->type, packed ? s->fetched + s->starts[i] : s->chunk, bytes);
        SB_TRY(keep_pace(s, err));
        SB_TRY(send_message(s, err));
    }
    return SB_OK;
}

static sb_status send_all(sender *s, const uint32_t *mask, sb_error *err)
{
    const size_t frames = sb_area(s->reader->info.scan), all = s->plan->series;
    for (s->series = 1; s->series <= all; s->series++) {
        SB_TRY(send_start(s, mask, err));
        s->start_s = s->series == 1 ? sb_now_s() : s->start_s;
        for (size_t first = 0; first < frames; first += s->batch_frames) {
            SB_TRY(sb_report(s->scope.host, "sending", (double)s->outcome->frames / (double)frames / (double)all, err));
            SB_TRY(send_batch(s, first, SB_MIN(s->batch_frames, frames - first), err));
        }
        begin_message(s, "end", 0);
        SB_TRY(s->series < all ? send_message(s, err) : send_last_message(s, err));
    }
    s->outcome->took_s = sb_now_s() - s->start_s;
    zmq_setsockopt(s->socket, ZMQ_LINGER, &(int){LINGER_MS}, sizeof(int));
    return SB_OK;
}

static sb_status bind_socket(sender *s, void *context, sb_error *err)
{
    const char *host = s->plan->host ? s->plan->host : "127.0.0.1";
    if (inet_pton(AF_INET, host, &(struct in_addr){0}) != 1)
        return sb_fail(err, SB_BAD_OPTION, "--listen %s: give an IPv4 address of this machine", host);
    snprintf(s->address, sizeof s->address, s->plan->port ? "tcp://%s:%d" : "tcp://%s:*", host, s->plan->port);
    const bool bound = context && (s->socket = zmq_socket(context, ZMQ_PUSH)) &&
                       zmq_setsockopt(s->socket, ZMQ_LINGER, &(int){0}, sizeof(int)) == 0 &&
                       zmq_setsockopt(s->socket, ZMQ_SNDHWM, &(int){HELD_MESSAGES}, sizeof(int)) == 0 &&
                       zmq_setsockopt(s->socket, ZMQ_SNDTIMEO, &(int){POLL_MS}, sizeof(int)) == 0 &&
                       zmq_bind(s->socket, s->address) == 0 &&
                       zmq_getsockopt(s->socket, ZMQ_LAST_ENDPOINT, s->address, &(size_t){sizeof s->address}) == 0;
    return bound ? SB_OK : sb_zmq_failed("send from", s->address, err);
}

static sb_status replay(sender *s, void *context, sb_error *err)
{
    const char *what = "frames to send";
    const sb_frames *frames = s->reader->frames;
    const size_t pixels = sb_area(frames->size);
    const size_t room_bytes =
        SB_MAX(SB_MAX(sb_frame_bytes(frames), frames->read_room_bytes), frames->packed_frame_bytes);
    const size_t chunk_bytes = SB_MAX(sb_pack_bound(pixels * sizeof(uint32_t)), frames->packed_frame_bytes);
    uint32_t *mask = NULL;
    s->batch_frames = sb_div_up(BATCH_BYTES, room_bytes);
    SB_NEW_IN(s->fetched, &s->scope, s->batch_frames * room_bytes, what, err);
    SB_NEW_IN(s->starts, &s->scope, s->batch_frames, what, err);
    SB_NEW_IN(s->sizes, &s->scope, s->batch_frames, what, err);
    SB_NEW_IN(s->chunk, &s->scope, chunk_bytes, what, err);
    SB_NEW_IN(s->message, &s->scope, HEADER_ROOM_BYTES + chunk_bytes, what, err);
    SB_NEW_IN(mask, &s->scope, pixels, what, err);
    s->end = s->message + HEADER_ROOM_BYTES + chunk_bytes;
    for (size_t pixel = 0; s->reader->flagged && pixel < pixels; pixel++)
        mask[pixel] = s->reader->flagged[pixel];
    SB_TRY(bind_socket(s, context, err));
    if (s->plan->bound)
        s->plan->bound(s->plan->user, s->address);
    SB_TRY(sb_report(s->scope.host, "waiting", 0, err));
    return send_all(s, mask, err);
}

sb_status sb_replay(sb_scan *scan, const sb_replay_plan *plan, sb_replay_outcome *outcome, sb_error *err)
{
    *outcome = (sb_replay_outcome){0};
    if (scan->reader->info.type > SB_UINT32)
        return sb_fail(err, SB_BAD_INPUT,
                       "the scan is %s, and a detector sends only uint8, uint16 or uint32; choose another",
                       sb_type_name(scan->reader->info.type));
    sender s = {.scope.host = &scan->context->host, .plan = plan, .outcome = outcome, .reader = scan->reader};
    void *context = zmq_ctx_new();
    const sb_status status = replay(&s, context, err);
    if (s.socket)
        zmq_close(s.socket);
    while (context && zmq_ctx_term(context) != 0 && errno == EINTR)
        continue;
    return sb_scope_end(&s.scope, status);
}
