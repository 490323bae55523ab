/* The compression of a detector's HDF5 chunks. */
#pragma once
#include "base/error.h"

typedef enum {
    SB_PACKING_NONE,
    SB_PACKING_BITSHUFFLE_LZ4, /* HDF5 filter 32008 */
    SB_PACKING_LZ4,            /* HDF5 filter 32004 */
} sb_packing;

/* Decodes one chunk to exactly `out_bytes`, on the calling thread. False if the chunk is damaged. */
bool sb_unpack_chunk(sb_packing packing, const uint8_t *bytes, size_t chunk_bytes, size_t element_bytes, void *out,
                     size_t out_bytes);

/* A walk over a chunk's LZ4 blocks, for decoders of their own. Each call returns false if the chunk is damaged. */
typedef struct {
    sb_packing packing;
    const uint8_t *next, *end;
    size_t block_bytes; /* decoded; the last block may be shorter */
    size_t left_bytes;  /* decoded, in the blocks still to come */
    size_t tail_bytes;  /* after the blocks, neither shuffled nor compressed */
} sb_chunk;

typedef struct {
    const uint8_t *packed;
    size_t packed_bytes, bytes; /* under SB_PACKING_LZ4, equal sizes mean a block that is stored as it is */
} sb_lz4_block;

bool sb_chunk_open(sb_chunk *chunk, sb_packing packing, const uint8_t *bytes, size_t chunk_bytes, size_t element_bytes,
                   size_t out_bytes);
/* Call it while left_bytes is not zero. */
bool sb_chunk_next(sb_chunk *chunk, sb_lz4_block *block);
bool sb_chunk_tail(const sb_chunk *chunk, void *out);
