/* float16 values, presented as float32. */
#include "base/values.h"
#include "read/source.h"

typedef struct {
    sb_frames stack;
    sb_frames *halves;
} widened;

static sb_status read_frames(sb_frames *stack, size_t first, size_t frames, void *out, sb_error *err)
{
    sb_frames *halves = ((widened *)stack)->halves;
    SB_TRY(halves->read(halves, first, frames, out, err));
    sb_widen_halves(out, frames * sb_area(stack->size));
    return SB_OK;
}

static sb_status read_part(sb_frames *stack, size_t frame, size_t skipped, size_t values, void *out, sb_error *err)
{
    sb_frames *halves = ((widened *)stack)->halves;
    SB_TRY(halves->read_part(halves, frame, skipped, values, out, err));
    sb_widen_halves(out, values);
    return SB_OK;
}

sb_status sb_frames_widened(sb_scope *scope, sb_frames **stack, sb_error *err)
{
    sb_frames *halves = *stack;
    widened *w = NULL;
    SB_NEW_IN(w, scope, 1, "a reader", err);
    *w = (widened){.stack = {.count = halves->count,
                             .size = {halves->size[0], halves->size[1]},
                             .type = SB_FLOAT32,
                             .read = read_frames,
                             .read_part = halves->read_part ? read_part : NULL,
                             .uncompressed = halves->uncompressed},
                   .halves = halves};
    *stack = &w->stack;
    return SB_OK;
}
