#include "simulate/waves.h"

#include <complex.h>
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "device/cpu/fourier.h"
#include "simulate/raster.h"

enum { MOST_SIDE = 4096, MOST_SLICES = 256, MOST_CANVAS_SIDE = 1 << 20, BLOCK = 8 };
static const double WIDTH_PER_SIGMA = 2.354820045;     /* a Gaussian's, at half maximum */
static const double MOST_ATOM_WIDTHS_PER_SAMPLE = 1.3; /* coarser samples alias an atom's spectrum into the disk */

static double focal_spread_A(const sb_optics *optics)
{
    return optics->focal_spread_nm > 0 ? 10 * optics->focal_spread_nm : 0;
}

/* A multiple of BLOCK with only small prime factors. */
static int quick_size(double least)
{
    for (int size = BLOCK * (int)ceil(least / BLOCK);; size += BLOCK) {
        int rest = size;
        for (int prime = 2; prime <= 5; prime++)
            while (rest % prime == 0)
                rest /= prime;
        if (rest == 1)
            return size;
    }
}

/* The rays' furthest landing point, and a few diffraction rings beyond it. */
static double probe_reach_A(const sb_optics *optics, double source_A)
{
    const double angle = 1e-3 * optics->semiangle_mrad;
    double reach_A = 3 * sb_wavelength_A(optics->voltage_kV) / angle + 5 * optics->depth_nm * angle;
    for (int term = 0; term < SB_LENS_TERMS; term++)
        reach_A += 10 * fabs(optics->lens_nm[term]) * pow(angle, sb_lens_terms[term].n);
    return reach_A + source_A / 2 + focal_spread_A(optics) * angle;
}

/* The canvas holds the wave at every distinct scan position. */
static sb_status plan_canvas(const sb_simulation *simulation, double pixel_A, sb_waves *w, sb_error *err)
{
    const double c = cos(w->optics.rotation_deg * SB_RAD_PER_DEG), s = sin(w->optics.rotation_deg * SB_RAD_PER_DEG);
    const double turned_back[2][2] = {{c, s}, {-s, c}};
    for (int axis = 0; axis < 2; axis++) {
        double low_A = 0, high_A = 0;
        for (int scan_axis = 0; scan_axis < 2; scan_axis++) {
            const double part = turned_back[w->optics.flip ? !axis : axis][scan_axis];
            const double end_A =
                part * (sb_distinct_positions(simulation, scan_axis) - 1) * w->optics.scan_step_A[scan_axis];
            w->canvas.turn[axis][scan_axis] = part;
            low_A += fmin(0, end_A);
            high_A += fmax(0, end_A);
        }
        const double stray_A = (fabs(c) + fabs(s)) * sb_raster_reach_A(simulation);
        low_A -= stray_A;
        high_A += stray_A;
        if ((high_A - low_A) / pixel_A > MOST_CANVAS_SIDE)
            return sb_fail(err, SB_BAD_OPTION,
                           "the field of view is too wide for this probe; give a smaller --step or a --tile");
        w->canvas.pixel_A[axis] = pixel_A;
        w->canvas.origin_A[axis] = low_A - (w->side / 2.0 + 1) * pixel_A;
        w->canvas.size[axis] = (int)((high_A - low_A) / pixel_A) + w->side + 3;
    }
    return SB_OK;
}

sb_status sb_waves_plan(const sb_simulation *simulation, sb_waves *w, sb_error *err)
{
    *w = (sb_waves){sb_simulation_optics(simulation), .detector = {simulation->detector[0], simulation->detector[1]}};
    const sb_optics *o = &w->optics;
    const double wavelength_A = sb_wavelength_A(o->voltage_kV), angle = 1e-3 * o->semiangle_mrad;
    /* Four radii keep scattering from wrapping round into the disk. */
    double span_px = 4 * o->semiangle_mrad / o->detector_step_mrad;
    for (int axis = 0; axis < 2; axis++)
        span_px = fmax(span_px, 2 * fmax(o->center_px[axis], w->detector[axis] - 1 - o->center_px[axis]) + 3);
    const double cell_A = 1e3 * wavelength_A / o->detector_step_mrad, reach_A = probe_reach_A(o, simulation->source_A);
    const int padded_px =
        quick_size(fmax(span_px, cell_A / (MOST_ATOM_WIDTHS_PER_SAMPLE * sb_atom_width_A(simulation))));
    const double oversample = ceil(2 * reach_A / cell_A);
    if (!(padded_px * oversample <= MOST_SIDE))
        return sb_fail(err, SB_BAD_OPTION,
                       "a probe %.3g angstroms wide needs a wave of more than %d samples a side; give smaller "
                       "aberrations, a smaller --depth or a smaller --detector",
                       2 * reach_A, MOST_SIDE);
    w->oversample = (int)oversample;
    w->side = padded_px * w->oversample;
    for (int axis = 0; axis < 2; axis++)
        w->pad_px[axis] = padded_px / 2 - (int)lrint(o->center_px[axis]);
    /* A slice is no thicker than the depth of focus, nor than a unit cell of the oxide. */
    const double slices = fmax(ceil(10 * o->depth_nm * angle * angle / wavelength_A), sb_stacked_cells(simulation));
    w->slices = o->depth_nm > 0 ? (int)fmin(MOST_SLICES, fmax(4, slices)) : 1;
    w->margin_A = 0.75 * cell_A * oversample + 5e-3 * o->depth_nm * hypot(o->tilt_mrad[0], o->tilt_mrad[1]);
    return plan_canvas(simulation, cell_A / padded_px, w, err);
}

static double lens_phase_rad(const sb_optics *optics, double angle, double azimuth_rad)
{
    double path_A = 0;
    for (int term = 0; term < SB_LENS_TERMS; term++) {
        const int n = sb_lens_terms[term].n, m = sb_lens_terms[term].m;
        if (optics->lens_nm[term] != 0)
            path_A += 10 * optics->lens_nm[term] * pow(angle, n + 1) / (n + 1) *
                      cos(m * (azimuth_rad - optics->lens_deg[term] * SB_RAD_PER_DEG));
    }
    return 2 * SB_PI * path_A / sb_wavelength_A(optics->voltage_kV);
}

/* From the specimen's middle. */
static double slice_depth_A(const sb_waves *w, int slice)
{
    return 10 * w->optics.depth_nm * ((slice + 0.5) / w->slices - 0.5);
}

static void put(float *to, double complex value)
{
    to[0] = (float)creal(value);
    to[1] = (float)cimag(value);
}

/* The samples that the aperture passes, with the coherent probe's value at each. */
typedef struct {
    size_t count, *samples;
    sb_ray_phases *rays;
    float *values;
} aperture;

/* Also fills the propagator, which has the same angles. */
static void trace_rays(const sb_simulation *simulation, sb_waves *w, aperture *a)
{
    const sb_optics *o = &w->optics;
    const size_t side = (size_t)w->side;
    const double sample_rad = 1e-3 * o->detector_step_mrad / w->oversample;
    const double source_rad = 2 * SB_PI * simulation->source_A / WIDTH_PER_SIGMA / sb_wavelength_A(o->voltage_kV);
    double power = 0;
    for (size_t at = 0; at < side * side; at++) {
        const size_t index[2] = {at / side, at % side};
        double ray[2] = {0, 0};
        for (int axis = 0; axis < 2; axis++) {
            const double offset =
                (double)index[axis] + 0.5 - (w->pad_px[axis] + o->center_px[axis] + 0.5) * w->oversample;
            ray[0] += w->canvas.turn[axis][0] * offset * sample_rad;
            ray[1] += w->canvas.turn[axis][1] * offset * sample_rad;
        }
        const double angle = hypot(ray[0], ray[1]),
                     lag_rad_per_A = SB_PI * angle * angle / sb_wavelength_A(o->voltage_kV);
        const double open = fmin(1, (1e-3 * o->semiangle_mrad - angle) / sample_rad + 0.5);
        put(w->travel + 2 * at, cexp(-I * lag_rad_per_A * 10 * o->depth_nm / w->slices));
        if (open <= 0)
            continue;
        const double phase_rad = lens_phase_rad(o, angle, atan2(ray[1], ray[0])) + lag_rad_per_A * slice_depth_A(w, 0);
        put(a->values + 2 * a->count, open * cexp(-I * phase_rad));
        a->rays[a->count] =
            (sb_ray_phases){{source_rad * ray[0], source_rad * ray[1], lag_rad_per_A * focal_spread_A(o)}};
        a->samples[a->count++] = at;
        power += open * open;
    }
    for (size_t at = 0; at < 2 * a->count; at++)
        a->values[at] *= (float)sqrt(simulation->electrons / power);
}

/* The probes last as long as `scope`. */
static sb_status make_probes(sb_scope *scope, sb_scope *scratch, const sb_simulation *simulation, sb_waves *w,
                             sb_error *err)
{
    const size_t area = (size_t)w->side * (size_t)w->side;
    aperture a = {0};
    sb_coherent_modes modes;
    SB_NEW_IN(a.samples, scratch, area, "the probe", err);
    SB_NEW_IN(a.rays, scratch, area, "the probe", err);
    SB_NEW_IN(a.values, scratch, 2 * area, "the probe", err);
    trace_rays(simulation, w, &a);
    SB_TRY(sb_coherent_modes_find(scratch, a.rays, a.count, &modes, err));
    w->modes = modes.count;
    SB_NEW_IN(w->probes, scope, 2 * area * (size_t)w->modes, "the probe's modes", err);
    for (int mode = 0; mode < w->modes; mode++)
        for (size_t at = 0; at < 2 * a.count; at++)
            w->probes[2 * ((size_t)mode * area + a.samples[at / 2]) + at % 2] =
                a.values[at] * modes.factors[mode][at / 2];
    return SB_OK;
}

static sb_status make_layers(sb_scope *scope, const sb_simulation *simulation, sb_waves *w, sb_error *err)
{
    const size_t area = sb_area(w->canvas.size);
    const double undo_ffts = 1 / ((double)w->side * w->side);
    float *phase_rad = NULL;
    sb_atoms atoms;
    SB_NEW_IN(phase_rad, scope, area, "the specimen (--tile makes it smaller)", err);
    SB_TRY(sb_atoms_make(scope, simulation, &w->optics, w->margin_A, &atoms, err));
    for (int slice = 0; slice < w->slices; slice++) {
        double extent_A[2], shift_A[2];
        for (int axis = 0; axis < 2; axis++) {
            extent_A[axis] = sb_distinct_positions(simulation, axis) * w->optics.scan_step_A[axis];
            shift_A[axis] = 1e-3 * w->optics.tilt_mrad[axis] * slice_depth_A(w, slice);
        }
        memset(phase_rad, 0, area * sizeof *phase_rad);
        SB_TRY(sb_atoms_draw(scope->host, &atoms, extent_A, shift_A, &w->canvas, phase_rad, err));
        for (size_t at = 0; at < area; at++) {
            put(w->layers + 2 * ((size_t)slice * area + at), undo_ffts * cexp(I * (double)phase_rad[at] / w->slices));
            if (at % 65536 == 0)
                SB_TRY(sb_poll(scope->host, err));
        }
    }
    return SB_OK;
}

sb_status sb_waves_prepare(sb_scope *scope, const sb_simulation *simulation, sb_waves *w, sb_error *err)
{
    const size_t floats = 2 * (size_t)w->side * (size_t)w->side;
    SB_NEW_IN(w->layers, scope, 2 * (size_t)w->slices * sb_area(w->canvas.size),
              "the specimen (--tile makes it smaller)", err);
    SB_NEW_IN(w->travel, scope, floats, "the probe", err);
    sb_scope inner = {.host = scope->host};
    SB_TRY(sb_scope_end(&inner, make_probes(scope, &inner, simulation, w, err)));
    inner = (sb_scope){.host = scope->host};
    return sb_scope_end(&inner, make_layers(&inner, simulation, w, err));
}

size_t sb_waves_work_count(const sb_waves *w)
{
    return 2 * (size_t)w->side * ((size_t)w->side + 2);
}

/* Blocks of a fixed length are vectorised at -O2. */
static void multiply(float *restrict wave, const float *restrict by, size_t count)
{
    for (; count; count -= BLOCK, wave += (size_t)2 * BLOCK, by += (size_t)2 * BLOCK)
        for (size_t at = 0; at < BLOCK; at++) {
            const float re = wave[2 * at], im = wave[2 * at + 1];
            wave[2 * at] = re * by[2 * at] - im * by[2 * at + 1];
            wave[2 * at + 1] = re * by[2 * at + 1] + im * by[2 * at];
        }
}

/* Puts a mode of the probe at a scan position, in a window of the canvas whose first sample it returns. */
static size_t aim(const sb_waves *w, int mode, int row, int column, const double error_A[2], float *wave)
{
    const size_t side = (size_t)w->side;
    float *ramps = wave + 2 * side * side;
    size_t corner[2];
    for (int axis = 0; axis < 2; axis++) {
        const double at_A = w->canvas.turn[axis][0] * row * w->optics.scan_step_A[0] +
                            w->canvas.turn[axis][1] * column * w->optics.scan_step_A[1];
        const double off_A = w->canvas.turn[axis][0] * error_A[0] + w->canvas.turn[axis][1] * error_A[1];
        const double at = (at_A + off_A - w->canvas.origin_A[axis]) / w->canvas.pixel_A[axis];
        corner[axis] = (size_t)(at - w->side / 2.0);
        const double complex turn = cexp(-2 * SB_PI * I * (at - (double)corner[axis]) / w->side);
        double complex ramp = 1;
        for (size_t index = 0; index < side; index++, ramp *= turn)
            put(ramps + 2 * (axis * side + index), ramp);
    }
    for (size_t line = 0; line < side; line++) {
        float *to = wave + 2 * line * side;
        for (size_t at = 0; at < side; at++)
            memcpy(to + 2 * at, ramps + 2 * line, 2 * sizeof *to);
        multiply(to, ramps + 2 * side, side);
    }
    multiply(wave, w->probes + 2 * (size_t)mode * side * side, side * side);
    return corner[0] * (size_t)w->canvas.size[1] + corner[1];
}

static void detect(const sb_waves *w, const float *wave, float *pattern)
{
    const size_t over = (size_t)w->oversample, columns = (size_t)w->detector[1];
    for (size_t line = 0; line < (size_t)w->detector[0] * over; line++) {
        const float *from = wave + 2 * ((w->pad_px[0] * over + line) * w->side + w->pad_px[1] * over);
        float *to = pattern + line / over * columns;
        for (size_t part = 0; part < over; part++)
            for (size_t column = 0; column < columns; column++) {
                const float *sample = from + 2 * (column * over + part);
                to[column] += sample[0] * sample[0] + sample[1] * sample[1];
            }
    }
}

static sb_status cross_specimen(const sb_waves *w, sb_device *cpu, size_t corner, float *work, sb_error *err)
{
    const size_t side = (size_t)w->side;
    const int size[2] = {w->side, w->side};
    for (int slice = 0; slice < w->slices; slice++) {
        const float *window = w->layers + 2 * ((size_t)slice * sb_area(w->canvas.size) + corner);
        if (slice)
            multiply(work, w->travel, side * side);
        SB_TRY(sb_fft2(cpu, work, size, true, err));
        for (size_t line = 0; line < side; line++)
            multiply(work + 2 * line * side, window + 2 * line * (size_t)w->canvas.size[1], side);
        SB_TRY(sb_fft2(cpu, work, size, false, err));
    }
    return SB_OK;
}

sb_status sb_waves_pattern(const sb_waves *w, sb_device *cpu, int row, int column, const double error_A[2], float *work,
                           float *pattern, sb_error *err)
{
    memset(pattern, 0, sb_area(w->detector) * sizeof *pattern);
    for (int mode = 0; mode < w->modes; mode++) {
        SB_TRY(cross_specimen(w, cpu, aim(w, mode, row, column, error_A, work), work, err));
        detect(w, work, pattern);
    }
    return SB_OK;
}
