/* Scans with several frames at each position, or several passes over all of them. A position's frames are summed. */
#include <math.h>
#include <string.h>

#include "base/values.h"
#include "read/source.h"

typedef struct {
    sb_frames stack;
    sb_source *source;
    sb_frames *stored;
    size_t per_position, first_pass, passes, pass_frames;
} summed;

static sb_status sum_position(const summed *s, size_t position, double *sums, void *frame, sb_error *err)
{
    const size_t pixels = sb_area(s->stack.size);
    memset(sums, 0, pixels * sizeof *sums);
    for (size_t pass = s->first_pass; pass < s->first_pass + s->passes; pass++)
        for (size_t i = 0; i < s->per_position; i++) {
            SB_TRY(s->stored->read(s->stored, pass * s->pass_frames + position * s->per_position + i, 1, frame, err));
            sb_add_marked(frame, s->stored->type, pixels, sums);
        }
    return SB_OK;
}

static sb_status read_summed(sb_frames *stack, size_t first, size_t frames, void *out, sb_error *err)
{
    const summed *s = (summed *)stack;
    const size_t pixels = sb_area(stack->size);
    double *sums = sb_source_borrow(s->source, pixels * sizeof *sums, err);
    if (!sums)
        return SB_NO_MEMORY;
    sb_status status = SB_OK;
    for (size_t i = 0; i < frames && status == SB_OK; i++) {
        void *frame = (char *)out + i * sb_frame_bytes(stack); /* the sum's type is no narrower than the stored one */
        status = sum_position(s, first + i, sums, frame, err);
        if (status == SB_OK && !sb_store_sums(sums, pixels, stack->type, frame))
            status = sb_fail(err, SB_BAD_INPUT, "the values in %s are too large to sum exactly; save them as float64",
                             s->source->file.path);
    }
    return sb_source_give_back(s->source, sums, status);
}

static bool is_plain_stack(const sb_source *source)
{
    return source->rank != 4 && !sb_source_axes(source).detector_first;
}

/* Whole scans' worth of spare frames are no flyback, and the file does not say how they are ordered. */
static sb_status refuse_unexplained(const sb_source *source, size_t total, sb_error *err)
{
    const sb_read_options *o = source->options;
    const bool given = o->scan[0] && !(o->scan_fills_only && source->scan[0]);
    const size_t rows = given ? (size_t)o->scan[0] : source->scan[0],
                 columns = given ? (size_t)o->scan[1] : source->scan[1];
    const size_t positions = sb_times(rows, columns);
    const bool leaves_out = source->flyback || source->skip || source->skip_end || o->flyback || o->skip || o->skip_end;
    if (!positions || total <= positions || total % positions || leaves_out || !is_plain_stack(source))
        return SB_OK;
    const size_t times = total / positions;
    return sb_fail(err, SB_BAD_INPUT,
                   "%s holds %zu frames, but a %zu x %zu scan (from %s) needs %zu; correct --scan, or give "
                   "--frames-per-position %zu if each position has that many, or --scan-passes %zu if the scan was run "
                   "that often",
                   source->file.path, total, rows, columns, given ? "--scan" : source->scan_from, positions, times,
                   times);
}

static sb_status make_view(sb_source *source, const summed *plan, sb_error *err)
{
    sb_frames *stored = source->stack;
    const size_t before_last = (plan->first_pass + plan->passes - 1) * plan->pass_frames;
    const size_t in_last = SB_MIN(stored->count - SB_MIN(stored->count, before_last), plan->pass_frames);
    const size_t terms = plan->per_position * plan->passes;
    if (in_last == plan->pass_frames && plan->first_pass + plan->passes < (size_t)source->info.scans)
        source->lacking.message[0] = '\0'; /* only later passes can be lacking */
    if (terms == 1) {
        const sb_frames_part pass = {.stack = stored, .first = before_last, .frames = in_last};
        return sb_frames_join(&source->scope, source->file.path, &pass, 1, &source->stack, err);
    }
    summed *s = NULL;
    SB_NEW_IN(s, &source->scope, 1, "a reader", err);
    *s = *plan;
    s->stack = (sb_frames){.count = in_last / plan->per_position,
                           .size = {stored->size[0], stored->size[1]},
                           .type = sb_binned_type(stored->type, (int)ceil(sqrt((double)terms))),
                           .read = read_summed};
    source->stack = &s->stack;
    return SB_OK;
}

sb_status sb_source_sum_repeats(sb_source *source, sb_error *err)
{
    const sb_read_options *o = source->options;
    if (!source->stack)
        return SB_OK;
    const size_t per_position =
        SB_MAX(1, o->frames_per_position ? (size_t)o->frames_per_position : source->per_position);
    const size_t passes = SB_MAX(1, o->scan_passes ? (size_t)o->scan_passes : source->passes);
    const size_t total = SB_MAX(source->planned, source->stack->count);
    if (per_position * passes == 1)
        return refuse_unexplained(source, total, err);
    if (!is_plain_stack(source))
        return sb_fail(err, SB_BAD_INPUT,
                       "%s is no plain stack of frames; leave out --frames-per-position and --scan-passes",
                       source->file.path);
    if (total % (per_position * passes) || total == 0)
        return sb_fail(err, source->planned ? SB_BAD_INPUT : SB_INCOMPLETE,
                       "%s holds %zu frames, which do not make %zu passes with %zu at each position; correct "
                       "--scan-passes or --frames-per-position",
                       source->file.path, total, passes, per_position);
    source->info.scans = (int)SB_MIN(passes, SB_MOST_FRAMES);
    SB_TRY(sb_series_check_index(source, err));
    const summed plan = {.source = source,
                         .stored = source->stack,
                         .per_position = per_position,
                         .first_pass = (size_t)o->index.value,
                         .passes = o->index.given ? 1 : passes,
                         .pass_frames = total / passes};
    if (per_position > 1)
        sb_source_note(source, "the %zu frames at each position are summed", per_position);
    if (plan.passes > 1)
        sb_source_note(source, "the %zu passes are summed as they are, with any drift; --index takes one", passes);
    source->planned /= per_position * passes;
    return make_view(source, &plan, err);
}
