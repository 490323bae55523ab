/* Where each chunk of a data set lies in its file. */
#pragma once
#include "base/input.h"
#include "read/hdf5/h5.h"

typedef struct {
    uint64_t offset;
    uint32_t bytes;   /* 0 if it was never written */
    uint32_t skipped; /* a bit for each filter that was not applied */
} sb_chunk_place;

typedef struct {
    int rank;
    hsize_t shape[H5S_MAX_RANK], chunk[H5S_MAX_RANK];
    hsize_t origin[H5S_MAX_RANK]; /* of the part, of that shape, that is indexed; a chunk's corner */
    sb_chunk_place *places;       /* of the first `count` chunks, row-major */
    size_t count;
    bool has_offsets; /* if not, only H5Dread_chunk() can fetch them, and `skipped` is not known */
} sb_chunk_index;

/* Fills the places, which start as zeros. */
sb_status sb_chunk_index_read(hid_t file, hid_t dataset, const sb_input *input, sb_chunk_index *index, sb_error *err);
/* The coordinates of a chunk's first value. */
void sb_chunk_corner(const sb_chunk_index *index, size_t number, hsize_t *corner);
void sb_chunk_index_add(sb_chunk_index *index, const hsize_t *corner, sb_chunk_place place);

/* Reads the version 1 B-tree of the data set whose object header is at `header`, without the library. Addresses count
 * from `base` and have eight bytes. False if the chunks are indexed in another way, or the tree is damaged. */
bool sb_chunk_tree_read(int fd, uint64_t file_bytes, uint64_t base, uint64_t header, sb_chunk_index *index);
/* Where the address of that tree's root is kept, in a file with no user block. */
bool sb_chunk_tree_find_pointer(int fd, uint64_t file_bytes, uint64_t header, int rank, uint64_t *pointer);
