/* Adds terms to the sums. A task owns a run of lines in one strip and takes the pixels in order, so its sums stay in
 * cache and do not depend on the threads. A sideband is open only on a chord of the run, and wholly open on a shorter
 * one. Their ends cut the run into spans, each of which gets the cheapest loop that serves it. */
#include "device/cpu/vector/accumulate.h"

#include <math.h>

#include "device/cpu/cpu.h"
#include "device/cpu/vector/packed.h"
#include "device/cpu/vector/terms.h"

/* Chords are found for CHORDS_AT_ONCE pixels, of which the last few serve only to fetch ahead. */
enum { LONGEST_RUN = 256, CHORDS_AT_ONCE = 64, PIXELS_AHEAD = 3 };

/* Lines whose frequencies are consecutive. */
typedef struct {
    int alias, line, source, count, frequency;
} run;

typedef struct {
    sb_pixel_ray ray;
    sb_ramp_step step;
    float row_slope_turns; /* of the ramp, for each unit of q */
    size_t plane;
} pixel;

typedef struct {
    const sb_spectra *spectra;
    const pixel *pixels;
    size_t pixel_count, strips_ahead;
    const sb_probe *probe;
    sb_term_choice choice;
    sb_sums *sums;
    int kind, degree;
    unsigned wanted_open; /* a bit for each set of open sidebands */
    bool has_inner;
    sb_term_loop *loop;
    const run *runs;
    size_t run_count;
} job;

/* A task's state. */
typedef struct {
    const job *job;
    const run *run;
    size_t strip;
    sb_strip_rows rows;
    sb_span wanted, has_lens;
    sb_stretch stretch;
    sb_c lens[LONGEST_RUN + 1], unpacked[LONGEST_RUN];
} walk;

/* A span of lines for each lane's pixel. */
typedef struct {
    sb_i first, end;
} spans;

/* The wanted lines on which a circle holds some row of the strip, or with `inner` all. Rounding errs toward more lines,
 * or with `inner` fewer. */
SB_FN spans chords(const walk *w, sb_f row, sb_f column, sb_f radius, bool inner)
{
    const float lines_per_q = 1 / w->job->probe->frequency_step[1], margin = inner ? -0.01F : 0.01F;
    const sb_f off_middle = sb_abs(row - w->rows.middle), zero = sb_splat(0);
    const sb_f distance = inner ? off_middle + w->rows.half_width : sb_max(off_middle - w->rows.half_width, zero);
    const sb_f half_lines = sb_sqrt(sb_max(radius * radius - distance * distance, zero)) * lines_per_q + margin;
    const sb_f middle = column * lines_per_q + (float)(1 - w->run->frequency);
    const sb_f low = sb_splat((float)w->wanted.first), high = sb_splat((float)w->wanted.end);
    const sb_f first = sb_min(sb_max(middle - half_lines, low), high);
    const sb_f end = sb_if_less(distance, radius, sb_min(sb_max(middle + half_lines, first), high), first);
    return (spans){__builtin_convertvector(first, sb_i), __builtin_convertvector(end, sb_i)};
}

static void fill_lens(walk *w, int first, int end)
{
    const sb_probe probe = *w->job->probe;
    const sb_f q_row = w->rows.q;
    for (int line = first; line < end; line++) {
        const sb_f q_column = sb_splat((float)(w->run->frequency + line) * probe.frequency_step[1]);
        const sb_c phasor = sb_phasor(-sb_lens_turns(probe.lens_turns, 2, q_row, q_column));
        w->lens[line].re = phasor.re;
        w->lens[line].im = phasor.im;
    }
}

/* The factors of sb_stretch that all pixels share are worked out when their lines are first needed. */
SB_FN void fill_factors(walk *w, sb_span lines)
{
    if (lines.first < w->has_lens.first || lines.end > w->has_lens.end) {
        const sb_span had = w->has_lens.end ? w->has_lens : (sb_span){lines.first, lines.first};
        fill_lens(w, lines.first, had.first);
        fill_lens(w, had.end, lines.end);
        w->has_lens = (sb_span){SB_MIN(lines.first, had.first), SB_MAX(lines.end, had.end)};
    }
}

/* A pixel's chords, for the lower and the upper sideband. */
typedef struct {
    const pixel *pixel;
    sb_span open[2], inner[2];
    sb_span used;
} pixel_chords;

SB_FN bool holds(sb_span span, int line)
{
    return line >= span.first && line < span.end;
}

/* The first line after `line` at which a sideband changes between shut, open and wholly open. */
SB_FN int next_change(sb_span open, sb_span inner, int line)
{
    if (line < open.first)
        return open.first;
    if (line < inner.end && inner.first < inner.end)
        return line < inner.first ? inner.first : inner.end;
    return line < open.end ? open.end : LONGEST_RUN;
}

/* From the first to the last line that the job has a use for. */
SB_FN sb_span used_lines(const walk *w, const sb_span open[2])
{
    if (w->job->kind == SB_SUM_AGREEMENT || sb_sum_is_dense(w->job->kind))
        return w->wanted;
    if (w->job->choice.paired_only)
        return (sb_span){SB_MAX(open[0].first, open[1].first), SB_MIN(open[0].end, open[1].end)};
    const sb_span a = open[open[0].first == open[0].end], b = open[open[1].first < open[1].end];
    return (sb_span){SB_MIN(a.first, b.first), SB_MAX(a.end, b.end)};
}

/* The term loops fetch a line of a later pixel for each of their own. This fetches the rest. */
SB_FN void fetch_ahead(walk *w, sb_span own, const pixel_chords *later)
{
    const sb_span its = later->used;
    const sb_spectra *spectra = w->job->spectra;
    const sb_packed_strip strip = sb_packed_strip_of(spectra, later->pixel->plane, w->strip + w->job->strips_ahead);
    const size_t first = (size_t)w->run->source + (size_t)its.first, line_bytes = w->stretch.ahead_line_bytes;
    const size_t count = (size_t)(its.end - its.first), covered = (size_t)(own.end - own.first);
    const uintptr_t start = (uintptr_t)(strip.lines + first * line_bytes);
    w->stretch.ahead = start - (size_t)own.first * line_bytes;
    for (size_t at = covered * line_bytes; at < count * line_bytes + 64; at += 64)
        sb_fetch(start + at);
    for (size_t at = 0; spectra->format != SB_F32 && at < count / SB_LINES_PER_SCALE * 2 + 64; at += 64)
        sb_fetch((uintptr_t)(strip.scales + first / SB_LINES_PER_SCALE) + at);
}

SB_FN void add_pixel(walk *w, const pixel_chords *c)
{
    const pixel *u = c->pixel;
    const job *j = w->job;
    const sb_span lines = c->used;
    const int format = j->spectra->format;
    const size_t source = (size_t)w->run->source;
    const sb_packed_strip strip = sb_packed_strip_of(j->spectra, u->plane, w->strip);
    sb_stretch *s = &w->stretch;
    s->u = sb_splat_ray(u->ray);
    s->g = format == SB_F32 ? (const sb_c *)strip.lines + source : w->unpacked;
    s->ramp_turns = u->row_slope_turns * w->rows.q;
    s->step = u->step;
    const bool dense = sb_sum_is_dense(j->kind);
    if (j->degree == 2 && !dense)
        fill_factors(w, (sb_span){lines.first, lines.end + 1});
    for (sb_span span = {lines.first, 0}; span.first < lines.end; span.first = span.end) {
        int open = 0, inner = 0;
        span.end = lines.end;
        for (int side = 0; side < 2 && !dense; side++) {
            const int change = next_change(c->open[side], c->inner[side], span.first);
            span.end = SB_MIN(span.end, change);
            open |= holds(c->open[side], span.first) << side;
            inner |= holds(c->inner[side], span.first) << side;
        }
        if (!(j->wanted_open >> open & 1))
            continue;
        if (format != SB_F32)
            SB_WITH_FORMAT(format, sb_unpack_lines(FORMAT, strip, source + (size_t)span.first,
                                                   (size_t)(span.end - span.first), w->unpacked + span.first));
        j->loop(s, span, open, inner == open);
    }
}

/* Lists those of up to SB_LANES pixels that have any lines of use, and returns how many. */
SB_FN size_t find_chords(const walk *w, const pixel *pixels, size_t count, pixel_chords *found)
{
    const float edge = sb_aperture_reach(w->job->probe);
    sb_f row = {0}, column = {0}, aperture = {0};
    for (size_t lane = 0; lane < count; lane++) {
        row[lane] = pixels[lane].ray.row;
        column[lane] = pixels[lane].ray.column;
        aperture[lane] = pixels[lane].ray.aperture;
    }
    const sb_f inner_radius =
        sb_if_less(aperture, sb_splat(1), sb_splat(0), sb_splat(w->job->has_inner ? 2 - edge : 0));
    const spans open[] = {chords(w, row, column, sb_splat(edge), false),
                          chords(w, -row, -column, sb_splat(edge), false)};
    const spans inner[] = {chords(w, row, column, inner_radius, true), chords(w, -row, -column, inner_radius, true)};
    size_t listed = 0;
    for (size_t lane = 0; lane < count; lane++) {
        pixel_chords own = {.pixel = &pixels[lane]};
        for (int side = 0; side < 2; side++) {
            own.open[side] = (sb_span){open[side].first[lane], open[side].end[lane]};
            own.inner[side] = (sb_span){inner[side].first[lane], inner[side].end[lane]};
        }
        own.used = used_lines(w, own.open);
        found[listed] = own;
        listed += own.used.first < own.used.end;
    }
    return listed;
}

SB_FN void add_pixels(walk *w)
{
    const job *j = w->job;
    const size_t distance = j->spectra->format == SB_F32 ? 1 : PIXELS_AHEAD;
    pixel_chords found[CHORDS_AT_ONCE + SB_LANES];
    for (size_t seen = 0, known = 0; seen < j->pixel_count;) {
        for (; seen < j->pixel_count && known < CHORDS_AT_ONCE; seen += SB_LANES)
            known += find_chords(w, j->pixels + seen, SB_MIN(SB_LANES, j->pixel_count - seen), found + known);
        const size_t taken = seen < j->pixel_count ? known - PIXELS_AHEAD : known;
        for (size_t i = 0; i < taken; i++) {
            fetch_ahead(w, found[i].used, &found[SB_MIN(i + distance, known - 1)]);
            add_pixel(w, &found[i]);
        }
        known -= taken;
        memmove(found, found + taken, known * sizeof *found);
    }
}

static void add_run(const job *j, size_t strip, int row_alias, const run *r, sb_c *lines)
{
    walk w; /* its arrays are written before they are read */
    w.job = j;
    w.run = r;
    w.strip = strip;
    w.rows = sb_strip_rows_of(j->sums, j->probe, strip, row_alias);
    w.wanted = (sb_span){0, r->count};
    w.has_lens = (sb_span){0, 0};
    const float farthest = SB_MIN(j->sums->reach, 2 * sb_aperture_reach(j->probe));
    const spans reach = chords(&w, sb_splat(0), sb_splat(0), sb_splat(farthest * 1.0001F), false);
    w.wanted = (sb_span){reach.first[0], reach.end[0]};
    w.stretch = (sb_stretch){.probe = j->probe,
                             .drag = j->choice.drag,
                             .q_row = w.rows.q,
                             .frequency = r->frequency,
                             .sums = lines + r->line,
                             .channel_count = sb_channel_count(j->sums),
                             .wdd_table = j->sums->wdd_table ? j->sums->wdd_table->handle : NULL,
                             .ahead_line_bytes = sb_packed_line_bytes(j->spectra->format),
                             .lens = w.lens};
    if (w.wanted.first < w.wanted.end)
        add_pixels(&w);
}

/* The run that starts at a line; the extra line is one of its own. */
static run run_from(const sb_sums *sums, int alias, int line)
{
    const int columns = sums->scan[1], frequency = sb_alias_frequency(line, alias, columns, sums->upsample);
    const int before_wrap = (columns * sums->upsample + 1) / 2 - frequency;
    const int count = SB_MAX(1, SB_MIN(SB_MIN(before_wrap, columns - line), LONGEST_RUN));
    return (run){alias, line, sb_source_line(line, columns, sums->upsample), count, frequency};
}

/* Threads that ran along one strip together would fetch ahead into each other's sums. */
static sb_status add_task(void *argument, size_t index, int worker, sb_error *err)
{
    const job *j = argument;
    const size_t strips = sb_strip_count(j->sums->scan), upsample = (size_t)j->sums->upsample;
    const size_t strip = index % strips;
    const int row_alias = (int)(index / strips % upsample);
    const run *r = &j->runs[index / strips / upsample];
    add_run(j, strip, row_alias, r, sb_sums_strip(j->sums, 0, strip, row_alias, r->alias));
    return SB_OK;
}

/* The step is applied up to LONGEST_RUN times over, so it must be right to the last bit. */
static sb_ramp_step ramp_step(double turns)
{
    return (sb_ramp_step){(float)turns, (float)cos(2 * SB_PI * turns), (float)sin(2 * SB_PI * turns)};
}

static pixel pixel_at(const sb_probe *probe, sb_pixel_ray u, size_t plane)
{
    const float *c = probe->lens_turns;
    const double turns =
        (2.0 * c[SB_MONOMIAL(0, 2)] * u.column + c[SB_MONOMIAL(1, 1)] * u.row) * probe->frequency_step[1];
    return (pixel){u, ramp_step(turns), 2 * c[SB_MONOMIAL(2, 0)] * u.row + c[SB_MONOMIAL(1, 1)] * u.column, plane};
}

/* The same with the slope of the whole lens. */
static pixel parallax_pixel_at(const sb_probe *probe, sb_pixel_ray u, size_t plane)
{
    const sb_f along_rows = {1, 0}, along_columns = {0, 1}; /* a lane for each axis */
    const sb_f slope = sb_lens_slope_turns(probe->lens_turns, SB_MAX_DEGREE, sb_splat(u.row), sb_splat(u.column),
                                           along_rows, along_columns);
    return (pixel){u, ramp_step((double)slope[1] * probe->frequency_step[1]), slope[0], plane};
}

/* A dense sum takes a pixel on the aperture's very edge in full, so rounding must not decide whether it counts. */
static bool takes_part(const job *j, sb_pixel_ray u)
{
    const float beyond_edge = 1 + 1 / j->probe->radius_px;
    return sb_sum_is_dense(j->kind) ? u.u2 < beyond_edge * beyond_edge : u.aperture > 0 || j->kind == SB_SUM_AGREEMENT;
}

static job job_for(const sb_spectra *spectra, const sb_probe *probe, sb_term_choice choice, sb_sums *sums)
{
    const unsigned shut = 1, lone = 1 << SB_LOWER | 1 << SB_UPPER, paired = 1 << SB_BOTH;
    job j = {.spectra = spectra, .probe = probe, .choice = choice, .sums = sums};
    j.kind = choice.drag ? SB_SUM_MOMENTS : (int)sums->kind;
    j.degree = SB_MAX(probe->degree, choice.drag ? choice.drag->degree : 0);
    j.wanted_open = choice.drag ? lone : choice.paired_only ? paired : lone | paired;
    j.wanted_open |= j.kind == SB_SUM_AGREEMENT || sb_sum_is_dense(j.kind) ? shut : 0;
    j.has_inner = SB_AT_LEVEL(sb_inner_terms_serve)(probe);
    j.loop = sb_sum_is_dense(j.kind) ? SB_AT_LEVEL(sb_dense_loop_for)(j.kind, j.degree)
                                     : SB_AT_LEVEL(sb_term_loop_for)(j.kind, j.degree, probe->depth != 0);
    return j;
}

sb_status SB_AT_LEVEL(sb_accumulate_chosen)(sb_device *device, const sb_spectra *spectra, const sb_offset *offsets,
                                            const sb_probe *probe, sb_term_choice choice, sb_sums *sums, sb_error *err)
{
    const size_t upsample = (size_t)sums->upsample, most_runs = upsample * ((size_t)sums->scan[1] / LONGEST_RUN + 4);
    const size_t count = spectra->count;
    pixel *pixels =
        sb_cpu_scratch(device, count * (sizeof(pixel) + sizeof(sb_pixel_ray)) + most_runs * sizeof(run), err);
    if (!pixels)
        return SB_NO_MEMORY;
    sb_pixel_ray *rays = (sb_pixel_ray *)(pixels + count);
    run *runs = (run *)(rays + count);
    job j = job_for(spectra, probe, choice, sums);
    j.pixels = pixels;
    j.runs = runs;
    sb_pixel_rays(probe, offsets, count, rays);
    for (size_t plane = 0; plane < count; plane++)
        if (takes_part(&j, rays[plane]))
            pixels[j.pixel_count++] =
                (j.kind == SB_SUM_PARALLAX ? parallax_pixel_at : pixel_at)(probe, rays[plane], plane);
    for (int alias = 0; alias < sums->upsample; alias++)
        for (int line = 0; line <= sums->scan[1]; line += runs[j.run_count++].count)
            runs[j.run_count] = run_from(sums, alias, line);
    return sb_parallel(device->host, sb_strip_count(sums->scan) * upsample * j.run_count, add_task, &j, err);
}

sb_status SB_AT_LEVEL(sb_accumulate)(sb_device *device, const sb_spectra *spectra, const sb_offset *offsets,
                                     const sb_probe *probe, sb_sums *sums, sb_error *err)
{
    return SB_AT_LEVEL(sb_accumulate_chosen)(device, spectra, offsets, probe, (sb_term_choice){0}, sums, err);
}

void SB_AT_LEVEL(sb_accumulate_strip)(const sb_spectra *spectra, size_t plane, size_t strip, sb_offset offset,
                                      const sb_probe *probe, sb_c *lines)
{
    sb_sums shape = {{0}, SB_SUM_SSB, {spectra->scan[0], spectra->scan[1]}, 1, .reach = 4};
    sb_pixel_ray ray;
    sb_pixel_rays(probe, &offset, 1, &ray);
    job j = job_for(spectra, probe, (sb_term_choice){0}, &shape);
    j.pixels = (pixel[]){pixel_at(probe, ray, plane)};
    j.pixel_count = j.strips_ahead = 1;
    for (int line = 0; line <= shape.scan[1];) {
        const run r = run_from(&shape, 0, line);
        add_run(&j, strip, 0, &r, lines);
        line += r.count;
    }
}
