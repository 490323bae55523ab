#include <sys/uio.h>
#include <unistd.h>

#include "read/source.h"

typedef struct {
    sb_frames stack;
    const char *path;
    sb_flat_layout layout;
} flat;

enum { MOST_GAP_BYTES = 4096, MOST_RUNS = 32 };

/* Frames with short gaps between them come in one call. Returns how many did, which may be none. */
static size_t read_across_gaps(int fd, uint64_t offset, size_t bytes, size_t gap_bytes, size_t frames, uint8_t *out)
{
    uint8_t gap[MOST_GAP_BYTES];
    struct iovec pieces[2 * MOST_RUNS];
    frames = SB_MIN(frames, MOST_RUNS);
    if (frames < 2 || gap_bytes > sizeof gap)
        return 0;
    for (size_t i = 0; i < frames; i++) {
        pieces[2 * i] = (struct iovec){out + i * bytes, bytes};
        pieces[2 * i + 1] = (struct iovec){gap, gap_bytes};
    }
    const ssize_t got = preadv(fd, pieces, (int)(2 * frames - 1), (off_t)offset);
    return got <= 0 ? 0 : ((size_t)got + gap_bytes) / (bytes + gap_bytes);
}

/* Reads a run of values from the same place in each of the frames. */
static sb_status read_runs(const flat *f, size_t first, size_t skipped, size_t values, size_t frames, uint8_t *out,
                           sb_error *err)
{
    const size_t value_bytes = sb_type_bytes(f->stack.type), bytes = values * value_bytes;
    const uint64_t stride = sb_frame_bytes(&f->stack) + f->layout.gap_bytes;
    int fd = -1;
    sb_status status = sb_input_open(f->path, &fd, err);
    for (size_t run = 0, count; status == SB_OK && run < frames; run += count, out += count * bytes) {
        const uint64_t offset = f->layout.offset + (first + run) * stride + skipped * value_bytes;
        count = read_across_gaps(fd, offset, bytes, stride - bytes, frames - run, out);
        if (count == 0) {
            status = sb_input_read(fd, f->path, offset, bytes, out, err);
            count = 1;
        }
        if (f->layout.type.big_endian)
            sb_swap_bytes(out, out, count * values, value_bytes);
    }
    if (fd >= 0)
        close(fd);
    return status;
}

static sb_status read_frames(sb_frames *stack, size_t first, size_t frames, void *out, sb_error *err)
{
    const flat *f = (flat *)stack;
    if (f->layout.gap_bytes)
        return read_runs(f, first, 0, sb_area(stack->size), frames, out, err);
    return read_runs(f, first, 0, frames * sb_area(stack->size), 1, out, err);
}

static sb_status read_part(sb_frames *stack, size_t first, size_t skipped, size_t values, void *out, sb_error *err)
{
    return read_runs((flat *)stack, first, skipped, values, 1, out, err);
}

sb_status sb_frames_flat(sb_source *source, const sb_input *file, const sb_flat_layout *layout, size_t planned,
                         sb_frames **stack, sb_error *err)
{
    flat *f = NULL;
    SB_NEW_IN(f, &source->scope, 1, "a reader", err);
    *f = (flat){.stack = {.size = {layout->size[0], layout->size[1]},
                          .type = sb_carrier_type(layout->type),
                          .read = read_frames,
                          .read_part = read_part,
                          .uncompressed = true},
                .path = file->path,
                .layout = *layout};
    const uint64_t bytes = file->bytes - SB_MIN(file->bytes, layout->offset);
    const uint64_t stride = sb_frame_bytes(&f->stack) + layout->gap_bytes;
    const size_t held = (bytes + layout->gap_bytes) / stride; /* the last frame needs no gap after it */
    if (planned ? held < planned : held * stride < bytes)
        sb_source_lacks(source, "%s is cut short", file->path);
    f->stack.count = planned ? SB_MIN(held, planned) : held;
    *stack = &f->stack;
    return layout->type.half ? sb_frames_widened(&source->scope, stack, err) : SB_OK;
}
