/* Patterns from the store, which keeps each pixel's values together. The positions are sorted into tiles that share a
 * block, so that each of a pixel's groups is fetched once for a whole tile. A view's patterns are blended afterwards,
 * from a box of its source's pixels. */
#include <stdlib.h>

#include "device/cpu/cpu.h"
#include "device/cpu/vector/count_store.h"

enum {
    TILE = 64,         /* positions, and pixels, that are transposed at once */
    TASK_PIXELS = 512, /* so that even one pattern is shared among the threads */
    AHEAD = 8,         /* groups to fetch in advance */
    MOST_PICKED = 4,   /* a tile with more positions touches most of a group, so all of that is fetched */
};

typedef struct {
    uint32_t position, row; /* in the scan, and in the output */
} entry;

typedef struct {
    const sb_store *store;
    const entry *entries; /* by position */
    size_t *tile_starts;  /* in the entries, with one more for the end */
    const uint32_t *pixels;
    size_t pixel_count, stride;
    float *out;
} gather_job;

static int by_position(const void *a, const void *b)
{
    const uint32_t left = ((const entry *)a)->position, right = ((const entry *)b)->position;
    return (left > right) - (left < right);
}

SB_FN void prefetch(const sb_store *store, uint32_t slot, size_t block, size_t places)
{
    if (slot == SB_NO_SLOT)
        return;
    const uint8_t *strip = sb_strips_at(store, slot, block)[0];
    if (places > MOST_PICKED) {
        sb_prefetch_group(store, slot, block, false);
    } else if (strip) {
        __builtin_prefetch(sb_group_in(strip, slot));
        __builtin_prefetch(sb_group_in(strip, slot) + SB_LINE_BYTES);
    }
}

/* Fills planes[plane][place][pixel] for `width` pixels of the list, from `first` on. */
static void gather_tile(const gather_job *job, size_t block, const int32_t *places, size_t count, size_t first,
                        size_t width, uint8_t *planes)
{
    const sb_store *store = job->store;
    _Alignas(64) uint8_t values[SB_GROUP_VALUES] = {0};
    memset(planes, 0, (size_t)store->planes * count * TILE);
    for (size_t k = 0; k < width; k++) {
        prefetch(store, store->slots[job->pixels[SB_MIN(first + k + AHEAD, job->pixel_count - 1)]], block, count);
        const uint32_t slot = store->slots[job->pixels[first + k]];
        for (int plane = 0; slot != SB_NO_SLOT && plane < store->planes; plane++) {
            const uint8_t *strip = sb_strips_at(store, slot, block)[plane];
            if (!strip)
                continue;
            SB_AT_LEVEL(sb_pick_values)(sb_group_in(strip, slot), places, count, values);
            for (size_t i = 0; i < count; i++)
                planes[(plane * count + i) * TILE + k] = values[places[i]];
        }
    }
}

static sb_status gather_task(void *argument, size_t task, int worker, sb_error *err)
{
    const gather_job *job = argument;
    const size_t parts = sb_div_up(job->pixel_count, TASK_PIXELS), tile = task / parts;
    const size_t start = task % parts * TASK_PIXELS, end = SB_MIN(start + TASK_PIXELS, job->pixel_count);
    const entry *entries = job->entries + job->tile_starts[tile];
    const size_t count = job->tile_starts[tile + 1] - job->tile_starts[tile];
    int32_t places[TILE];
    _Alignas(64) uint8_t planes[SB_MOST_PLANES * TILE * TILE];
    _Alignas(64) float floats[TILE * TILE];
    for (size_t i = 0; i < count; i++)
        places[i] = (int32_t)(entries[i].position % SB_GROUP_VALUES);
    for (size_t first = start; first < end; first += TILE) {
        const size_t width = SB_MIN(TILE, end - first);
        gather_tile(job, entries->position / SB_GROUP_VALUES, places, count, first, width, planes);
        SB_AT_LEVEL(sb_join_floats)(job->store->type, planes, count * TILE, floats);
        for (size_t i = 0; i < count; i++)
            memcpy(job->out + entries[i].row * job->stride + first, floats + i * TILE, width * sizeof *floats);
    }
    return SB_OK;
}

/* Unshifted values, even of a view. */
static sb_status gather(sb_host *host, gather_job *job, size_t count, sb_error *err)
{
    size_t tiles = 0;
    for (size_t i = 0, first = 0; i < count; i++)
        if (i == 0 || i == first + TILE ||
            job->entries[i].position / SB_GROUP_VALUES != job->entries[first].position / SB_GROUP_VALUES)
            job->tile_starts[tiles++] = first = i;
    job->tile_starts[tiles] = count;
    return sb_parallel(host, tiles * sb_div_up(job->pixel_count, TASK_PIXELS), gather_task, job, err);
}

/* ---- Views ---- */

typedef struct {
    const sb_store *view;
    const sb_pattern_list *list;
    const entry *entries;
    int first[2], size[2]; /* of the box. It may pass the detector's edge, whose pixels then repeat */
    uint32_t *places;      /* of the listed pixels, in the box */
    float *boxes, *out;
} blend_job;

static const sb_span *span_of(const sb_store *view, uint32_t position)
{
    const sb_span *span = view->spans + view->first_spans[position / SB_GROUP_VALUES];
    while (span->place + span->length <= (int)(position % SB_GROUP_VALUES))
        span++;
    return span;
}

/* An offset longer than the detector's side leads to its edge all the same. */
static int offset_of(const sb_store *view, const sb_span *span, int corner, int axis)
{
    return SB_MAX(-view->detector[axis], SB_MIN(span->offsets[corner][axis], view->detector[axis]));
}

/* The least box that holds the listed pixels, and their neighbours at every listed position. */
static void find_box(blend_job *job)
{
    const sb_pattern_list *list = job->list;
    const uint32_t columns = (uint32_t)job->view->detector[1];
    int low[2] = {INT32_MAX, INT32_MAX}, high[2] = {0}, before[2] = {0}, after[2] = {0};
    for (size_t k = 0; k < list->pixel_count; k++) {
        const int at[2] = {(int)(list->pixels[k] / columns), (int)(list->pixels[k] % columns)};
        for (int axis = 0; axis < 2; axis++) {
            low[axis] = SB_MIN(low[axis], at[axis]);
            high[axis] = SB_MAX(high[axis], at[axis]);
        }
    }
    for (size_t i = 0; i < list->count; i++) {
        const sb_span *span = span_of(job->view, list->positions[i]);
        for (int axis = 0; axis < 2; axis++) {
            before[axis] = SB_MIN(before[axis], offset_of(job->view, span, 0, axis));
            after[axis] = SB_MAX(after[axis], offset_of(job->view, span, 1, axis));
        }
    }
    for (int axis = 0; axis < 2; axis++) {
        job->first[axis] = low[axis] + before[axis];
        job->size[axis] = high[axis] + after[axis] + 1 - job->first[axis];
    }
}

static sb_status blend_task(void *argument, size_t index, int worker, sb_error *err)
{
    const blend_job *job = argument;
    const sb_pattern_list *list = job->list;
    const entry at = job->entries[index];
    const sb_span *span = span_of(job->view, at.position);
    float *restrict out = job->out + at.row * list->stride;
    if (span->blank) {
        for (size_t k = 0; k < list->pixel_count; k++)
            out[k] = job->view->fill[list->pixels[k]];
        return SB_OK;
    }
    ptrdiff_t corners[4];
    for (int i = 0; i < 4; i++)
        corners[i] =
            (ptrdiff_t)offset_of(job->view, span, i / 2, 0) * job->size[1] + offset_of(job->view, span, i % 2, 1);
    const float steps = (float)((int)(at.position % SB_GROUP_VALUES) - span->place);
    const float down = span->start[0] + span->slope[0] * steps, across = span->start[1] + span->slope[1] * steps;
    const float *box = job->boxes + index * sb_area(job->size);
    for (size_t k = 0; k < list->pixel_count; k++) {
        const float *x = box + job->places[k];
        const float top = x[corners[0]] + across * (x[corners[1]] - x[corners[0]]);
        const float bottom = x[corners[2]] + across * (x[corners[3]] - x[corners[2]]);
        out[k] = top + down * (bottom - top);
    }
    return SB_OK;
}

static sb_status blend_patterns(sb_device *device, blend_job *job, sb_error *err)
{
    const sb_pattern_list *list = job->list;
    const int *detector = job->view->detector;
    find_box(job);
    const size_t area = sb_area(job->size), most = SB_MIN(list->count, TILE);
    uint32_t *pixels = sb_cpu_scratch(device, (area + list->pixel_count + most * area) * sizeof(float), err);
    if (!pixels)
        return SB_NO_MEMORY;
    job->places = pixels + area;
    job->boxes = (float *)(job->places + list->pixel_count);
    for (int row = 0; row < job->size[0]; row++)
        for (int column = 0; column < job->size[1]; column++)
            pixels[(size_t)row * job->size[1] + column] =
                SB_MAX(0, SB_MIN(job->first[0] + row, detector[0] - 1)) * detector[1] +
                SB_MAX(0, SB_MIN(job->first[1] + column, detector[1] - 1));
    for (size_t k = 0; k < list->pixel_count; k++) {
        const int pixel = (int)list->pixels[k];
        job->places[k] = (pixel / detector[1] - job->first[0]) * job->size[1] + pixel % detector[1] - job->first[1];
    }
    for (size_t left = list->count, count; left; left -= count, job->entries += count) {
        count = SB_MIN(left, TILE);
        entry entries[TILE];
        size_t tile_starts[TILE + 1];
        for (size_t i = 0; i < count; i++)
            entries[i] = (entry){.position = job->entries[i].position, .row = (uint32_t)i};
        gather_job boxes = {.store = job->view,
                            .entries = entries,
                            .tile_starts = tile_starts,
                            .pixels = pixels,
                            .pixel_count = area,
                            .stride = area,
                            .out = job->boxes};
        SB_TRY(gather(device->host, &boxes, count, err));
        SB_TRY(sb_parallel(device->host, count, blend_task, job, err));
    }
    return SB_OK;
}

static sb_status decode_patterns(sb_device *device, const sb_store *store, const sb_pattern_list *list, float *out,
                                 sb_scope *scope, sb_error *err)
{
    const char *what = "the list of patterns";
    entry *entries = NULL;
    SB_NEW_IN(entries, scope, list->count, what, err);
    for (size_t i = 0; i < list->count; i++)
        entries[i] = (entry){.position = list->positions[i], .row = (uint32_t)i};
    qsort(entries, list->count, sizeof *entries, by_position);
    if (store->spans)
        return blend_patterns(device, &(blend_job){.view = store, .list = list, .entries = entries, .out = out}, err);
    gather_job job = {.store = store,
                      .entries = entries,
                      .pixels = list->pixels,
                      .pixel_count = list->pixel_count,
                      .stride = list->stride,
                      .out = out};
    SB_NEW_IN(job.tile_starts, scope, list->count + 1, what, err);
    return gather(device->host, &job, list->count, err);
}

sb_status SB_AT_LEVEL(sb_decode_patterns)(sb_device *device, const sb_store *store, const sb_pattern_list *list,
                                          sb_buffer *patterns, sb_error *err)
{
    sb_scope scope = {.host = device->host};
    return sb_scope_end(&scope,
                        decode_patterns(device, store, list, (float *)patterns->handle + list->offset, &scope, err));
}
