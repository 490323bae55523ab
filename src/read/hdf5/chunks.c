/* A chunked data set, whose chunks we fetch and decode ourselves. */
#include <string.h>
#include <unistd.h>

#include "base/values.h"
#include "read/hdf5/chunk_index.h"
#include "read/hdf5/dataset.h"
#include "read/hdf5/filters.h"

#if !H5_VERSION_GE(2, 0, 0)
#define H5Dread_chunk1 H5Dread_chunk
#endif

/* Nodes of the index lie between chunks. Reading through one costs less than another call does. */
enum { MOST_GAP_BYTES = 8192, GAP_ROOM_BYTES = 256 };

typedef struct {
    sb_frames stack;
    sb_source *source;
    const char *path;
    hid_t id; /* open only if the index has no offsets */
    bool big_endian;
    sb_chunk_index index;
    size_t largest_bytes;
    sb_pipeline pipeline;
    sb_tiles tiles;
    size_t scans, scan, run_bytes; /* a chunk of a series holds runs from each of several scans in turn */
} chunked;

static size_t first_frame_of(const sb_tiles *t, size_t number)
{
    const size_t place = number / sb_tiles_per_frame(t), across = sb_tiles_along(t, 1);
    return place / across * t->tile[0] * t->shape[1] + place % across * t->tile[1];
}

static sb_status damaged(sb_frames *stack, size_t frame, sb_error *err)
{
    return sb_fail(err, SB_BAD_INPUT, "%s is damaged: the chunk with its frame %zu does not decode; copy it again",
                   ((chunked *)stack)->path, frame);
}

static sb_status fetch_stored(chunked *c, size_t number, uint8_t *stored, uint32_t *skipped, sb_error *err)
{
    const sb_chunk_place *place = &c->index.places[number];
    *skipped = place->skipped;
    if (c->index.has_offsets)
        return sb_input_fetch(c->path, place->offset, place->bytes, stored, err);
    hsize_t corner[H5S_MAX_RANK], bytes = 0;
    sb_chunk_corner(&c->index, number, corner);
    sb_h5_enter();
    const bool read = H5Dget_chunk_storage_size(c->id, corner, &bytes) >= 0 && bytes == place->bytes &&
                      H5Dread_chunk1(c->id, H5P_DEFAULT, corner, skipped, stored) >= 0;
    return sb_h5_leave(read ? SB_OK : damaged(&c->stack, first_frame_of(&c->tiles, number), err));
}

static sb_status fetch_chunk(void *user, size_t number, void *out, sb_error *err)
{
    chunked *c = user;
    const sb_pipeline *p = &c->pipeline;
    const size_t scratch_bytes = sb_pipeline_scratch_bytes(p), bytes = c->index.places[number].bytes;
    uint8_t *scratch = sb_source_borrow(c->source, scratch_bytes + c->largest_bytes, err);
    if (!scratch)
        return SB_NO_MEMORY;
    uint8_t *stored = p->count == 0 && bytes == p->chunk_bytes ? out : scratch + scratch_bytes;
    uint32_t skipped = 0;
    sb_status status = fetch_stored(c, number, stored, &skipped, err);
    if (status == SB_OK && !sb_pipeline_decode(p, skipped, stored, bytes, scratch, out))
        status = damaged(&c->stack, first_frame_of(&c->tiles, number), err);
    if (c->big_endian)
        sb_swap_bytes(out, out, p->chunk_bytes / p->value_bytes, p->value_bytes);
    return sb_source_give_back(c->source, scratch, status);
}

static sb_status fetch_from_series(void *user, size_t number, void *out, sb_error *err)
{
    chunked *c = user;
    uint8_t *chunk = sb_source_borrow(c->source, c->pipeline.chunk_bytes, err);
    if (!chunk)
        return SB_NO_MEMORY;
    const sb_status status = fetch_chunk(c, number, chunk, err);
    if (status == SB_OK)
        sb_pick_runs(chunk, sb_tile_bytes(&c->tiles) / c->run_bytes, c->scans, c->scan, c->run_bytes, out);
    return sb_source_give_back(c->source, chunk, status);
}

static sb_status read_frames(sb_frames *stack, size_t first, size_t frames, void *out, sb_error *err)
{
    return sb_tiles_read(&((chunked *)stack)->tiles, first, frames, out, err);
}

/* Chunks that follow one another in the file come in one read, with the gaps between them as far as there is room. */
static sb_status read_packed(sb_frames *stack, size_t first, size_t frames, uint8_t *bytes, size_t *starts,
                             uint32_t *sizes, sb_error *err)
{
    const chunked *c = (chunked *)stack;
    const sb_chunk_place *places = c->index.places + first;
    size_t spare_bytes = frames * (stack->packed_frame_bytes - c->largest_bytes);
    int fd = -1;
    SB_TRY(sb_input_open(c->path, &fd, err));
    sb_status status = SB_OK;
    for (size_t i = 0, used = 0; status == SB_OK && i < frames;) {
        const uint64_t start = places[i].offset;
        uint64_t end = start;
        for (; i < frames && places[i].offset - end <= SB_MIN(spare_bytes, MOST_GAP_BYTES); i++) {
            spare_bytes -= places[i].offset - end;
            starts[i] = used + (places[i].offset - start);
            sizes[i] = places[i].bytes;
            end = places[i].offset + places[i].bytes;
        }
        status = sb_input_read(fd, c->path, start, end - start, bytes + used, err);
        used += end - start;
    }
    close(fd);
    return status;
}

/* *ours is false if a filter is one that only the library has. */
static sb_status take_filters(const sb_dataset *set, hid_t creation, sb_pipeline *p, bool *ours, sb_error *err)
{
    const int count = H5Pget_nfilters(creation);
    unsigned choices = 0;
    H5Pget_chunk_opts(creation, &choices);
    *ours = set->type.given && count <= SB_MOST_FILTERS && !(choices & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS);
    for (int i = 0; i < count; i++) {
        sb_filter filter = {0};
        char name[64] = "";
        size_t values = SB_COUNT(filter.values);
        filter.id = H5Pget_filter2(creation, (unsigned)i, NULL, &values, filter.values, sizeof name, name, NULL);
        const bool known = sb_filter_known(&filter, p->value_bytes);
        if (!known && H5Zfilter_avail(filter.id) <= 0)
            return sb_fail(err, SB_BAD_INPUT,
                           "%s is compressed with HDF5 filter %d (%s), which sideband lacks; save it with gzip or "
                           "bitshuffle, or point HDF5_PLUGIN_PATH at that filter",
                           set->file.path, filter.id, name);
        if ((*ours &= known))
            p->filters[p->count++] = filter;
    }
    return SB_OK;
}

static void take_series(const sb_dataset *set, chunked *c)
{
    sb_chunk_index *index = &c->index;
    const int series = set->view.series_axis;
    c->scans = index->chunk[series];
    c->scan = set->view.index % c->scans;
    c->run_bytes = c->pipeline.value_bytes;
    for (int axis = series + 1; axis < set->rank; axis++)
        c->run_bytes *= index->chunk[axis];
    index->origin[series] = set->view.index - c->scan;
    index->shape[series] = 1;
    if (c->scans > 1)
        c->tiles.fetch = fetch_from_series;
}

static sb_status take_tiling(const sb_dataset *set, hid_t creation, chunked *c, bool *ours, sb_error *err)
{
    sb_chunk_index *index = &c->index;
    index->rank = set->rank;
    memcpy(index->shape, set->shape, sizeof index->shape);
    uint64_t bytes = H5Pget_chunk(creation, set->rank, index->chunk) == set->rank ? c->pipeline.value_bytes : 0;
    for (int axis = 0; axis < set->rank; axis++)
        bytes = sb_times(bytes, index->chunk[axis]);
    if (bytes == 0 || bytes > UINT32_MAX)
        return sb_fail(err, SB_BAD_INPUT,
                       "%s in %s has chunks that are empty or past the limit of 4 GiB; save it again", set->name,
                       set->file.path);
    c->tiles = (sb_tiles){.value_bytes = c->pipeline.value_bytes, .fetch = fetch_chunk, .user = c};
    for (int i = 0; i < 4; i++) {
        c->tiles.shape[i] = set->shape4[i];
        c->tiles.tile[i] = set->view.axes[i] < 0 ? 1 : index->chunk[set->view.axes[i]];
    }
    c->pipeline.chunk_bytes = bytes;
    if (set->view.series_axis >= 0)
        take_series(set, c);
    *ours &= bytes == c->scans * sb_tile_bytes(&c->tiles);
    return SB_OK;
}

/* The library would give zeros for a chunk that is not there. Returns whether any chunk skipped a filter. */
static bool survey(const sb_dataset *set, chunked *c)
{
    uint32_t skipped = 0;
    size_t present = 0;
    for (; present < c->index.count; present++) {
        const sb_chunk_place *place = &c->index.places[present];
        if (place->bytes == 0 || place->bytes > set->file.bytes || place->offset > set->file.bytes - place->bytes)
            break;
        c->largest_bytes = SB_MAX(c->largest_bytes, place->bytes);
        skipped |= place->skipped;
    }
    if (present < sb_tile_count(&c->tiles)) {
        c->stack.count = first_frame_of(&c->tiles, present);
        sb_source_lacks(set->source, "the chunk with frame %zu of %s in %s was never written", c->stack.count,
                        set->name, set->file.path);
    }
    return skipped != 0;
}

sb_status sb_dataset_chunks(const sb_dataset *set, hid_t creation, sb_frames **stack, sb_error *err)
{
    sb_source *source = set->source;
    chunked *c = NULL;
    SB_NEW_IN(c, &source->scope, 1, "a reader", err);
    *c = (chunked){.stack = sb_dataset_frames(set),
                   .source = source,
                   .path = set->file.path,
                   .big_endian = set->type.big_endian,
                   .scans = 1,
                   .pipeline.value_bytes = sb_type_bytes(sb_carrier_type(set->type))};
    c->stack.type = sb_carrier_type(set->type);
    bool ours = false;
    SB_TRY(take_filters(set, creation, &c->pipeline, &ours, err));
    SB_TRY(take_tiling(set, creation, c, &ours, err));
    c->index.count = SB_MIN(sb_tile_count(&c->tiles), set->file.bytes / 8); /* each needs an address in the file */
    SB_NEW_IN(c->index.places, &source->scope, c->index.count, "the file's index", err);
    SB_TRY(sb_chunk_index_read(set->file_id, set->id, &set->file, &c->index, err));
    const bool any_skipped = survey(set, c);
    if (!ours) {
        SB_TRY(sb_dataset_through_library(set, stack, err));
        (*stack)->count = c->stack.count;
        return SB_OK;
    }
    c->stack.read = read_frames;
    const bool chunk_is_frame = c->scans == 1 && c->tiles.tile[2] == set->shape4[2] &&
                                c->pipeline.chunk_bytes == sb_frame_bytes(&c->stack) &&
                                c->tiles.tile[3] == set->shape4[3];
    c->stack.uncompressed = chunk_is_frame && c->index.has_offsets && c->pipeline.count == 0;
    if (chunk_is_frame && c->index.has_offsets && !any_skipped && !c->big_endian) {
        c->stack.packing = sb_pipeline_packing(&c->pipeline);
        c->stack.packed_frame_bytes = c->largest_bytes + GAP_ROOM_BYTES;
        c->stack.read_packed = read_packed;
        c->stack.damaged = damaged;
    }
    *stack = &c->stack;
    if (!c->index.has_offsets)
        SB_TRY(sb_dataset_keep(set, &c->id, err));
    c->tiles.cache = source->chunk_cache;
    SB_TRY(c->stack.count ? sb_tiles_prepare(source, &c->tiles, err) : SB_OK);
    source->chunk_cache = c->tiles.cache;
    return set->type.half ? sb_frames_widened(&source->scope, stack, err) : SB_OK;
}
