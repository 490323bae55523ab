/* The index is a version 1 B-tree (HDF5 file format specification, III.A.1), as detectors write it. Its shape follows
 * from the number of frames alone, so each node has a fixed place. After the library's own part the file holds the
 * nodes, from the root down, then one blank chunk, then the frames' chunks as they came. */
#include "live/data_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/output.h"
#include "base/read_limits.h"
#include "read/formats/arina_names.h"
#include "read/hdf5/bitshuffle.h"
#include "read/hdf5/chunk_index.h"

/* A node has a page to itself, since a write that is killed ends between pages. A key is a chunk's size, its filter
 * mask and its corner on four axes; an entry is a key and an address. */
enum { FAN_BITS = 6, FAN = 1 << FAN_BITS, MOST_LEVELS = 5, NODE_BYTES = 4096, NODES_AT_ONCE = 16 };
enum { NODE_HEADER_BYTES = 24, KEY_BYTES = 40, ENTRY_BYTES = KEY_BYTES + 8 };
/* In a version 0 superblock. */
enum { VERSION_AT = 8, END_OF_FILE_AT = 40 };
/* A gap counts as settled once this many later frames have come. */
enum { MOST_LATE_FRAMES = 256 };
static const uint64_t NOWHERE = UINT64_MAX;

typedef struct {
    uint64_t offset;
    uint32_t bytes; /* 0 for none */
} chunk_place;

struct sb_data_file {
    sb_frames frames;
    char path[PATH_MAX];
    int fd;
    uint64_t root_pointer, level_at[MOST_LEVELS]; /* where the root's address is kept, and each level's first node */
    int levels;
    chunk_place blank;
    uint8_t *blank_chunk;

    /* The writer's own. */
    uint8_t *unflushed;
    size_t unflushed_bytes, room_bytes;
    size_t extent, held, changed[2]; /* the first frame whose entry has changed, and the end of those */
    size_t settled_held;
    bool rooted;

    pthread_mutex_t lock; /* the writer changes the rest under it, and reads it freely */
    chunk_place *places;
    uint64_t end; /* of what is written */
    sb_data_counts counts;
    bool unsettled;
};

static sb_status no_memory(sb_error *err)
{
    return sb_fail(err, SB_NO_MEMORY, "no memory is left for a scan's frames; close other programs");
}

static sb_status write_at(const sb_data_file *f, uint64_t offset, const void *data, size_t bytes, sb_error *err)
{
    return sb_write_at(f->fd, f->path, data, bytes, offset, err);
}

/* ---- The index ---- */

static size_t nodes_for(size_t frames, int level)
{
    return sb_div_up(frames, (size_t)FAN << level * FAN_BITS);
}

static uint64_t node_at(const sb_data_file *f, int level, size_t index)
{
    return index < nodes_for(f->extent, level) ? f->level_at[level] + index * NODE_BYTES : NOWHERE;
}

static uint8_t *put(uint8_t *to, uint64_t value)
{
    memcpy(to, &value, sizeof value);
    return to + sizeof value;
}

static void make_node(const sb_data_file *f, int level, size_t index, uint8_t node[NODE_BYTES])
{
    const size_t span = (size_t)1 << level * FAN_BITS, first = index * FAN * span;
    const size_t end = SB_MIN(first + FAN * span, f->extent), entries = sb_div_up(end - first, span);
    memset(node, 0, NODE_BYTES);
    memcpy(node, (uint8_t[]){'T', 'R', 'E', 'E', 1, (uint8_t)level, (uint8_t)entries}, 7);
    uint8_t *key = put(put(node + 8, node_at(f, level, index - 1)), node_at(f, level, index + 1));
    for (size_t frame = first; frame < end; frame += span, key += ENTRY_BYTES) {
        const chunk_place place = f->places[frame].bytes ? f->places[frame] : f->blank;
        put(put(key, place.bytes), frame);
        put(key + KEY_BYTES, level ? node_at(f, level - 1, frame / span) : place.offset);
    }
    put(key + 8, end);
}

/* Leaves come first, and so no node points to one that is not there. */
static sb_status write_index(sb_data_file *f, sb_error *err)
{
    uint8_t nodes[NODES_AT_ONCE][NODE_BYTES];
    for (int level = 0; level < f->levels; level++) {
        const size_t end = nodes_for(f->changed[1], level);
        /* From the frame before, whose node may have gained a sibling. */
        for (size_t first = nodes_for(SB_MAX(f->changed[0], 1), level) - 1; first < end; first += NODES_AT_ONCE) {
            const size_t count = SB_MIN(NODES_AT_ONCE, end - first);
            for (size_t i = 0; i < count; i++)
                make_node(f, level, first + i, nodes[i]);
            SB_TRY(write_at(f, node_at(f, level, first), nodes, count * NODE_BYTES, err));
        }
    }
    if (!f->rooted)
        SB_TRY(write_at(f, f->root_pointer, &f->level_at[f->levels - 1], sizeof(uint64_t), err));
    f->rooted = true;
    return SB_OK;
}

/* ---- Writing ---- */

static void note_changed(sb_data_file *f, size_t first, size_t end)
{
    const bool any = f->changed[0] < f->changed[1];
    first = SB_MIN(first, f->extent);
    f->changed[0] = any ? SB_MIN(f->changed[0], first) : first;
    f->changed[1] = any ? SB_MAX(f->changed[1], end) : end;
    f->extent = SB_MAX(f->extent, end);
}

bool sb_data_file_has(const sb_data_file *f, size_t frame)
{
    return f->places[frame].bytes != 0;
}

bool sb_data_file_add(sb_data_file *f, size_t frame, const uint8_t *chunk, size_t bytes)
{
    if (f->unflushed_bytes + bytes > f->room_bytes) {
        uint8_t *larger = realloc(f->unflushed, 2 * f->room_bytes + bytes);
        if (!larger)
            return false;
        f->unflushed = larger;
        f->room_bytes = 2 * f->room_bytes + bytes;
    }
    memcpy(f->unflushed + f->unflushed_bytes, chunk, bytes);
    pthread_mutex_lock(&f->lock);
    f->places[frame] = (chunk_place){.offset = f->end + f->unflushed_bytes, .bytes = (uint32_t)bytes};
    f->unsettled |= frame < f->counts.settled;
    pthread_mutex_unlock(&f->lock);
    f->unflushed_bytes += bytes;
    f->held++;
    f->settled_held += frame < f->counts.settled;
    note_changed(f, frame, frame + 1);
    return true;
}

void sb_data_file_pad(sb_data_file *f, size_t extent)
{
    if (extent > f->extent)
        note_changed(f, f->extent, extent);
}

size_t sb_data_file_unflushed_bytes(const sb_data_file *f)
{
    return f->unflushed_bytes;
}

/* One frame with a stray number does not settle the gaps before it: it takes many. */
static size_t count_settled(sb_data_file *f)
{
    size_t settled = f->counts.settled;
    for (; settled < f->extent && (f->places[settled].bytes || f->held - f->settled_held > MOST_LATE_FRAMES); settled++)
        f->settled_held += f->places[settled].bytes != 0;
    return settled;
}

static void publish(sb_data_file *f, uint64_t end)
{
    const sb_data_counts counts = {.extent = f->extent, .held = f->held, .settled = count_settled(f)};
    pthread_mutex_lock(&f->lock);
    f->counts = counts;
    f->end = end;
    pthread_mutex_unlock(&f->lock);
}

sb_status sb_data_file_flush(sb_data_file *f, sb_error *err)
{
    if (f->changed[0] >= f->changed[1])
        return SB_OK;
    const uint64_t end = f->end + f->unflushed_bytes;
    if (!f->rooted)
        SB_TRY(write_at(f, f->blank.offset, f->blank_chunk, f->blank.bytes, err));
    SB_TRY(write_at(f, f->end, f->unflushed, f->unflushed_bytes, err));
    SB_TRY(write_at(f, END_OF_FILE_AT, &end, sizeof end, err));
    SB_TRY(write_index(f, err));
    f->unflushed_bytes = f->changed[0] = f->changed[1] = 0;
    publish(f, end);
    return SB_OK;
}

/* ---- Reading ---- */

sb_data_counts sb_data_file_counts(sb_data_file *f)
{
    pthread_mutex_lock(&f->lock);
    const sb_data_counts counts = f->counts;
    pthread_mutex_unlock(&f->lock);
    return counts;
}

bool sb_data_file_was_unsettled(sb_data_file *f)
{
    pthread_mutex_lock(&f->lock);
    const bool unsettled = f->unsettled;
    pthread_mutex_unlock(&f->lock);
    return unsettled;
}

/* `starts` holds offsets in the file at first. Chunks that follow one another there come in one read. */
static sb_status read_packed(sb_frames *frames, size_t first, size_t count, uint8_t *bytes, size_t *starts,
                             uint32_t *sizes, sb_error *err)
{
    sb_data_file *f = (sb_data_file *)frames;
    pthread_mutex_lock(&f->lock);
    for (size_t i = 0; i < count; i++) {
        const chunk_place *place = &f->places[first + i];
        place = place->bytes && place->offset < f->end ? place : &f->blank;
        starts[i] = place->offset;
        sizes[i] = place->bytes;
    }
    pthread_mutex_unlock(&f->lock);
    for (size_t i = 0, used = 0; i < count;) {
        const size_t offset = starts[i], run_start = used;
        for (; i < count && starts[i] == offset + used - run_start; used += sizes[i++])
            starts[i] = used;
        SB_TRY(sb_input_read(f->fd, f->path, offset, used - run_start, bytes + run_start, err));
    }
    return SB_OK;
}

static sb_status damaged(sb_frames *frames, size_t frame, sb_error *err)
{
    return sb_fail(err, SB_BAD_INPUT, "frame %zu of %s does not decode", frame, ((sb_data_file *)frames)->path);
}

static sb_status read_values(sb_frames *frames, size_t first, size_t count, void *out, sb_error *err)
{
    const size_t frame_bytes = sb_frame_bytes(frames);
    uint8_t *chunk = malloc(frames->packed_frame_bytes);
    sb_status status = chunk ? SB_OK : no_memory(err);
    for (size_t i = 0; i < count && status == SB_OK; i++) {
        size_t start = 0;
        uint32_t bytes = 0;
        status = read_packed(frames, first + i, 1, chunk, &start, &bytes, err);
        if (status == SB_OK && !sb_unpack_chunk(frames->packing, chunk, bytes, sb_type_bytes(frames->type),
                                                (uint8_t *)out + i * frame_bytes, frame_bytes))
            status = damaged(frames, first + i, err);
    }
    free(chunk);
    return status;
}

sb_frames *sb_data_file_frames(sb_data_file *f)
{
    return &f->frames;
}

sb_status sb_data_file_drop_damaged(sb_data_file *f, sb_host *host, size_t *dropped, sb_error *err)
{
    void *values = malloc(sb_frame_bytes(&f->frames));
    if (!values)
        return no_memory(err);
    *dropped = 0;
    sb_status status = SB_OK;
    for (size_t frame = 0; frame < f->extent && (status = sb_poll(host, err)) == SB_OK; frame++) {
        if (read_values(&f->frames, frame, 1, values, err) != SB_BAD_INPUT)
            continue;
        pthread_mutex_lock(&f->lock);
        f->places[frame].bytes = 0;
        pthread_mutex_unlock(&f->lock);
        note_changed(f, frame, frame + 1);
        f->held--;
        f->settled_held -= frame < f->counts.settled;
        ++*dropped;
    }
    free(values);
    return status == SB_OK ? sb_data_file_flush(f, err) : status;
}

/* ---- Opening ---- */

static sb_status not_ours(const sb_data_file *f, sb_error *err)
{
    return sb_fail(err, SB_BAD_INPUT, "%s is not laid out as sideband live writes it; reconstruct it as any other file",
                   f->path);
}

/* Call it between sb_h5_enter() and sb_h5_leave(). */
static sb_status inspect(sb_data_file *f, const sb_input *input, hobj_ref_t *header, sb_error *err)
{
    hid_t file = H5I_INVALID_HID;
    SB_TRY(sb_h5_open(f->path, &file, err));
    const hid_t dataset = sb_h5_find(sb_h5_temporary(file), FRAMES), space = sb_h5_temporary(H5Dget_space(dataset));
    const size_t value_bytes = H5Tget_size(sb_h5_temporary(H5Dget_type(dataset)));
    hsize_t shape[3];
    if (input->head[VERSION_AT] != 0 || H5Sget_simple_extent_ndims(space) != 3 ||
        H5Sget_simple_extent_dims(space, shape, NULL) < 0 || !shape[0] || shape[0] > SB_MOST_FRAMES ||
        shape[1] > SB_MOST_DETECTOR_SIDE || shape[2] > SB_MOST_DETECTOR_SIDE ||
        H5Rcreate(header, dataset, ".", H5R_OBJECT, H5I_INVALID_HID) < 0 ||
        !sb_chunk_tree_find_pointer(f->fd, input->bytes, *header, 3, &f->root_pointer))
        return not_ours(f, err);
    f->frames = (sb_frames){.count = shape[0],
                            .size = {(int)shape[1], (int)shape[2]},
                            .read = read_values,
                            .packing = SB_PACKING_BITSHUFFLE_LZ4,
                            .read_packed = read_packed,
                            .damaged = damaged};
    while (f->frames.type < SB_UINT64 && sb_type_bytes(f->frames.type) != value_bytes)
        f->frames.type++;
    f->frames.packed_frame_bytes = sb_pack_bound(sb_frame_bytes(&f->frames));
    return SB_OK;
}

static sb_status lay_out(sb_data_file *f, uint64_t root, sb_error *err)
{
    const sb_frames *frames = &f->frames;
    for (f->levels = 1; nodes_for(frames->count, f->levels - 1) > 1;)
        f->levels++;
    f->blank.offset = root;
    for (int level = f->levels - 1; level >= 0; level--) {
        f->level_at[level] = f->blank.offset;
        f->blank.offset += nodes_for(frames->count, level) * NODE_BYTES;
    }
    void *zeros = calloc(sb_frame_bytes(frames), 1);
    if (zeros && (f->blank_chunk = malloc(frames->packed_frame_bytes)))
        f->blank.bytes =
            (uint32_t)sb_pack_chunk(zeros, sb_frame_bytes(frames), sb_type_bytes(frames->type), f->blank_chunk);
    free(zeros);
    f->end = f->blank.offset + f->blank.bytes;
    return f->blank_chunk && (f->places = calloc(frames->count, sizeof *f->places)) ? SB_OK : no_memory(err);
}

/* What a killed writer left is read as any reader would, from the root. */
static sb_status read_index(sb_data_file *f, uint64_t file_bytes, uint64_t header, sb_error *err)
{
    const sb_frames *frames = &f->frames;
    const hsize_t rows = (hsize_t)frames->size[0], columns = (hsize_t)frames->size[1];
    sb_chunk_index index = {.rank = 3, .shape = {frames->count, rows, columns}, .chunk = {1, rows, columns}};
    index.count = frames->count;
    if (!(index.places = calloc(index.count, sizeof *index.places)))
        return no_memory(err);
    bool sound = sb_chunk_tree_read(f->fd, file_bytes, 0, header, &index) &&
                 (!index.places[0].bytes || index.places[0].offset >= f->blank.offset);
    for (; sound && f->extent < index.count && index.places[f->extent].bytes; f->extent++) {
        const sb_chunk_place place = index.places[f->extent];
        sound = place.bytes <= frames->packed_frame_bytes;
        if (place.offset != f->blank.offset)
            f->places[f->extent] = (chunk_place){.offset = place.offset, .bytes = place.bytes};
        f->held += place.offset != f->blank.offset;
    }
    free(index.places);
    publish(f, file_bytes);
    return sound ? SB_OK : not_ours(f, err);
}

sb_status sb_data_file_open(const char *path, sb_data_file **file, sb_error *err)
{
    sb_input input;
    sb_data_file *f = *file = calloc(1, sizeof *f);
    if (!f)
        return no_memory(err);
    pthread_mutex_init(&f->lock, NULL);
    snprintf(f->path, sizeof f->path, "%s", path);
    if ((f->fd = open(path, O_RDWR | O_CLOEXEC)) < 0)
        return sb_write_failed(path, err);
    SB_TRY(sb_input_look(path, &input, err));
    hobj_ref_t header = 0;
    sb_h5_enter();
    SB_TRY(sb_h5_leave(inspect(f, &input, &header, err)));
    uint64_t root = 0;
    SB_TRY(sb_input_read(f->fd, path, f->root_pointer, sizeof root, &root, err));
    f->rooted = root != NOWHERE;
    SB_TRY(lay_out(f, f->rooted ? root : sb_round_up(input.bytes, NODE_BYTES), err));
    return f->rooted ? read_index(f, input.bytes, header, err) : SB_OK;
}

void sb_data_file_close(sb_data_file *f)
{
    if (!f)
        return;
    if (f->fd >= 0)
        close(f->fd);
    pthread_mutex_destroy(&f->lock);
    free(f->blank_chunk);
    free(f->unflushed);
    free(f->places);
    free(f);
}
