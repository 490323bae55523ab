/* A sequence of frames: those of a file, of an array or of a stream, or a view of other sequences. An implementation
 * puts this first in a struct of its own. Any number of threads may read at once. Errors name the file. */
#pragma once
#include "base/numbers.h"
#include "base/packing.h"

typedef struct sb_frames sb_frames;

struct sb_frames {
    size_t count;
    int size[2];
    sb_type type;

    /* The values, as `type` in this machine's byte order. */
    sb_status (*read)(sb_frames *, size_t first, size_t count, void *out, sb_error *);
    /* Optional: a run of values inside one frame, where that costs less than the frame. */
    sb_status (*read_part)(sb_frames *, size_t frame, size_t first_value, size_t values, void *out, sb_error *);
    /* Zero, except in a view that converts in place: its read() needs this much room for each frame. */
    size_t read_room_bytes;
    bool uncompressed; /* any one frame costs little more to read than a copy of its bytes */

    /* Where each frame is one little-endian chunk that a device can decode, `packing` is not SB_PACKING_NONE and
     * read_packed() gives the chunks as they are: frame i at bytes[starts[i]], sizes[i] long. Room for `count` times
     * packed_frame_bytes always suffices. */
    sb_packing packing;
    size_t packed_frame_bytes;
    sb_status (*read_packed)(sb_frames *, size_t first, size_t count, uint8_t *bytes, size_t *starts, uint32_t *sizes,
                             sb_error *);
    /* The error for a chunk that did not decode. */
    sb_status (*damaged)(sb_frames *, size_t frame, sb_error *);
};

static inline size_t sb_frame_bytes(const sb_frames *frames)
{
    return sb_area(frames->size) * sb_type_bytes(frames->type);
}

/* The room that sb_frames_fetch() needs for each frame. */
static inline size_t sb_frames_fetch_bytes(const sb_frames *frames)
{
    return frames->packing == SB_PACKING_NONE ? SB_MAX(sb_frame_bytes(frames), frames->read_room_bytes)
                                              : frames->packed_frame_bytes;
}

/* Frames as a device wants them: as chunks if they are packed, and otherwise as values without gaps. */
static inline sb_status sb_frames_fetch(sb_frames *frames, size_t first, size_t count, uint8_t *bytes, size_t *starts,
                                        uint32_t *sizes, sb_error *err)
{
    if (frames->packing != SB_PACKING_NONE)
        return frames->read_packed(frames, first, count, bytes, starts, sizes, err);
    for (size_t i = 0; i < count; i++) {
        sizes[i] = (uint32_t)sb_frame_bytes(frames);
        starts[i] = i * sb_frame_bytes(frames);
    }
    return frames->read(frames, first, count, bytes, err);
}
