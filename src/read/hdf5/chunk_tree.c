/* The chunk index that detectors and h5py write, read directly: sections III.A.1 and IV.A of the HDF5 file format
 * specification. The library that distributions ship cannot list chunks' addresses in linear time. */
#include <string.h>

#include "base/numbers.h"
#include "read/hdf5/chunk_index.h"

enum { MESSAGE_LAYOUT = 8, MESSAGE_CONTINUATION = 16, LAYOUT_VERSION = 3, LAYOUT_CHUNKED = 2 };
enum { MOST_MESSAGES = 4096, MOST_BLOCKS = 64, MOST_LEVELS = 16, NODE_HEADER_BYTES = 24, NODE_BYTES = 4096 };

typedef struct {
    int fd;
    uint64_t file_bytes, base;
    uint64_t entries_left; /* ends the walk of a tree that loops */
    sb_chunk_index *index;
} walk;

/* Pads with zeros past the file's end. */
static bool peek(const walk *w, uint64_t address, size_t bytes, uint8_t *out)
{
    if (w->base >= w->file_bytes || address >= w->file_bytes - w->base)
        return false;
    const size_t held = SB_MIN(bytes, w->file_bytes - w->base - address);
    memset(out + held, 0, bytes - held);
    return sb_input_read(w->fd, "", w->base + address, held, out, NULL) == SB_OK;
}

static uint64_t load64(const uint8_t *bytes)
{
    uint64_t value = 0;
    memcpy(&value, bytes, sizeof value);
    return value;
}

/* The blocks of messages that make up an object header. */
typedef struct {
    bool version_2;
    size_t prefix_bytes, count; /* before each message's body */
    struct {
        uint64_t at, end;
    } blocks[MOST_BLOCKS];
} object_header;

static void add_block(object_header *h, uint64_t at, uint64_t bytes)
{
    if (h->count < MOST_BLOCKS) {
        h->blocks[h->count].at = at;
        h->blocks[h->count++].end = at + bytes;
    }
}

static bool start_header(const walk *w, uint64_t address, object_header *h)
{
    uint8_t start[40];
    if (!peek(w, address, sizeof start, start))
        return false;
    *h = (object_header){.version_2 = memcmp(start, "OHDR\2", 5) == 0, .prefix_bytes = 8};
    if (!h->version_2) {
        add_block(h, address + 16, sb_load_le(start + 8, 4));
        return start[0] == 1;
    }
    const unsigned flags = start[5];
    const size_t size_at = 6 + (flags & 0x20 ? 16 : 0) + (flags & 0x10 ? 4 : 0), size_bytes = (size_t)1 << (flags & 3);
    h->prefix_bytes = flags & 4 ? 6 : 4;
    add_block(h, address + size_at + size_bytes, sb_load_le(start + size_at, size_bytes));
    return true;
}

static bool find_root_pointer(const walk *w, uint64_t address, uint64_t *pointer)
{
    object_header h;
    if (!start_header(w, address, &h))
        return false;
    size_t messages = 0;
    for (size_t b = 0; b < h.count; b++)
        for (uint64_t at = h.blocks[b].at; at + h.prefix_bytes <= h.blocks[b].end;) {
            uint8_t message[24];
            if (++messages > MOST_MESSAGES || !peek(w, at, sizeof message, message))
                return false;
            const size_t type_bytes = h.version_2 ? 1 : 2, frame_bytes = h.version_2 ? 4 : 0; /* signature, checksum */
            const uint64_t type = sb_load_le(message, type_bytes);
            const uint8_t *body = message + h.prefix_bytes;
            if (type == MESSAGE_LAYOUT) {
                *pointer = at + h.prefix_bytes + 3;
                return body[0] == LAYOUT_VERSION && body[1] == LAYOUT_CHUNKED && body[2] == w->index->rank + 1;
            }
            if (type == MESSAGE_CONTINUATION)
                add_block(&h, load64(body) + frame_bytes, load64(body + 8) - 2 * frame_bytes);
            at += h.prefix_bytes + sb_load_le(message + type_bytes, 2);
        }
    return false;
}

/* An entry is a chunk's size, filter mask and corner (with one axis more), then the address of the chunk or a node. */
static bool read_node(walk *w, uint64_t address, int above_level) /* NOLINT(misc-no-recursion): MOST_LEVELS deep */
{
    uint8_t node[NODE_BYTES];
    if (!peek(w, address, sizeof node, node) || memcmp(node, "TREE\1", 5) != 0 || node[5] >= above_level)
        return false;
    const int level = node[5];
    const size_t entries = sb_load_le(node + 6, 2), rank = (size_t)w->index->rank, entry_bytes = 24 + 8 * rank;
    for (size_t i = 0, at = NODE_HEADER_BYTES; i < entries; i++, at += entry_bytes) {
        if (at + entry_bytes > sizeof node) {
            if (!peek(w, address += at, sizeof node, node))
                return false;
            at = 0;
        }
        const uint64_t child = load64(node + at + entry_bytes - 8), size_and_mask = load64(node + at);
        if (w->entries_left-- == 0 || (level > 0 && !read_node(w, child, level)))
            return false;
        if (level == 0) {
            hsize_t corner[H5S_MAX_RANK];
            for (size_t axis = 0; axis < rank; axis++)
                corner[axis] = load64(node + at + 8 + 8 * axis);
            const sb_chunk_place place = {w->base + child, (uint32_t)size_and_mask, (uint32_t)(size_and_mask >> 32)};
            sb_chunk_index_add(w->index, corner, place);
        }
    }
    return true;
}

bool sb_chunk_tree_read(int fd, uint64_t file_bytes, uint64_t base, uint64_t header, sb_chunk_index *index)
{
    walk w = {fd, file_bytes, base, SB_MIN(file_bytes / 32, 4 * index->count + 4096), index};
    uint64_t pointer = 0;
    uint8_t root[8];
    return find_root_pointer(&w, header, &pointer) && peek(&w, pointer, sizeof root, root) &&
           (load64(root) == UINT64_MAX || read_node(&w, load64(root), MOST_LEVELS));
}

bool sb_chunk_tree_find_pointer(int fd, uint64_t file_bytes, uint64_t header, int rank, uint64_t *pointer)
{
    const walk w = {.fd = fd, .file_bytes = file_bytes, .index = &(sb_chunk_index){.rank = rank}};
    return find_root_pointer(&w, header, pointer);
}
