/* A reader over frames in memory, stored plainly or as a detector's chunks, for tests that need no file. */
#pragma once
#include "read/reader.h"

typedef struct {
    sb_frames frames;
    sb_reader reader;
    size_t positions, pixels;
    uint8_t *values;      /* zero at first */
    size_t block_values;  /* of a chunk's LZ4 blocks */
    size_t spoiled_frame; /* whose chunk is cut short; SIZE_MAX for none */
    atomic_size_t frames_read;
} fake_scan;

/* Free it with reader.close(). */
fake_scan *fake_scan_create(const int scan[2], const int detector[2], sb_type type, sb_packing packing);
/* Values are numbered position * pixels + pixel. Keep them below 2^53, where long double may be a double. */
long double fake_scan_get(const fake_scan *scan, size_t index);
void fake_scan_set(fake_scan *scan, size_t index, long double value);
/* The type's largest value, or NaN. */
long double fake_scan_marker(const fake_scan *scan);

/* Packs values the plain way, bit by bit, and returns the size. `chunk` needs twice their bytes, and 64 more. */
size_t pack_chunk(sb_packing packing, const uint8_t *values, size_t count, size_t element_bytes, size_t block_values,
                  uint8_t *chunk);
