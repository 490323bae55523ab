/* The search of math/search.h, for a batch of frequencies from `first` on. A map's number is its frequency's place in
 * the batch times SB_SEARCH_DIRECTIONS, plus its direction. `q` holds row, column, direction in turns and length. */
#include "device/gpu/kernels/terms.h"

#include "math/search.h"

/* The offset p between the disk and its sidebands, in cells. */
SB_FN sb_c band_offset(sb_search_shape shape, SB_IN(float4) q, int first, int map)
{
    const float length = q[first + map / SB_SEARCH_DIRECTIONS].w * shape.radius_px;
    return sb_scale(sb_phasor((float)(map % SB_SEARCH_DIRECTIONS) * (0.5f / SB_SEARCH_DIRECTIONS)), length);
}

/* A group weighs the cells for one map, as bands[map][lower or upper], and gives its squares and overlap. */
SB_KERNEL weigh(SB_VALUE(sb_search_shape) shape, SB_IN(float2) cells, SB_IN(float4) q, int first, SB_OUT(float2) bands,
                SB_OUT(float2) norms)
{
    SB_SHARED float2 shared[256];
    const int map = sb_group(), area = shape.map_side * shape.map_side;
    const int64_t first_cell = (int64_t)(first + map / SB_SEARCH_DIRECTIONS) * shape.side * shape.side;
    const sb_c p = band_offset(shape, q, first, map);
    const float per_cell2 = 1.0f / (shape.radius_px * shape.radius_px);
    sb_c sums = sb_complex(0.0f, 0.0f);
    for (int at = sb_thread(); at < area; at += 256) {
        const int row = at / shape.map_side, column = at % shape.map_side;
        sb_c cell = sb_complex(0.0f, 0.0f);
        float lower = 0.0f, upper = 0.0f;
        if (row < shape.side && column < shape.side) {
            const sb_c x = sb_complex((float)row - shape.center_px[0], (float)column - shape.center_px[1]);
            const float inside = sb_aperture(sb_norm(x) * per_cell2, shape.radius_px);
            lower = inside * sb_aperture(sb_norm(sb_sub(x, p)) * per_cell2, shape.radius_px);
            upper = inside * sb_aperture(sb_norm(sb_add(x, p)) * per_cell2, shape.radius_px);
            cell = as_complex(cells[first_cell + row * shape.side + column]);
        }
        bands[(int64_t)2 * map * area + at] = as_pair(sb_scale(cell, lower));
        bands[((int64_t)2 * map + 1) * area + at] = as_pair(sb_scale(cell, upper));
        sums = sb_add(sums, sb_complex(lower * lower + upper * upper, lower * upper));
    }
    shared[sb_thread()] = as_pair(sums);
    for (int distance = 128; distance; distance /= 2) {
        sb_barrier();
        if (sb_thread() < distance)
            shared[sb_thread()] =
                as_pair(sb_add(as_complex(shared[sb_thread()]), as_complex(shared[sb_thread() + distance])));
    }
    if (sb_thread() == 0)
        norms[map] = shared[0];
}

/* Maps are in the DFT's order. */
SB_KERNEL make_maps(SB_VALUE(sb_search_shape) shape, SB_IN(float2) bands, SB_IN(float2) norms, SB_IN(float4) q,
                    int first, SB_OUT(float) maps)
{
    const int n = shape.map_side, groups = (n * n + sb_threads() - 1) / sb_threads(), map = sb_group() / groups;
    const int at = sb_group() % groups * sb_threads() + sb_thread();
    if (at >= n * n)
        return;
    const sb_c p = band_offset(shape, q, first, map);
    const float turns =
        ((float)sb_signed_index(at / n, n) * p.re + (float)sb_signed_index(at % n, n) * p.im) * (0.5f / (float)n);
    const int64_t start = (int64_t)map * n * n;
    maps[start + at] = sb_search_map(as_complex(bands[2 * start + at]), as_complex(bands[2 * start + n * n + at]),
                                     turns, norms[map].x, norms[map].y);
}

/* A thread has one trial and one astigmatism. */
SB_KERNEL look_up(int n, SB_IN(float) maps, SB_IN(float4) q, int first, int count, SB_IN(sb_search_trial) trials,
                  SB_IN(float2) astigmatisms, int astigmatism_count, int64_t score_count, SB_OUT(float) scores)
{
    const int64_t at = sb_index();
    if (at >= score_count)
        return;
    const sb_search_trial trial = trials[at / astigmatism_count];
    const sb_c astigmatism = as_complex(astigmatisms[at % astigmatism_count]);
    float score = scores[at];
    for (int i = 0; i < count; i++) {
        const float4 given = q[first + i];
        const sb_c shift = sb_search_shift(sb_complex(trial.defocus[0], trial.defocus[1]), astigmatism,
                                           trial.flip ? sb_complex(given.y, given.x) : sb_complex(given.x, given.y));
        const float row = sb_floor(shift.re + 0.5f), column = sb_floor(shift.im + 0.5f);
        const int64_t map = i * SB_SEARCH_DIRECTIONS + sb_search_direction(given.z, trial.rotation_turns, trial.flip);
        if (sb_max(sb_abs(row), sb_abs(column)) < (float)(n / 2))
            score += maps[(map * n + ((int)row & (n - 1))) * n + ((int)column & (n - 1))];
    }
    scores[at] = score;
}
