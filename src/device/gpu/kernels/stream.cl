/* Reads a buffer once and does next to nothing with it: the floor under every step that reads the same bytes. */
#include "device/gpu/kernels/prelude.h"

SB_KERNEL read_all(SB_IN(uint4) words, int64_t count, SB_OUT(uint32_t) folded)
{
    uint32_t bits = 0;
    for (int64_t i = sb_index(); i < count; i += (int64_t)sb_groups() * sb_threads()) {
        const uint4 word = words[i];
        bits ^= word.x ^ word.y ^ word.z ^ word.w;
    }
    folded[sb_index()] = bits;
}
