/* Decodes the input as an HDF5 chunk, with the readers' pipeline and with the CPU's own decoder, which must agree. */
#include <string.h>

#include "base/input.h"
#include "fuzz.h"
#include "read/hdf5/filters.h"

#include "device/cpu/vector/count_frame.h"

static void compare_with_cpu(const sb_pipeline *p, sb_type type, const uint8_t *chunk, size_t bytes,
                             const uint8_t *values)
{
    sb_host host = {.threads = 1, .limit_bytes = 256 << 20};
    sb_scope scope = {.host = &host};
    sb_frame frame;
    const int detector[2] = {1, (int)(p->chunk_bytes / p->value_bytes)};
    uint8_t *padded = sb_scope_alloc(&scope, bytes + SB_SLACK_BYTES, 1, "", NULL);
    REQUIRE(padded && SB_AT_LEVEL(sb_frame_create)(&scope, type, detector, &frame, NULL) == SB_OK);
    /* The two may differ in how much damage they put up with. */
    if (SB_AT_LEVEL(sb_frame_fill)(&frame, sb_pipeline_packing(p), memcpy(padded, chunk, bytes), bytes) && values)
        for (size_t pixel = 0; pixel < frame.pixels; pixel += 7)
            REQUIRE(sb_frame_get(&frame, pixel) == sb_load_le(values + pixel * p->value_bytes, p->value_bytes));
    sb_scope_end(&scope, SB_OK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 4)
        return 0;
    const sb_type type = (sb_type)(data[1] % 4);
    const unsigned value_bytes = 1U << type;
    const sb_pipeline pipelines[] = {
        {.filters = {{SB_FILTER_BITSHUFFLE, {0, 4, value_bytes, 0, 2}}}, .count = 1},
        {.filters = {{SB_FILTER_LZ4, {0}}}, .count = 1},
        {.filters = {{SB_FILTER_BITSHUFFLE, {0, 4, value_bytes, 0, 3}}}, .count = 1},
        {.filters = {{SB_FILTER_BITSHUFFLE, {0, 4, value_bytes, 0, 0}}}, .count = 1},
        {.filters = {{2, {value_bytes}}, {1, {0}}, {3, {0}}}, .count = 3},
        {.filters = {{2, {value_bytes}}, {32000, {0}}}, .count = 2},
    };
    sb_pipeline p = pipelines[data[0] % 8 % SB_COUNT(pipelines)];
    p.value_bytes = value_bytes;
    p.chunk_bytes = (sb_load_le(data + 2, 2) + 1) * value_bytes;
    uint8_t *scratch = malloc(sb_pipeline_scratch_bytes(&p) + 1), *values = malloc(p.chunk_bytes);
    const uint32_t skipped = data[0] / 32;
    const bool sound = sb_pipeline_decode(&p, skipped, data + 4, size - 4, scratch, values);
    if (sb_pipeline_packing(&p) != SB_PACKING_NONE && !skipped)
        compare_with_cpu(&p, type, data + 4, size - 4, sound ? values : NULL);
    free(scratch);
    free(values);
    return 0;
}
