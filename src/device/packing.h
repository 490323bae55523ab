/* The compression of a detector's HDF5 chunks. */
#pragma once
#include "base/error.h"

typedef enum {
    SB_PACKING_NONE,
    SB_PACKING_BITSHUFFLE_LZ4, /* HDF5 filter 32008 */
    SB_PACKING_LZ4,            /* HDF5 filter 32004 */
} sb_packing;

/* Decodes one chunk to exactly `out_bytes`, on the calling thread. False if the chunk is damaged. */
bool sb_unpack_chunk(sb_packing packing, const uint8_t *chunk, size_t chunk_bytes, size_t element_bytes, void *out,
                     size_t out_bytes);
