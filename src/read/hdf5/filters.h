/* HDF5's filter pipeline, undone on our threads rather than behind the library's lock. */
#pragma once
#include "base/packing.h"

enum { SB_MOST_FILTERS = 8, SB_FILTER_BITSHUFFLE = 32008, SB_FILTER_LZ4 = 32004 };

typedef struct {
    int id;
    unsigned values[8]; /* its parameters, padded with zeros */
} sb_filter;

typedef struct {
    sb_filter filters[SB_MOST_FILTERS]; /* in the order of writing */
    int count;
    size_t value_bytes, chunk_bytes; /* decoded */
} sb_pipeline;

bool sb_filter_known(const sb_filter *filter, size_t value_bytes);
/* What a device can decode by itself, if anything. */
sb_packing sb_pipeline_packing(const sb_pipeline *pipeline);
/* A multiple of 64. */
size_t sb_pipeline_scratch_bytes(const sb_pipeline *pipeline);
/* Bit i of `skipped` says that filter i was not applied. False if the chunk is damaged. */
bool sb_pipeline_decode(const sb_pipeline *pipeline, uint32_t skipped, const uint8_t *stored, size_t stored_bytes,
                        uint8_t *scratch, uint8_t *out);
