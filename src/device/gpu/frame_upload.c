#include "device/gpu/frame_upload.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "device/gpu/kernels/layout.h"

enum {
    MOST_ROUND_FRAMES = 8192,
    MOST_TASK_FRAMES = 64,
    TASK_BYTES = 1 << 21,
    USUAL_BLOCK_BYTES = 8192,
    MOST_TEAMS = 32,
};

static size_t table_bytes(const sb_frame_upload *upload)
{
    return upload->round_frames * sizeof(sb_packed_frame);
}

static size_t fullest_staging_bytes(const sb_frame_upload *upload)
{
    sb_frames *source = upload->source;
    if (source->packing == SB_PACKING_NONE)
        return upload->round_frames * sb_frame_bytes(source);
    return table_bytes(upload) + upload->round_frames * sb_frames_fetch_bytes(source);
}

sb_status sb_frame_upload_start(sb_frame_upload *upload, sb_device *device, sb_frames *source, sb_error *err)
{
    const size_t padding = source->packing == SB_PACKING_NONE ? 1 : 8;
    *upload = (sb_frame_upload){.device = device, .source = source, .round_frames = SB_CELL};
    upload->stride_bytes = sb_round_up(sb_area(source->size), padding) * sb_type_bytes(source->type);
    /* Pinning is slow, so staging buffers are a quarter of a piece: enough for chunks of usual counts. */
    const size_t piece_bytes = sb_gpu_piece_bytes(device) / (source->packing == SB_PACKING_NONE ? 4 : 1);
    while (upload->round_frames < SB_MIN(MOST_ROUND_FRAMES, source->count) &&
           2 * upload->round_frames * upload->stride_bytes <= piece_bytes)
        upload->round_frames *= 2;
    if (fullest_staging_bytes(upload) > INT32_MAX)
        return sb_fail(err, SB_DEVICE, "frames of %d x %d pixels are too large for a GPU; use --device cpu",
                       source->size[0], source->size[1]);
    const size_t shared_out = upload->round_frames / (2 * (size_t)device->host->threads);
    const size_t affordable =
        SB_MIN(TASK_BYTES, piece_bytes / (size_t)device->host->threads) / sb_frames_fetch_bytes(source);
    upload->task_frames = SB_MAX(1, SB_MIN(SB_MIN(shared_out, affordable), MOST_TASK_FRAMES));

    size_t staging_bytes = fullest_staging_bytes(upload);
    if (source->packing != SB_PACKING_NONE)
        staging_bytes = SB_MIN(staging_bytes, table_bytes(upload) + upload->round_frames * upload->stride_bytes / 4);
    if (source->packing != SB_PACKING_NONE || sb_frames_fetch_bytes(source) > sb_frame_bytes(source)) {
        SB_NEW(upload->chunks, device->host,
               (size_t)device->host->threads * upload->task_frames * sb_frames_fetch_bytes(source),
               "the chunks being read", err);
    }
    for (size_t i = 0; i < SB_MIN(SB_UPLOAD_BUFFERS, sb_div_up(source->count, upload->round_frames)); i++)
        SB_TRY(
            sb_staging_create(device, staging_bytes, "the frames on their way to the GPU", &upload->stagings[i], err));
    return SB_OK;
}

void sb_frame_upload_end(sb_frame_upload *upload)
{
    for (int i = 0; upload->device && i < SB_UPLOAD_BUFFERS; i++)
        sb_staging_release(upload->device, &upload->stagings[i]);
    sb_free(upload->chunks);
}

/* Walks a chunk that will lie at `start` in its staging buffer. False if it is damaged. */
static bool describe_chunk(sb_frames *source, const uint8_t *bytes, size_t size, size_t start, sb_packed_frame *frame)
{
    sb_chunk chunk;
    sb_lz4_block block;
    if (!sb_chunk_open(&chunk, source->packing, bytes, size, sb_type_bytes(source->type), sb_frame_bytes(source)))
        return false;
    frame->first_block = (uint32_t)(start + (size_t)(chunk.next - bytes));
    frame->block_bytes = (uint32_t)chunk.block_bytes;
    while (chunk.left_bytes)
        if (!sb_chunk_next(&chunk, &block))
            return false;
    frame->tail = (uint32_t)(start + (size_t)(chunk.next - bytes));
    return (size_t)(chunk.end - chunk.next) >= chunk.tail_bytes;
}

/* Frames go straight into the staging buffer unless reading needs more room than they take. Chunks are then moved
 * close together; if the staging buffer is too small, they are only counted. */
static sb_status read_task(void *job, size_t task, int worker, sb_error *err)
{
    sb_frame_upload *upload = job;
    sb_frames *source = upload->source;
    const sb_staging_buffer *staging = &upload->stagings[upload->read_rounds % SB_UPLOAD_BUFFERS];
    const size_t first = task * upload->task_frames, count = SB_MIN(upload->task_frames, upload->frames - first);
    size_t starts[MOST_TASK_FRAMES];
    uint32_t sizes[MOST_TASK_FRAMES];
    if (!upload->chunks)
        return sb_frames_fetch(source, upload->first_frame + first, count,
                               (uint8_t *)staging->pinned.host + first * sb_frame_bytes(source), starts, sizes, err);
    uint8_t *chunks = upload->chunks + (size_t)worker * upload->task_frames * sb_frames_fetch_bytes(source);
    SB_TRY(sb_frames_fetch(source, upload->first_frame + first, count, chunks, starts, sizes, err));
    if (source->packing == SB_PACKING_NONE) {
        memcpy((uint8_t *)staging->pinned.host + first * sb_frame_bytes(source), chunks,
               count * sb_frame_bytes(source));
        return SB_OK;
    }
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += sizes[i];
    size_t at = atomic_fetch_add(&upload->filled_bytes, bytes);
    if (at + bytes > staging->on_device.bytes)
        return SB_OK;
    for (size_t i = 0; i < count; at += sizes[i++]) {
        if (!describe_chunk(source, chunks + starts[i], sizes[i], at,
                            (sb_packed_frame *)staging->pinned.host + first + i))
            return source->damaged(source, upload->first_frame + first + i, err);
        memcpy((uint8_t *)staging->pinned.host + at, chunks + starts[i], sizes[i]);
    }
    return SB_OK;
}

sb_status sb_frame_upload_read(sb_frame_upload *upload, size_t first_frame, size_t frames, sb_error *err)
{
    sb_device *device = upload->device;
    const bool packed = upload->source->packing != SB_PACKING_NONE;
    upload->first_frame = first_frame;
    upload->frames = frames;
    for (sb_staging_buffer *staging = &upload->stagings[upload->read_rounds % SB_UPLOAD_BUFFERS];;) {
        upload->filled_bytes = packed ? table_bytes(upload) : frames * sb_frame_bytes(upload->source);
        SB_TRY(sb_parallel(device->host, sb_div_up(frames, upload->task_frames), read_task, upload, err));
        const size_t bytes = upload->filled_bytes;
        if (bytes <= staging->on_device.bytes) {
            upload->read_rounds++;
            return SB_OK;
        }
        sb_staging_release(device, staging);
        SB_TRY(sb_staging_create(device, SB_MAX(bytes, SB_MIN(bytes + bytes / 4, fullest_staging_bytes(upload))),
                                 "the frames on their way to the GPU", staging, err));
    }
}

sb_status sb_frame_upload_send(sb_frame_upload *upload, sb_error *err)
{
    return sb_staging_send(upload->device, &upload->stagings[(upload->read_rounds - 1) % SB_UPLOAD_BUFFERS],
                           upload->filled_bytes, err);
}

sb_status sb_frame_upload_decode(sb_frame_upload *upload, size_t count, const sb_buffer *spare,
                                 const sb_buffer *outcome, sb_buffer *frames, sb_error *err)
{
    sb_device *device = upload->device;
    sb_frames *source = upload->source;
    const sb_buffer *staging = &upload->stagings[upload->decoded_rounds++ % SB_UPLOAD_BUFFERS].on_device;
    SB_TRY(sb_staging_join(device, err));
    if (source->packing == SB_PACKING_NONE) {
        *frames = *staging;
        return SB_OK;
    }
    const bool shuffled = source->packing == SB_PACKING_BITSHUFFLE_LZ4;
    const size_t pixels = sb_area(source->size), bytes = sb_type_bytes(source->type);
    const size_t teams = SB_MIN(sb_div_up(pixels * bytes, USUAL_BLOCK_BYTES), MOST_TEAMS);
    SB_TRY(sb_gpu_scratch(device, SB_PIECE_SLOT + 1, upload->round_frames * upload->stride_bytes, frames, err));
    SB_TRY(SB_LAUNCH(device, "unpack.inflate", ((sb_grid){count * teams, SB_LZ4_THREADS}), err, SB_ARG_BUFFER(staging),
                     SB_ARG_INT(teams), SB_ARG_INT(shuffled), SB_ARG_INT((shuffled ? pixels / 8 * 8 : pixels) * bytes),
                     SB_ARG_INT(pixels * bytes), SB_ARG_LONG(upload->stride_bytes),
                     SB_ARG_BUFFER(shuffled ? spare : frames), SB_ARG_BUFFER(outcome)));
    if (!shuffled)
        return SB_OK;
    char kernel[32];
    snprintf(kernel, sizeof kernel, "unpack.unshuffle_%d", (int)bytes);
    return SB_LAUNCH(device, kernel, sb_grid_of_each(count, sb_div_up(pixels, 8)), err, SB_ARG_BUFFER(staging),
                     SB_ARG_BUFFER(spare), SB_ARG_INT(pixels), SB_ARG_BUFFER(frames));
}
