/* Each frame has random numbers of its own for each purpose, so the order of work changes nothing. */
#pragma once
#include "base/random.h"
#include "sideband.h"

typedef enum { SB_DRAW_BAD_PIXELS, SB_DRAW_LEVELS, SB_DRAW_COUNTS, SB_DRAW_JITTER } sb_purpose;

static inline uint64_t sb_simulation_stream(const sb_simulation *simulation, sb_purpose purpose, size_t frame)
{
    uint64_t state = (uint64_t)simulation->seed << 32 | (uint64_t)frame << 2 | (uint64_t)purpose;
    uint64_t noise = (uint64_t)simulation->noise_seed;
    if (noise && purpose != SB_DRAW_BAD_PIXELS)
        state ^= sb_random(&noise);
    return sb_random(&state);
}
