#include "read/source.h"

typedef struct {
    sb_frames stack;
    size_t count;
    struct placed_part {
        sb_frames_part part;
        size_t start;
    } * parts;
} joined;

/* The longest stretch from `frame` on, of at most `most`, that is contiguous in one part. */
static sb_frames_part locate(const sb_frames *stack, size_t frame, size_t most)
{
    const joined *j = (const joined *)stack;
    size_t low = 0;
    for (size_t high = j->count; high - low > 1;) {
        const size_t middle = (low + high) / 2;
        *(j->parts[middle].start <= frame ? &low : &high) = middle;
    }
    const sb_frames_part *part = &j->parts[low].part;
    const size_t at = frame - j->parts[low].start, run = part->gap ? part->run : part->frames;
    return (sb_frames_part){.stack = part->stack,
                            .first = part->first + at + at / run * part->gap,
                            .frames = SB_MIN(most, SB_MIN(run - at % run, part->frames - at))};
}

static sb_status read_frames(sb_frames *stack, size_t first, size_t frames, void *out, sb_error *err)
{
    for (size_t done = 0; done < frames;) {
        const sb_frames_part p = locate(stack, first + done, frames - done);
        SB_TRY(p.stack->read(p.stack, p.first, p.frames, (char *)out + done * sb_frame_bytes(stack), err));
        done += p.frames;
    }
    return SB_OK;
}

static sb_status read_packed(sb_frames *stack, size_t first, size_t frames, uint8_t *bytes, size_t *starts,
                             uint32_t *sizes, sb_error *err)
{
    for (size_t done = 0, used = 0; done < frames;) {
        const sb_frames_part p = locate(stack, first + done, frames - done);
        SB_TRY(p.stack->read_packed(p.stack, p.first, p.frames, bytes + used, starts + done, sizes + done, err));
        for (const size_t end = done + p.frames; done < end; done++)
            starts[done] += used;
        used = starts[done - 1] + sizes[done - 1];
    }
    return SB_OK;
}

static sb_status damaged(sb_frames *stack, size_t frame, sb_error *err)
{
    const sb_frames_part p = locate(stack, frame, 1);
    return p.stack->damaged(p.stack, p.first, err);
}

sb_status sb_frames_join(sb_scope *scope, const char *path, const sb_frames_part *parts, size_t count,
                         sb_frames **stack, sb_error *err)
{
    const sb_frames *like = parts[0].stack;
    if (count == 1 && parts[0].frames == like->count) {
        *stack = parts[0].stack;
        return SB_OK;
    }
    joined *j = NULL;
    SB_NEW_IN(j, scope, 1, "a reader", err);
    SB_NEW_IN(j->parts, scope, count, "a reader", err);
    j->count = count;
    j->stack = (sb_frames){.size = {like->size[0], like->size[1]},
                           .type = like->type,
                           .read = read_frames,
                           .uncompressed = true,
                           .packing = like->packing,
                           .read_packed = read_packed,
                           .damaged = damaged};
    for (size_t i = 0; i < count; i++) {
        const sb_frames *part = parts[i].stack;
        if (part->size[0] != like->size[0] || part->size[1] != like->size[1] || part->type != like->type)
            return sb_fail(err, SB_BAD_INPUT,
                           "data file %zu of %s holds %d x %d %s frames, but the first holds %d x %d %s; it is from "
                           "another scan",
                           i + 1, path, part->size[0], part->size[1], sb_type_name(part->type), like->size[0],
                           like->size[1], sb_type_name(like->type));
        j->parts[i] = (struct placed_part){.part = parts[i], .start = j->stack.count};
        j->stack.count += parts[i].frames;
        j->stack.uncompressed &= part->uncompressed;
        j->stack.packed_frame_bytes = SB_MAX(j->stack.packed_frame_bytes, part->packed_frame_bytes);
        if (parts[i].frames && part->packing != like->packing)
            j->stack.packing = SB_PACKING_NONE;
    }
    *stack = &j->stack;
    return SB_OK;
}
