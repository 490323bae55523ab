#include "read/hdf5/selection.h"

#include "base/input.h"
#include "base/numbers.h"

bool sb_selection_take(hid_t space, int rank, const hsize_t *shape, sb_selection *s)
{
    hsize_t start[H5S_MAX_RANK], stride[H5S_MAX_RANK], count[H5S_MAX_RANK], block[H5S_MAX_RANK];
    const bool all = H5Sget_select_type(space) == H5S_SEL_ALL;
    if (!all && (H5Sget_simple_extent_ndims(space) != rank || H5Sis_regular_hyperslab(space) <= 0 ||
                 H5Sget_regular_hyperslab(space, start, stride, count, block) < 0))
        return false;
    s->rank = rank;
    s->values = 1;
    for (int axis = 0; axis < rank; axis++) {
        sb_selected_axis *a = &s->axes[axis];
        *a = (sb_selected_axis){.length = all ? shape[axis] : sb_times(count[axis], block[axis]),
                                .start = all ? 0 : start[axis],
                                .extent = shape[axis]};
        const bool unbroken = all || count[axis] == 1 || stride[axis] == block[axis];
        a->block = unbroken ? a->length : block[axis];
        a->stride = unbroken ? a->length : stride[axis];
        if (a->length == 0 || a->stride < a->block || a->start >= a->extent || a->block > a->extent - a->start ||
            sb_times(a->length / a->block - 1, a->stride) > a->extent - a->start - a->block)
            return false;
        s->values *= a->length;
    }
    return true;
}

static uint64_t selected_before(const sb_selected_axis *a, uint64_t at)
{
    const uint64_t past = at - SB_MIN(at, a->start);
    return SB_MIN(a->length, past / a->stride * a->block + SB_MIN(past % a->stride, a->block));
}

static bool is_selected(const sb_selected_axis *a, uint64_t at)
{
    return selected_before(a, at + 1) > selected_before(a, at);
}

bool sb_selection_slice(sb_selection *s, int axis, uint64_t index, uint64_t *skipped)
{
    sb_selected_axis *a = &s->axes[axis];
    if (!is_selected(a, index))
        return false;
    s->values /= a->length;
    *skipped = selected_before(a, index) * s->values;
    *a = (sb_selected_axis){.stride = 1, .block = 1, .length = 1, .extent = 1};
    return true;
}

uint64_t sb_selection_place(const sb_selection *s, uint64_t number, uint64_t *run)
{
    uint64_t place = 0, step = 1;
    bool whole_so_far = true; /* a run goes on through the next axis only if it took in all of this one */
    *run = 1;
    for (int axis = s->rank - 1; axis >= 0; axis--) {
        const sb_selected_axis *a = &s->axes[axis];
        const uint64_t along = number % a->length;
        if (whole_so_far)
            *run += (a->block - 1 - along % a->block) * step;
        whole_so_far &= a->block == a->extent;
        place += (a->start + along / a->block * a->stride + along % a->block) * step;
        step *= a->extent;
        number /= a->length;
    }
    return place;
}

uint64_t sb_selection_before(const sb_selection *s, uint64_t place)
{
    uint64_t before = 0, step = 1;
    for (int axis = s->rank - 1; axis >= 0; axis--) {
        const sb_selected_axis *a = &s->axes[axis];
        const uint64_t at = place % a->extent;
        before = selected_before(a, at) * step + (is_selected(a, at) ? before : 0);
        step *= a->length;
        place /= a->extent;
    }
    return place ? s->values : before;
}
