/* The normal equations of `phase` and `complex`, one frequency in each lane. Their matrix does not depend on the
 * counts, so it is built here, in cache, and never stored. */
#include "device/cpu/vector/solve.h"

#include "device/cpu/cpu.h"

enum { MOST_ALIASES = 64, MOST_UNKNOWNS = 2 * MOST_ALIASES, LINES_PER_TASK = 8 };

typedef struct {
    const sb_pixel_ray *rays;
    size_t pixels;
    const sb_probe *probe;
    float damping;
    sb_sums *sums;
    sb_c *scratch;
    size_t worker_count;
} job;

/* An alias that some pixel can see. With c channels, its unknowns are c * index and the next. */
typedef struct {
    sb_strip_rows rows;
    float q_column;
    sb_c *sums[2];
} alias;

SB_FN bool is_near(const alias *a, float row, float column, float radius)
{
    const float distance = sb_strip_distance(&a->rows, row);
    return distance * distance + (a->q_column - column) * (a->q_column - column) < radius * radius;
}

/* The lower triangle of the sum over pixels of conj(model_i) model_j. */
SB_FN void add_products(const job *j, const alias *aliases, int count, int channels, int degree, sb_c *matrix)
{
    const sb_probe probe = *j->probe;
    const float radius = sb_aperture_reach(&probe);
    const int thick = probe.depth != 0, size = count * channels;
    const sb_sideband shut = {0};
    for (size_t pixel = 0; pixel < j->pixels; pixel++) {
        const sb_pixel_ray at = j->rays[pixel];
        const sb_ray u = sb_splat_ray(at);
        sb_c model[MOST_UNKNOWNS];
        int unknowns[MOST_UNKNOWNS], open = 0;
        for (int i = 0; i < count; i++) {
            const alias *a = &aliases[i];
            const bool has_lower = is_near(a, at.row, at.column, radius);
            const bool has_upper = is_near(a, -at.row, -at.column, radius);
            if (!has_lower && !has_upper)
                continue;
            const sb_f q_column = sb_splat(a->q_column);
            const sb_sideband lower = has_lower ? sb_lower(&probe, degree, thick, u, a->rows.q, q_column) : shut;
            const sb_sideband mirror = has_upper ? sb_lower(&probe, degree, thick, u, -a->rows.q, -q_column) : shut;
            for (int channel = 0; channel < channels; channel++, open++) {
                model[open] = channel ? sb_amplitude_transfer(lower, mirror) : sb_gamma(lower, mirror);
                unknowns[open] = channels * i + channel;
            }
        }
        for (int a = 0; a < open; a++)
            for (int b = 0; b <= a; b++) {
                sb_c *product = &matrix[unknowns[a] * size + unknowns[b]];
                *product = sb_add_mul_conj(*product, model[b], model[a]);
            }
    }
}

/* Cholesky's method. The diagonal ends up holding the reciprocals of the factor's. */
static void solve_in_place(sb_c *matrix, int size, sb_c *x)
{
    for (int i = 0; i < size; i++) {
        sb_c *row = &matrix[(size_t)i * (size_t)size];
        for (int k = 0; k <= i; k++) {
            const sb_c *earlier = &matrix[(size_t)k * (size_t)size];
            sb_c known = {0};
            for (int m = 0; m < k; m++)
                known = sb_add_mul_conj(known, row[m], earlier[m]);
            const sb_c rest = sb_sub(row[k], known);
            row[k] = k < i ? sb_scale(rest, earlier[k].re) : sb_complex(sb_recip(sb_sqrt(rest.re)), sb_splat(0));
        }
        for (int k = 0; k < i; k++)
            x[i] = sb_sub(x[i], sb_mul(row[k], x[k]));
        x[i] = sb_scale(x[i], row[i].re);
    }
    for (int i = size - 1; i >= 0; i--) {
        for (int k = i + 1; k < size; k++)
            x[i] = sb_sub(x[i], sb_mul(sb_conj(matrix[k * size + i]), x[k]));
        x[i] = sb_scale(x[i], matrix[i * size + i].re);
    }
}

static int find_aliases(const job *j, size_t strip, int line, alias aliases[MOST_ALIASES])
{
    const sb_sums *sums = j->sums;
    int count = 0;
    for (int row_alias = 0; row_alias < sums->upsample; row_alias++)
        for (int column_alias = 0; column_alias < sums->upsample; column_alias++) {
            alias *a = &aliases[count];
            a->rows = sb_strip_rows_of(sums, j->probe, strip, row_alias);
            a->q_column = (float)sb_alias_frequency(line, column_alias, sums->scan[1], sums->upsample) *
                          j->probe->frequency_step[1];
            for (int channel = 0; channel < sb_sum_channels(sums->kind); channel++)
                a->sums[channel] = sb_sums_strip(sums, channel, strip, row_alias, column_alias) + line;
            count += is_near(a, 0, 0, 2 * sb_aperture_reach(j->probe));
        }
    return count;
}

static void solve_line(const job *j, size_t strip, int line, sb_c *matrix)
{
    alias aliases[MOST_ALIASES];
    const int count = find_aliases(j, strip, line, aliases), channels = j->sums->kind == SB_SUM_COMPLEX ? 2 : 1;
    const int size = count * channels;
    memset(matrix, 0, (size_t)size * (size_t)size * sizeof *matrix);
    if (j->probe->degree > 2)
        add_products(j, aliases, count, channels, SB_MAX_DEGREE, matrix);
    else if (count)
        add_products(j, aliases, count, channels, 2, matrix);
    sb_c x[MOST_UNKNOWNS];
    for (int i = 0; i < size; i++) {
        const alias *a = &aliases[i / channels];
        matrix[i * size + i].re += sb_damping(j->damping, a->rows.q * a->rows.q + a->q_column * a->q_column);
        x[i] = *a->sums[i % channels];
    }
    solve_in_place(matrix, size, x);
    for (int i = 0; i < size; i++)
        *aliases[i / channels].sums[i % channels] = i % channels ? sb_complex(-x[i].im, x[i].re) : x[i];
}

static size_t tasks_per_strip(const sb_sums *sums)
{
    return sb_div_up((size_t)sums->scan[1] + 1, LINES_PER_TASK);
}

static sb_status solve_task(void *argument, size_t index, int worker, sb_error *err)
{
    const job *j = argument;
    const int first = (int)(index % tasks_per_strip(j->sums)) * LINES_PER_TASK;
    for (int line = first; line < first + LINES_PER_TASK && line <= j->sums->scan[1]; line++)
        solve_line(j, index / tasks_per_strip(j->sums), line, j->scratch + (size_t)worker * j->worker_count);
    return SB_OK;
}

sb_status SB_AT_LEVEL(sb_solve)(sb_device *device, const sb_offset *offsets, size_t pixels, const sb_probe *probe,
                                float damping, sb_sums *sums, sb_error *err)
{
    const size_t size = (size_t)sums->upsample * (size_t)sums->upsample * (size_t)sb_sum_channels(sums->kind);
    const size_t matrices = (size_t)device->host->threads * size * size;
    sb_c *scratch = sb_cpu_scratch(device, matrices * sizeof(sb_c) + pixels * sizeof(sb_pixel_ray), err);
    if (!scratch)
        return SB_NO_MEMORY;
    sb_pixel_ray *rays = (sb_pixel_ray *)(scratch + matrices);
    sb_pixel_rays(probe, offsets, pixels, rays);
    job j = {rays, pixels, probe, damping, sums, scratch, size * size};
    return sb_parallel(device->host, sb_strip_count(sums->scan) * tasks_per_strip(sums), solve_task, &j, err);
}
