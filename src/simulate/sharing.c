#include "simulate/sharing.h"

#include <string.h>

#include "base/numbers.h"

enum { NEIGHBOURS = 4 };
static const int MOVES[NEIGHBOURS][2] = {{-1, 0}, {1, 0}, {0, -1}, {0, 1}};

/* The pixels that have this neighbour, and how far on it lies. What crosses the detector's edge is lost. */
typedef struct {
    int first[2], end[2], offset;
} overlap;

static overlap overlap_with(int neighbour, const int size[2])
{
    const int *move = MOVES[neighbour];
    return (overlap){.first = {move[0] < 0, move[1] < 0},
                     .end = {size[0] - (move[0] > 0), size[1] - (move[1] > 0)},
                     .offset = move[0] * size[1] + move[1]};
}

void sb_share_means(const float *electrons, const int size[2], double chance, float *counts)
{
    memcpy(counts, electrons, sb_area(size) * sizeof *counts);
    for (int neighbour = 0; neighbour < NEIGHBOURS; neighbour++) {
        const overlap o = overlap_with(neighbour, size);
        for (int row = o.first[0]; row < o.end[0]; row++)
            for (int at = row * size[1] + o.first[1]; at < row * size[1] + o.end[1]; at++)
                counts[at + o.offset] += (float)chance * electrons[at];
    }
}

static void add_to_neighbour(const uint32_t *hits, const int size[2], int neighbour, uint32_t *counts)
{
    const overlap o = overlap_with(neighbour, size);
    for (int row = o.first[0]; row < o.end[0]; row++)
        for (int at = row * size[1] + o.first[1]; at < row * size[1] + o.end[1]; at++)
            counts[at + o.offset] += hits[at];
}

/* Sorted by the set of neighbours that count them, a pixel's electrons are independent Poisson numbers. */
void sb_share_draw(const sb_noise_tables *tables, const float *electrons, const int size[2], double chance,
                   uint64_t *seed, const sb_sharing_work *work, uint32_t *counts)
{
    const size_t pixels = sb_area(size);
    memset(counts, 0, pixels * sizeof *counts);
    for (unsigned set = 0; set < 1U << NEIGHBOURS; set++) {
        double share = 1;
        for (int neighbour = 0; neighbour < NEIGHBOURS; neighbour++)
            share *= set >> neighbour & 1 ? chance : 1 - chance;
        for (size_t at = 0; at < pixels; at++)
            work->means[at] = (float)share * electrons[at];
        sb_noise_levels(work->means, pixels, seed, work->levels);
        sb_noise_draw(tables, work->levels, pixels, seed, work->hits);
        for (size_t at = 0; at < pixels; at++)
            counts[at] += work->hits[at];
        for (int neighbour = 0; neighbour < NEIGHBOURS; neighbour++)
            if (set >> neighbour & 1)
                add_to_neighbour(work->hits, size, neighbour, counts);
    }
}
