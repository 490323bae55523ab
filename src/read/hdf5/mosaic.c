#include "read/hdf5/mosaic.h"

#include <string.h>

typedef struct {
    sb_frames stack;
    sb_source *source;
    const sb_mosaic_piece *pieces;
    size_t count, *reach; /* the greatest end_frame up to each piece */
    uint8_t *blank;       /* a frame of the fill value */
} mosaic;

static sb_status fetch(const mosaic *m, sb_frames *from, size_t frame, void *out, sb_error *err)
{
    SB_TRY(from->read(from, frame, 1, out, err));
    if (from->type == m->stack.type)
        return SB_OK;
    sb_h5_enter();
    H5Tconvert(sb_h5_type(from->type), sb_h5_type(m->stack.type), sb_area(from->size), out, NULL, H5P_DEFAULT);
    return sb_h5_leave(SB_OK);
}

/* Copies what the piece gives to the values from `first` to `end`. */
static sb_status paste(const mosaic *m, const sb_mosaic_piece *p, size_t first, size_t end, uint8_t *out, sb_error *err)
{
    const size_t area = sb_area(p->from->size), bytes = sb_type_bytes(m->stack.type);
    const uint64_t last = sb_selection_before(&p->here, end);
    uint8_t *frame = sb_source_borrow(m->source, area * SB_MAX(bytes, sb_type_bytes(p->from->type)), err);
    if (!frame)
        return SB_NO_MEMORY;
    size_t held = SIZE_MAX;
    for (uint64_t number = sb_selection_before(&p->here, first), run = 0; number < last; number += run) {
        uint64_t run_there = 0;
        const uint64_t to = sb_selection_place(&p->here, number, &run);
        const uint64_t from = sb_selection_place(&p->there, p->skipped + number, &run_there);
        run = SB_MIN(SB_MIN(run, run_there), SB_MIN(last - number, area - from % area));
        const sb_status status = held == from / area ? SB_OK : fetch(m, p->from, from / area, frame, err);
        if (status != SB_OK)
            return sb_source_give_back(m->source, frame, status);
        held = from / area;
        memcpy(out + (to - first) * bytes, frame + from % area * bytes, run * bytes);
    }
    return sb_source_give_back(m->source, frame, SB_OK);
}

static sb_status read_frames(sb_frames *stack, size_t first, size_t frames, void *out, sb_error *err)
{
    const mosaic *m = (mosaic *)stack;
    const size_t area = sb_area(stack->size), bytes = sb_frame_bytes(stack);
    for (size_t i = 0; i < frames; i++)
        memcpy((uint8_t *)out + i * bytes, m->blank, bytes);
    size_t low = 0;
    for (size_t high = m->count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (m->reach[middle] <= first)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t i = low; i < m->count && m->pieces[i].first_frame < first + frames; i++)
        SB_TRY(paste(m, &m->pieces[i], first * area, (first + frames) * area, out, err));
    return SB_OK;
}

/* Ends the stack at the first frame that has fewer pixels than some other. */
static sb_status count_whole_frames(mosaic *m, size_t *most_pixels, sb_error *err)
{
    const size_t area = sb_area(m->stack.size), frames = m->stack.count;
    size_t *pixels = NULL;
    SB_NEW(pixels, m->source->scope.host, frames + 1, "the file's index", err);
    for (const sb_mosaic_piece *p = m->pieces; p < m->pieces + m->count; p++)
        for (uint64_t number = 0, run = 0; number < p->here.values;) {
            const size_t frame = sb_selection_place(&p->here, number, &run) / area;
            if (frame >= frames)
                break;
            const uint64_t next = sb_selection_before(&p->here, (frame + 1) * area);
            pixels[frame] += next - number;
            *most_pixels = SB_MAX(*most_pixels, SB_MIN(pixels[frame], area));
            number = next;
        }
    m->stack.count = 0;
    while (m->stack.count < frames && pixels[m->stack.count] >= SB_MAX(*most_pixels, 1))
        m->stack.count++;
    sb_free(pixels);
    return SB_OK;
}

static sb_status flag_gaps(const mosaic *m, sb_error *err)
{
    const size_t area = sb_area(m->stack.size);
    uint8_t *flagged = NULL;
    SB_NEW_IN(flagged, &m->source->scope, area, "the pixel mask", err);
    memset(flagged, 1, area);
    for (const sb_mosaic_piece *p = m->pieces; p < m->pieces + m->count && p->first_frame == 0; p++)
        for (uint64_t number = 0, run = 0, end = sb_selection_before(&p->here, area); number < end; number += run) {
            const uint64_t place = sb_selection_place(&p->here, number, &run);
            memset(flagged + place, 0, SB_MIN(run, end - number));
        }
    m->source->flagged = flagged;
    sb_source_note(m->source, "pixels that the virtual data set leaves without a source are flagged as bad");
    return SB_OK;
}

sb_status sb_mosaic_frames(const sb_dataset *set, hid_t creation, const sb_mosaic_piece *pieces, size_t count,
                           size_t frames, sb_frames **stack, sb_error *err)
{
    sb_source *source = set->source;
    mosaic *m = NULL;
    SB_NEW_IN(m, &source->scope, 1, "a reader", err);
    *m = (mosaic){.stack = sb_dataset_frames(set), .source = source, .pieces = pieces, .count = count};
    m->stack.count = frames;
    m->stack.read = read_frames;
    SB_NEW_IN(m->reach, &source->scope, count + 1, "a reader", err);
    for (size_t i = 0; i < count; i++)
        m->reach[i] = SB_MAX(pieces[i].end_frame, i ? m->reach[i - 1] : 0);
    const size_t area = sb_area(m->stack.size), bytes = sb_type_bytes(m->stack.type);
    size_t pixels = 0;
    SB_TRY(count_whole_frames(m, &pixels, err));
    if (m->stack.count == 0)
        return SB_OK;
    SB_NEW_IN(m->blank, &source->scope, area * bytes, "a reader", err);
    H5Pget_fill_value(creation, sb_h5_type(m->stack.type), m->blank);
    for (size_t i = 1; i < area; i++)
        memcpy(m->blank + i * bytes, m->blank, bytes);
    *stack = &m->stack;
    if (pixels == area)
        return SB_OK;
    if (set->depth == 0 && !sb_source_axes(source).detector_first)
        return flag_gaps(m, err);
    *stack = NULL;
    return SB_OK;
}
