/* One scan out of a file that holds several. */
#include "base/values.h"
#include "read/source.h"

sb_status sb_series_check_index(const sb_source *source, sb_error *err)
{
    const int index = source->options->index.value, scans = SB_MAX(1, source->info.scans);
    if (index < scans)
        return SB_OK;
    if (scans == 1)
        return sb_fail(err, SB_BAD_INPUT, "%s holds one scan, so it has no --index %d; leave that out",
                       source->file.path, index);
    return sb_fail(err, SB_BAD_INPUT, "%s holds %d scans, so it has no --index %d; give one from 0 to %d",
                   source->file.path, scans, index, scans - 1);
}

typedef struct {
    sb_frames stack;
    sb_source *source;
    sb_frames *stored;
    size_t scans, index;
} one_of_series;

/* The series is the fastest axis, so that a frame's values are spread over as many stored frames as there are scans. */
static sb_status read_interleaved(sb_frames *stack, size_t first, size_t frames, void *out, sb_error *err)
{
    const one_of_series *s = (one_of_series *)stack;
    const size_t bytes = sb_frame_bytes(stack);
    uint8_t *all = sb_source_borrow(s->source, s->scans * bytes, err);
    if (!all)
        return SB_NO_MEMORY;
    sb_status status = SB_OK;
    for (size_t i = 0; i < frames && status == SB_OK; i++)
        if ((status = s->stored->read(s->stored, (first + i) * s->scans, s->scans, all, err)) == SB_OK)
            sb_pick_runs(all, sb_area(stack->size), s->scans, s->index, sb_type_bytes(stack->type),
                         (uint8_t *)out + i * bytes);
    return sb_source_give_back(s->source, all, status);
}

/* How many frames in a row belong to one scan; 0 if scans alternate within a frame. */
static size_t frames_together(const sb_source *source)
{
    return source->series_stride / (source->shape[source->rank - 2] * source->shape[source->rank - 1]);
}

size_t sb_series_frames_needed(const sb_source *source)
{
    if (!source->series_stride)
        return source->planned;
    const size_t scans = (size_t)source->info.scans, later = scans - 1 - (size_t)source->options->index.value;
    return source->planned * scans - later * frames_together(source);
}

sb_status sb_series_take_scan(sb_source *source, sb_error *err)
{
    if (!source->series_stride)
        return SB_OK;
    sb_frames *stored = source->stack;
    const size_t scans = (size_t)source->info.scans, index = (size_t)source->options->index.value;
    const size_t run = frames_together(source);
    if (run) {
        const size_t rest = stored->count - SB_MIN(stored->count, index * run), period = run * scans;
        const sb_frames_part part = {.stack = stored,
                                     .first = index * run,
                                     .frames = rest / period * run + SB_MIN(rest % period, run),
                                     .run = run,
                                     .gap = period - run};
        return sb_frames_join(&source->scope, source->file.path, &part, 1, &source->stack, err);
    }
    one_of_series *s = NULL;
    SB_NEW_IN(s, &source->scope, 1, "a reader", err);
    *s = (one_of_series){.stack = {.count = stored->count / scans,
                                   .size = {stored->size[0], stored->size[1]},
                                   .type = stored->type,
                                   .read = read_interleaved},
                         .source = source,
                         .stored = stored,
                         .scans = scans,
                         .index = index};
    source->stack = &s->stack;
    return SB_OK;
}

static sb_status refuse_to_choose(sb_frames *stack, size_t first, size_t frames, void *out, sb_error *err)
{
    const one_of_series *s = (one_of_series *)stack;
    return sb_fail(err, SB_BAD_INPUT, "%s is a 5-D series of %zu scans; choose one with --index, from 0 to %zu",
                   s->source->file.path, s->scans, s->scans - 1);
}

sb_status sb_series_require_index(sb_source *source, sb_error *err)
{
    if (source->options->index.given && source->info.scans > 1)
        json_object_set_new(source->about, "index", json_integer(source->options->index.value));
    if (!source->series_stride || source->options->index.given)
        return SB_OK;
    const sb_frames *first = source->stack;
    one_of_series *s = NULL;
    SB_NEW_IN(s, &source->scope, 1, "a reader", err);
    *s = (one_of_series){.stack = {.count = first->count,
                                   .size = {first->size[0], first->size[1]},
                                   .type = first->type,
                                   .read = refuse_to_choose},
                         .source = source,
                         .scans = (size_t)source->info.scans};
    source->stack = &s->stack;
    return SB_OK;
}
