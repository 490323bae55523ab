/* A virtual data set. The library fills in for a missing source without a word, and lacks the detectors' filters, so
 * the sources are opened and read here. Only irregular selections are left to it. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "read/hdf5/mosaic.h"

typedef struct {
    const sb_dataset *set;
    hid_t creation;
    sb_mosaic_piece *pieces;
    size_t count;
    size_t frames;    /* before the first whose source is lacking */
    uint64_t covered; /* values that have a source */
    bool irregular;
} survey;

/* NOLINTNEXTLINE(misc-no-recursion): SB_MOST_VIRTUAL_DEPTH deep */
static sb_status find_source(const survey *s, size_t i, sb_dataset *from, sb_error *err)
{
    const sb_dataset *set = s->set;
    char file_name[PATH_MAX] = "", name[PATH_MAX] = "";
    H5Pget_virtual_filename(s->creation, i, file_name, sizeof file_name);
    H5Pget_virtual_dsetname(s->creation, i, name, sizeof name);
    const char *path = set->file.path;
    hid_t file = set->file_id;
    if (strcmp(file_name, ".") != 0) {
        if (!(path = sb_source_beside(set->source, path, file_name, err)))
            return SB_NO_MEMORY;
        SB_TRY(sb_h5_open(path, &file, err));
        sb_h5_temporary(file);
    }
    SB_TRY(sb_dataset_find(set->source, path, file, name, from, err));
    from->depth = set->depth + 1;
    return SB_OK;
}

/* Of a source that is a series, takes the one scan that the piece reads. False if it reads several. */
static bool take_one_scan(sb_dataset *from, sb_mosaic_piece *p)
{
    const int axis = from->view.series_axis;
    if (axis < 0)
        return true;
    uint64_t run = 0, skipped = 0;
    const uint64_t scan_values = sb_dataset_frames(from).count * from->shape4[2] * from->shape4[3];
    const uint64_t index = sb_selection_place(&p->there, p->skipped, &run) / scan_values;
    if (index >= from->shape[axis] ||
        sb_selection_place(&p->there, p->skipped + p->here.values - 1, &run) / scan_values != index)
        return false;
    from->view.index = index;
    sb_selection_slice(&p->there, axis, from->view.index, &skipped);
    p->skipped -= skipped;
    return true;
}

/* The first frame here that needs a frame which the source lacks; SIZE_MAX for none. */
static size_t first_lacking(const sb_dataset *set, const sb_mosaic_piece *p)
{
    const uint64_t held = p->from ? sb_selection_before(&p->there, p->from->count * sb_area(p->from->size)) : 0;
    const uint64_t number = held - SB_MIN(held, p->skipped);
    uint64_t run = 0;
    return number >= p->here.values ? SIZE_MAX
                                    : sb_selection_place(&p->here, number, &run) / (set->shape4[2] * set->shape4[3]);
}

/* A source that is still growing is taken to have the length that the selection needs. */
static bool select_there(hid_t space, const sb_dataset *from, uint64_t values, sb_selection *there)
{
    hsize_t shape[H5S_MAX_RANK], start[H5S_MAX_RANK], end[H5S_MAX_RANK];
    memcpy(shape, from->shape, sizeof shape);
    uint64_t inner = 1;
    for (int axis = 1; axis < from->rank; axis++)
        inner = sb_times(inner, shape[axis]);
    if (H5Sget_select_type(space) == H5S_SEL_ALL)
        shape[0] = SB_MAX(shape[0], inner ? values / inner : 0);
    else if (H5Sget_select_bounds(space, start, end) >= 0)
        shape[0] = SB_MAX(shape[0], SB_MIN(end[0], SB_MOST_FRAMES) + 1);
    return (from->rank > 2 || shape[0] == from->shape[0]) && sb_selection_take(space, from->rank, shape, there) &&
           there->values == values;
}

static sb_status open_piece(survey *s, size_t i, uint64_t values, bool regular, sb_mosaic_piece *p, sb_error *err)
{
    sb_source *source = s->set->source;
    sb_dataset from;
    SB_TRY(find_source(s, i, &from, err));
    SB_NEW_IN(p->there.axes, &source->scope, (size_t)from.rank, "a reader", err);
    regular = regular && sb_dataset_frames(&from).count &&
              select_there(sb_h5_temporary(H5Pget_virtual_srcspace(s->creation, i)), &from, values, &p->there) &&
              take_one_scan(&from, p);
    SB_TRY(sb_dataset_stack(&from, &p->from, err));
    const bool whole = p->from && p->from->count == sb_dataset_frames(&from).count &&
                       (from.view.series_axis >= 0 || values <= p->from->count * sb_area(p->from->size));
    const size_t lacking = regular ? first_lacking(s->set, p) : whole ? SIZE_MAX : p->first_frame;
    s->irregular |= !regular && whole;
    s->frames = SB_MIN(s->frames, lacking);
    s->count += regular && p->from;
    if (lacking != SIZE_MAX)
        sb_source_lacks(source, "%s holds fewer frames than %s takes from it", from.file.path, s->set->file.path);
    return SB_OK;
}

static sb_status take_mapping(survey *s, size_t i, sb_error *err)
{
    const sb_dataset *set = s->set;
    const hid_t here = sb_h5_temporary(H5Pget_virtual_vspace(s->creation, i));
    const hssize_t values = H5Sget_select_npoints(here);
    if (values < 0)
        return sb_fail(err, SB_BAD_INPUT, "%s in %s is a virtual data set without a fixed size; open its source files",
                       set->name, set->file.path);
    if (values == 0)
        return SB_OK;
    s->covered += (uint64_t)values;
    sb_mosaic_piece *p = &s->pieces[s->count];
    *p = (sb_mosaic_piece){0};
    SB_NEW_IN(p->here.axes, &set->source->scope, (size_t)set->rank, "a reader", err);
    bool regular = sb_selection_take(here, set->rank, set->shape, &p->here);
    const int series = set->view.series_axis;
    for (int axis = 0; regular && axis < series; axis++) /* else the scan's values are no run of the source's */
        regular = p->here.axes[axis].length == 1 || p->here.axes[series].length == 1;
    if (regular && series >= 0 && !sb_selection_slice(&p->here, series, set->view.index, &p->skipped))
        return SB_OK;
    if (regular) {
        uint64_t run = 0;
        const size_t area = set->shape4[2] * set->shape4[3];
        p->first_frame = sb_selection_place(&p->here, 0, &run) / area;
        p->end_frame = sb_selection_place(&p->here, p->here.values - 1, &run) / area + 1;
    }
    const sb_status status = open_piece(s, i, (uint64_t)values, regular, p, err);
    if (status == SB_INCOMPLETE)
        s->frames = SB_MIN(s->frames, p->first_frame);
    return sb_or_lacking(set->source, status, err);
}

static int by_first_frame(const void *a, const void *b)
{
    const size_t first = ((const sb_mosaic_piece *)a)->first_frame, second = ((const sb_mosaic_piece *)b)->first_frame;
    return (first > second) - (first < second);
}

/* Whether the piece is one run of whole frames on both sides. */
static bool as_run(const sb_dataset *set, const sb_mosaic_piece *p, sb_frames_part *part)
{
    const sb_frames all = sb_dataset_frames(set);
    const size_t area = sb_area(all.size);
    uint64_t run_here = 0, run_there = 0;
    sb_selection_place(&p->here, 0, &run_here);
    const uint64_t from = sb_selection_place(&p->there, p->skipped, &run_there);
    *part = (sb_frames_part){.stack = p->from, .first = from / area, .frames = p->end_frame - p->first_frame};
    return SB_MIN(run_here, run_there) >= p->here.values && p->here.values == part->frames * area && from % area == 0 &&
           p->from->type == all.type && p->from->size[0] == all.size[0] && p->from->size[1] == all.size[1];
}

/* Runs of whole frames are only joined, so that a device can still decode their chunks. */
static sb_status assemble(const survey *s, sb_frames **stack, sb_error *err)
{
    sb_source *source = s->set->source;
    sb_frames_part *parts = NULL;
    SB_NEW_IN(parts, &source->scope, s->count + 1, "a reader", err);
    qsort(s->pieces, s->count, sizeof *s->pieces, by_first_frame);
    size_t runs = 0;
    for (size_t joined = 0; runs < s->count && s->pieces[runs].first_frame < s->frames; runs++) {
        if (s->pieces[runs].first_frame != joined || !as_run(s->set, &s->pieces[runs], &parts[runs]))
            return sb_mosaic_frames(s->set, s->creation, s->pieces, s->count, s->frames, stack, err);
        parts[runs].frames = SB_MIN(parts[runs].frames, s->frames - joined);
        joined += parts[runs].frames;
    }
    return runs ? sb_frames_join(&source->scope, source->file.path, parts, runs, stack, err) : SB_OK;
}

sb_status sb_dataset_virtual(const sb_dataset *set, hid_t creation, sb_frames **stack, sb_error *err)
{
    size_t count = 0;
    H5Pget_virtual_count(creation, &count);
    if (set->depth == SB_MOST_VIRTUAL_DEPTH || (set->source->virtual_sources += count) > SB_MOST_VIRTUAL_SOURCES)
        return sb_fail(err, SB_BAD_INPUT,
                       "%s has virtual data sets past the limits of %d deep and %d sources; save a plain copy",
                       set->source->file.path, SB_MOST_VIRTUAL_DEPTH, SB_MOST_VIRTUAL_SOURCES);
    const size_t frames = sb_dataset_frames(set).count;
    survey s = {.set = set, .creation = creation, .frames = frames};
    SB_NEW_IN(s.pieces, &set->source->scope, count + 1, "a reader", err);
    for (size_t i = 0; i < count; i++) {
        sb_h5_enter();
        SB_TRY(sb_h5_leave(take_mapping(&s, i, err)));
    }
    const hssize_t values = sb_h5_count(set->id);
    if (!s.irregular)
        SB_TRY(assemble(&s, stack, err));
    else if (s.frames == frames && s.covered >= (uint64_t)values)
        SB_TRY(sb_dataset_through_library(set, stack, err));
    if (!*stack || (*stack)->count < frames)
        sb_source_lacks(set->source, "part of the virtual data set %s in %s has no source", set->name, set->file.path);
    return SB_OK;
}
