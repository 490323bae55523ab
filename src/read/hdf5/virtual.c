/* A virtual data set. The library fills in for a missing source without a word, so each source is opened here; and
 * where sources hold runs of whole frames, they are read directly. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "read/hdf5/dataset.h"

typedef struct {
    size_t first_value, values; /* in the virtual data set */
    sb_frames_part part;        /* no stack unless it is a run of whole frames on both sides */
    bool whole;
} mapping;

/* Finds the selection's first value in row-major order, and says whether it is an unbroken run. */
static bool find_run(hid_t selection, const sb_dataset *set, size_t values, size_t *first)
{
    hsize_t start[H5S_MAX_RANK], end[H5S_MAX_RANK];
    *first = 0;
    if (H5Sget_select_type(selection) == H5S_SEL_ALL)
        return true;
    if (H5Sget_simple_extent_ndims(selection) != set->rank || H5Sget_select_bounds(selection, start, end) < 0)
        return false;
    size_t last = 0;
    for (int axis = 0; axis < set->rank; axis++) {
        *first = *first * set->shape[axis] + start[axis];
        last = last * set->shape[axis] + end[axis];
    }
    return last - *first + 1 == values;
}

/* NOLINTNEXTLINE(misc-no-recursion): SB_MOST_VIRTUAL_DEPTH deep */
static sb_status open_source(const sb_dataset *set, hid_t creation, size_t i, sb_dataset *from, sb_frames **stack,
                             sb_error *err)
{
    char file_name[PATH_MAX] = "", name[PATH_MAX] = "";
    H5Pget_virtual_filename(creation, i, file_name, sizeof file_name);
    H5Pget_virtual_dsetname(creation, i, name, sizeof name);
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
    return sb_dataset_stack(from, stack, err);
}

static sb_status take_mapping(const sb_dataset *set, hid_t creation, size_t i, mapping *m, sb_error *err)
{
    const hid_t here = sb_h5_temporary(H5Pget_virtual_vspace(creation, i));
    const hssize_t values = H5Sget_select_npoints(here);
    if (values < 0)
        return sb_fail(err, SB_BAD_INPUT, "%s in %s is a virtual data set without a fixed size; open its source files",
                       set->name, set->file.path);
    m->values = (size_t)values;
    const size_t frame = set->shape4[2] * set->shape4[3];
    const bool run_here = find_run(here, set, m->values, &m->first_value) && m->first_value % frame == 0;
    sb_dataset from;
    sb_frames *stack = NULL;
    SB_TRY(sb_or_lacking(set->source, open_source(set, creation, i, &from, &stack, err), err));
    if (!stack)
        return SB_OK;
    size_t first = 0;
    const bool run_there = find_run(sb_h5_temporary(H5Pget_virtual_srcspace(creation, i)), &from, m->values, &first);
    m->whole = stack->count == sb_dataset_frames(&from).count && m->values <= stack->count * sb_area(stack->size);
    if (run_here && run_there && first % frame == 0 && m->values % frame == 0 && stack->type == set->type.type &&
        from.shape4[2] == set->shape4[2] && from.shape4[3] == set->shape4[3]) {
        first /= frame;
        m->part = (sb_frames_part){.stack = stack,
                                   .first = first,
                                   .frames = SB_MIN(m->values / frame, stack->count - SB_MIN(first, stack->count))};
        m->whole = m->part.frames == m->values / frame;
    }
    if (!m->whole)
        sb_source_lacks(set->source, "%s holds fewer frames than %s takes from it", from.file.path, set->file.path);
    return SB_OK;
}

static int by_place(const void *a, const void *b)
{
    const size_t first = ((const mapping *)a)->first_value, second = ((const mapping *)b)->first_value;
    return (first > second) - (first < second);
}

static sb_status assemble(const sb_dataset *set, mapping *mappings, size_t count, sb_frames **stack, sb_error *err)
{
    const size_t frame = set->shape4[2] * set->shape4[3], frames = sb_dataset_frames(set).count;
    qsort(mappings, count, sizeof *mappings, by_place);
    sb_frames_part *parts = NULL;
    SB_NEW_IN(parts, &set->source->scope, count, "a reader", err);
    size_t runs = 0, joined = 0, covered = 0;
    bool whole = true;
    for (size_t i = 0; i < count; i++) {
        if (whole && runs == i && mappings[i].part.stack && mappings[i].first_value == joined * frame) {
            parts[runs++] = mappings[i].part;
            joined += mappings[i].part.frames;
        }
        whole &= mappings[i].whole;
        covered += mappings[i].values;
    }
    if (whole && covered >= frames * frame && runs < count)
        return sb_dataset_through_library(set, stack, err);
    if (joined < frames)
        sb_source_lacks(set->source, "part of the virtual data set %s in %s has no source", set->name, set->file.path);
    return runs ? sb_frames_join(&set->source->scope, set->source->file.path, parts, runs, stack, err) : SB_OK;
}

sb_status sb_dataset_virtual(const sb_dataset *set, hid_t creation, sb_frames **stack, sb_error *err)
{
    size_t count = 0;
    H5Pget_virtual_count(creation, &count);
    if (set->depth == SB_MOST_VIRTUAL_DEPTH || (set->source->virtual_sources += count) > SB_MOST_VIRTUAL_SOURCES)
        return sb_fail(err, SB_BAD_INPUT,
                       "%s has virtual data sets past the limits of %d deep and %d sources; save a plain copy",
                       set->source->file.path, SB_MOST_VIRTUAL_DEPTH, SB_MOST_VIRTUAL_SOURCES);
    mapping *mappings = NULL;
    SB_NEW_IN(mappings, &set->source->scope, count, "a reader", err);
    for (size_t i = 0; i < count; i++) {
        sb_h5_enter();
        SB_TRY(sb_h5_leave(take_mapping(set, creation, i, &mappings[i], err)));
    }
    return assemble(set, mappings, count, stack, err);
}
