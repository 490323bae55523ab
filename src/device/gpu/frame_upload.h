/* Brings a scan's frames to a GPU as they are stored, a round at a time, and decodes them there. */
#pragma once
#include "device/count_steps.h"
#include "device/gpu/gpu.h"

enum { SB_UPLOAD_BUFFERS = 3 };

typedef struct {
    sb_device *device;
    sb_frames *source;
    size_t round_frames;
    size_t stride_bytes; /* between decoded frames */
    /* Taken in turn: one is read into, one is on the bus, and one is decoded. */
    sb_staging_buffer stagings[SB_UPLOAD_BUFFERS];
    size_t read_rounds, decoded_rounds;
    size_t task_frames;
    uint8_t *chunks; /* each thread's room for one task's frames, if they cannot go straight into the staging buffer */
    size_t first_frame, frames;
    atomic_size_t filled_bytes;
} sb_frame_upload;

/* End it after a failure too. A round's frames are a power of two, and at least SB_CELL. */
sb_status sb_frame_upload_start(sb_frame_upload *upload, sb_device *device, sb_frames *source, sb_error *err);
/* Takes the staging buffers from the first again. The kernels of every round so far must have run. */
static inline void sb_frame_upload_rewind(sb_frame_upload *upload)
{
    upload->read_rounds = upload->decoded_rounds = 0;
}
/* Reads a round. The kernels of the round that last had its staging buffer must have run. */
sb_status sb_frame_upload_read(sb_frame_upload *upload, size_t first_frame, size_t frames, sb_error *err);
/* Starts sending the round that was read last. Decode the one before first, or that will wait for this copy too. */
sb_status sb_frame_upload_send(sb_frame_upload *upload, sb_error *err);
/* Queues the decoding of the next round, of `count` frames, and says in which buffer its frames will be: never `spare`,
 * which it may overwrite. Damage is noted in the sb_load_status that `outcome` holds. */
sb_status sb_frame_upload_decode(sb_frame_upload *upload, size_t count, const sb_buffer *spare,
                                 const sb_buffer *outcome, sb_buffer *frames, sb_error *err);
void sb_frame_upload_end(sb_frame_upload *upload);
