/* Adds terms to the sums. A task owns a run of lines in one strip and takes the pixels in order, so its sums stay in
 * cache and do not depend on the threads. A sideband is open only on a chord of the run; outside it, its work is
 * skipped. */
#include "device/cpu/vector/accumulate.h"

#include <math.h>

#include "device/cpu/cpu.h"

enum { LONGEST_RUN = 256, LOWER = 1, UPPER = 2 };

/* Lines whose frequencies are consecutive. */
typedef struct {
    int alias, line, source, count, frequency;
} run;

typedef struct {
    const sb_spectra *spectra;
    size_t first_plane, plane_count;
    const sb_pixel_ray *rays;
    const sb_probe *probe;
    sb_sums *sums;
    const run *runs;
    size_t run_count;
} job;

/* One pixel's lines of one run. */
typedef struct {
    const sb_probe *probe;
    sb_ray u;
    sb_f q_row;
    int frequency;
    const sb_c *g;
    sb_c *sums, *second;
} stretch;

typedef struct {
    int first, end;
} span;

typedef void lines_fn(const stretch *, span lines, int open);

SB_FN void add_to(sb_c *sum, sb_c g, sb_c weight)
{
    const sb_c next = sb_add_mul_conj(sb_complex(sum->re, sum->im), g, weight);
    sum->re = next.re;
    sum->im = next.im;
}

SB_FN void add_lines(const stretch *s, span lines, sb_sum_kind kind, int degree, bool thick, int open)
{
    const sb_probe probe = *s->probe; /* copies, so that what depends only on the row leaves the loop */
    const sb_ray u = s->u;
    const sb_f q_row = s->q_row;
    const sb_c *spectrum = s->g;
    sb_c *sums = s->sums, *second = s->second;
    sb_f frequency = sb_splat((float)(s->frequency + lines.first));
    for (int line = lines.first; line < lines.end; line++, frequency += 1.0F) {
        const sb_f q_column = frequency * probe.frequency_step[1];
        const sb_c g = sb_complex(spectrum[line].re, spectrum[line].im);
        const sb_sideband lower = sb_lower(&probe, degree, thick, u, q_row, q_column);
        const sb_sideband mirror = sb_lower(&probe, degree, thick, u, -q_row, -q_column);
        sb_c weight, amplitude_weight;
        if (open == (LOWER | UPPER)) {
            weight = kind == SB_SUM_SSB ? sb_ssb_weight(sb_gamma(lower, mirror)) : sb_gamma(lower, mirror);
            amplitude_weight = sb_amplitude_transfer(lower, mirror);
        } else {
            const sb_sideband lone = open == LOWER ? lower : mirror;
            const sb_c value = kind == SB_SUM_SSB ? sb_lone_ssb_weight(lone) : sb_sideband_value(lone);
            weight = open == LOWER ? value : sb_complex(-value.re, value.im);
            amplitude_weight = open == LOWER ? value : sb_conj(value);
        }
        add_to(&sums[line], g, weight);
        if (kind == SB_SUM_COMPLEX)
            add_to(&second[line], g, amplitude_weight);
        if (kind == SB_SUM_AGREEMENT) {
            second[line].re += sb_norm(weight);
            second[line].im += sb_norm(g);
        }
    }
}

#define VARIANT(kind, degree, thick)                                              \
    static void kind##_##degree##_##thick(const stretch *s, span lines, int open) \
    {                                                                             \
        if (open == (LOWER | UPPER) || SB_SUM_##kind == SB_SUM_AGREEMENT)         \
            add_lines(s, lines, SB_SUM_##kind, degree, thick, LOWER | UPPER);     \
        else if (open == LOWER)                                                   \
            add_lines(s, lines, SB_SUM_##kind, degree, thick, LOWER);             \
        else                                                                      \
            add_lines(s, lines, SB_SUM_##kind, degree, thick, UPPER);             \
    }
#define VARIANTS(kind) VARIANT(kind, 2, 0) VARIANT(kind, 2, 1) VARIANT(kind, 6, 0) VARIANT(kind, 6, 1)
#define NAMES(kind) [SB_SUM_##kind] = {{kind##_2_0, kind##_2_1}, {kind##_6_0, kind##_6_1}}
VARIANTS(SSB)
VARIANTS(PHASE)
VARIANTS(COMPLEX)
VARIANTS(AGREEMENT)
static lines_fn *const ADD_LINES[][2][2] = {NAMES(SSB), NAMES(PHASE), NAMES(COMPLEX), NAMES(AGREEMENT)};

/* The lines of a run on which some lane is inside a circle. */
SB_FN span chord(const sb_strip_rows *rows, const run *r, float lines_per_q, float row, float column, float radius)
{
    const float distance = sb_strip_distance(rows, row);
    if (distance >= radius)
        return (span){0, 0};
    const float half_length = sqrtf(radius * radius - distance * distance), count = (float)r->count;
    const float first = (column - half_length) * lines_per_q - (float)r->frequency + 0.99F;
    const float end = (column + half_length) * lines_per_q - (float)r->frequency + 1.01F;
    return (span){(int)SB_MIN(SB_MAX(first, 0), count), (int)SB_MIN(SB_MAX(end, 0), count)};
}

SB_FN void add_span(lines_fn *add, const stretch *s, int first, int end, int open)
{
    if (first < end)
        add(s, (span){first, end}, open);
}

static void add_run(const job *j, size_t strip, int row_alias, const run *r)
{
    const sb_sums *sums = j->sums;
    const sb_strip_rows rows = sb_strip_rows_of(sums, j->probe, strip, row_alias);
    const float lines_per_q = 1 / j->probe->frequency_step[1], radius = sb_aperture_reach(j->probe);
    const span wanted = chord(&rows, r, lines_per_q, 0, 0, SB_MIN(sums->reach * 1.0001F, 2 * radius));
    lines_fn *add = ADD_LINES[sums->kind][j->probe->degree > 2][j->probe->depth != 0];
    stretch s = {.probe = j->probe, .q_row = rows.q, .frequency = r->frequency};
    s.sums = sb_sums_strip(sums, 0, strip, row_alias, r->alias) + r->line;
    s.second = sb_sums_strip(sums, sb_sum_channels(sums->kind) - 1, strip, row_alias, r->alias) + r->line;
    for (size_t i = 0; wanted.first < wanted.end && i < j->plane_count; i++) {
        const sb_pixel_ray u = j->rays[i];
        s.u = sb_splat_ray(u);
        s.g = sb_spectra_strip(j->spectra, j->first_plane + i, strip) + r->source;
        if (sums->kind == SB_SUM_AGREEMENT) { /* the power counts where both sidebands are shut too */
            add(&s, wanted, LOWER | UPPER);
            continue;
        }
        const span open[2] = {chord(&rows, r, lines_per_q, u.row, u.column, radius),
                              chord(&rows, r, lines_per_q, -u.row, -u.column, radius)};
        for (int side = 0; side < 2; side++)
            add_span(add, &s, open[side].first, SB_MIN(open[side].end, open[!side].first), side ? UPPER : LOWER);
        add_span(add, &s, SB_MAX(open[0].first, open[1].first), SB_MIN(open[0].end, open[1].end), LOWER | UPPER);
        for (int side = 0; side < 2; side++)
            add_span(add, &s, SB_MAX(open[side].first, open[!side].end), open[side].end, side ? UPPER : LOWER);
    }
}

/* The run that starts at a line; the extra line is one of its own. */
static run run_from(const sb_sums *sums, int alias, int line)
{
    const int columns = sums->scan[1], frequency = sb_alias_frequency(line, alias, columns, sums->upsample);
    const int before_wrap = (columns * sums->upsample + 1) / 2 - frequency;
    const int count = SB_MAX(1, SB_MIN(SB_MIN(before_wrap, columns - line), LONGEST_RUN));
    return (run){alias, line, sb_source_line(line, columns, sums->upsample), count, frequency};
}

static sb_status add_task(void *argument, size_t index, int worker, sb_error *err)
{
    const job *j = argument;
    const size_t strip_and_alias = index / j->run_count, upsample = (size_t)j->sums->upsample;
    add_run(j, strip_and_alias / upsample, (int)(strip_and_alias % upsample), &j->runs[index % j->run_count]);
    return SB_OK;
}

sb_status SB_AT_LEVEL(sb_accumulate)(sb_device *device, const sb_spectra *spectra, const sb_offset *offsets,
                                     const sb_probe *probe, sb_sums *sums, sb_error *err)
{
    const size_t upsample = (size_t)sums->upsample, most_runs = upsample * ((size_t)sums->scan[1] / LONGEST_RUN + 4);
    run *runs = sb_cpu_scratch(device, most_runs * sizeof(run) + spectra->count * sizeof(sb_pixel_ray), err);
    if (!runs)
        return SB_NO_MEMORY;
    sb_pixel_ray *rays = (sb_pixel_ray *)(runs + most_runs);
    sb_pixel_rays(probe, offsets, spectra->count, rays);
    job j = {spectra, 0, spectra->count, rays, probe, sums, runs, 0};
    for (int alias = 0; alias < sums->upsample; alias++)
        for (int line = 0; line <= sums->scan[1]; line += runs[j.run_count++].count)
            runs[j.run_count] = run_from(sums, alias, line);
    return sb_parallel(device->host, sb_strip_count(sums->scan) * upsample * j.run_count, add_task, &j, err);
}

void SB_AT_LEVEL(sb_accumulate_plane)(const sb_spectra *spectra, size_t plane, sb_offset offset, const sb_probe *probe,
                                      sb_sums *sums)
{
    sb_pixel_ray ray;
    sb_pixel_rays(probe, &offset, 1, &ray);
    const job j = {spectra, plane, 1, &ray, probe, sums, NULL, 0};
    for (size_t strip = 0; strip < sb_strip_count(sums->scan); strip++)
        for (int line = 0; line <= sums->scan[1];) {
            const run r = run_from(sums, 0, line);
            add_run(&j, strip, 0, &r);
            line += r.count;
        }
}
