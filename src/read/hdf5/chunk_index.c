#include "read/hdf5/chunk_index.h"

#include <string.h>
#include <unistd.h>

#include "base/numbers.h"

void sb_chunk_corner(const sb_chunk_index *index, size_t number, hsize_t *corner)
{
    for (int axis = index->rank - 1; axis >= 0; axis--) {
        const size_t along = sb_div_up(index->shape[axis], index->chunk[axis]);
        corner[axis] = index->origin[axis] + number % along * index->chunk[axis];
        number /= along;
    }
}

void sb_chunk_index_add(sb_chunk_index *index, const hsize_t *corner, sb_chunk_place place)
{
    size_t number = 0;
    for (int axis = 0; axis < index->rank; axis++) {
        const hsize_t at = corner[axis] - index->origin[axis];
        if (corner[axis] < index->origin[axis] || at >= index->shape[axis])
            return;
        if (index->chunk[axis] < index->shape[axis])
            number = number * sb_div_up(index->shape[axis], index->chunk[axis]) + at / index->chunk[axis];
    }
    if (number < index->count)
        index->places[number] = place;
}

#if H5_VERSION_GE(1, 14, 3)
static int add_listed(const hsize_t *corner, unsigned skipped, haddr_t offset, hsize_t bytes, void *index)
{
    sb_chunk_index_add(index, corner, (sb_chunk_place){offset, (uint32_t)SB_MIN(bytes, UINT32_MAX), skipped});
    return H5_ITER_CONT;
}

/* Where just one axis is unlimited, the index counts along it first, and the library lists the corners of that order.
 */
static bool listed_out_of_order(hid_t dataset)
{
    hsize_t most[H5S_MAX_RANK];
    H5D_chunk_index_t kind = H5D_CHUNK_IDX_EARRAY;
    H5Sget_simple_extent_dims(sb_h5_temporary(H5Dget_space(dataset)), NULL, most);
    H5Dget_chunk_index_type(dataset, &kind);
    return kind == H5D_CHUNK_IDX_EARRAY && most[0] != H5S_UNLIMITED;
}

static bool list_chunks(hid_t dataset, sb_chunk_index *index)
{
    return !listed_out_of_order(dataset) && H5Dchunk_iter(dataset, H5P_DEFAULT, add_listed, index) >= 0;
}
#else
static bool list_chunks(hid_t dataset, sb_chunk_index *index)
{
    return false; /* older libraries give one address at a time, each for the cost of all */
}
#endif

static void look_up_sizes(hid_t dataset, sb_chunk_index *index)
{
    memset(index->places, 0, index->count * sizeof *index->places);
    for (size_t number = 0; number < index->count; number++) {
        hsize_t corner[H5S_MAX_RANK], bytes = 0;
        sb_chunk_corner(index, number, corner);
        if (H5Dget_chunk_storage_size(dataset, corner, &bytes) < 0 || bytes == 0)
            return;
        index->places[number].bytes = (uint32_t)SB_MIN(bytes, UINT32_MAX);
    }
}

sb_status sb_chunk_index_read(hid_t file, hid_t dataset, const sb_input *input, sb_chunk_index *index, sb_error *err)
{
    int fd = -1;
    SB_TRY(sb_input_open(input->path, &fd, err));
    const hid_t creation = sb_h5_temporary(H5Fget_create_plist(file));
    hsize_t user_block_bytes = 0;
    size_t address_bytes = 0, length_bytes = 0;
    hobj_ref_t header = 0; /* a reference to an object is the address of its header */
    H5Pget_userblock(creation, &user_block_bytes);
    H5Pget_sizes(creation, &address_bytes, &length_bytes);
    index->has_offsets = address_bytes == 8 && length_bytes == 8 &&
                         H5Rcreate(&header, dataset, ".", H5R_OBJECT, H5I_INVALID_HID) >= 0 &&
                         sb_chunk_tree_read(fd, input->bytes, user_block_bytes, header, index);
    close(fd);
    /* Versions of the library differ on whether the addresses that it lists include the user block. */
    index->has_offsets = index->has_offsets || (user_block_bytes == 0 && list_chunks(dataset, index));
    if (!index->has_offsets)
        look_up_sizes(dataset, index);
    return SB_OK;
}
