/* HDF5 filter 32008, in the directions and variants that the devices' decoders do not cover. Elements have 1, 2, 4 or
 * 8 bytes. */
#pragma once
#include "base/error.h"

size_t sb_pack_bound(size_t bytes);
/* Makes a bitshuffle+LZ4 chunk in `chunk`, which has sb_pack_bound(bytes) of room, and returns its size. */
size_t sb_pack_chunk(const void *values, size_t bytes, size_t element_bytes, uint8_t *chunk);

/* These return false if the chunk is damaged. `spare` has room for `bytes`. */
bool sb_unpack_bitshuffle_zstd(const uint8_t *chunk, size_t chunk_bytes, size_t element_bytes, uint8_t *out,
                               uint8_t *spare, size_t bytes);
/* Uncompressed, with no header. A block size of 0 is the filter's default. */
bool sb_unpack_bitshuffle_only(const uint8_t *chunk, size_t block_elements, size_t element_bytes, uint8_t *out,
                               uint8_t *spare, size_t bytes);
