#include "methods/multislice/images.h"

#include <complex.h>
#include <math.h>
#include <string.h>

#include "base/lanczos.h"
#include "base/numbers.h"
#include "device/cpu/fourier.h"

enum { LOBES = 3, TAPS = 2 * LOBES, FRACTIONS = 256, JACOBI_SWEEPS = 8 };

sb_slice_view sb_slice_view_of(const sb_solver *s, int upsample)
{
    const sb_wave_grid *grid = s->patterns->grid;
    const double step_px = fmax(s->positions.step[0], s->positions.step[1]) * grid->side / grid->radius;
    sb_slice_view view = {.upsample = upsample ? upsample : (int)fmin(SB_MOST_UPSAMPLE, ceil(step_px)),
                          .slices = s->model.shape.slices};
    view.slice_A = 10 * sb_solver_geometry(s).optics.depth_nm / view.slices;
    for (int axis = 0; axis < 2; axis++) {
        view.size[axis] = s->positions.size[axis] * view.upsample;
        view.pixel_A[axis] = s->positions.step[axis] / sb_aperture_per_A(&s->start.optics) / view.upsample;
    }
    return view;
}

static sb_scan_frame frame_of(const sb_solver *s)
{
    return sb_scan_frame_of(&s->positions, s->state.globals + SB_AT_DISTORTION);
}

typedef struct {
    const sb_wave_grid *grid;
    const float *plane;
    int width, height;
    double origin_px[2];
    double first[2], steps[2][2]; /* the place of the first pixel, and the moves to the next row and column */
    int size[2];
    float *out;
    float weights[FRACTIONS + 1][TAPS];
} sampling;

static sb_status sample_row(void *argument, size_t row, int worker, sb_error *err)
{
    const sampling *m = argument;
    for (int column = 0; column < m->size[1]; column++) {
        double place[2], at_px[2];
        int first[2];
        const float *weights[2];
        for (int axis = 0; axis < 2; axis++)
            place[axis] = m->first[axis] + (double)row * m->steps[0][axis] + column * m->steps[1][axis];
        sb_place_to_pixels(m->grid, place, at_px);
        for (int i = 0; i < 2; i++) {
            const double x = fmax(LOBES, fmin((i ? m->height : m->width) - LOBES - 1, at_px[i] + m->origin_px[i]));
            first[i] = (int)x - (LOBES - 1);
            weights[i] = m->weights[(int)((x - (int)x) * FRACTIONS + 0.5)];
        }
        float sum = 0;
        for (int down = 0; down < TAPS; down++) {
            const float *line = m->plane + (size_t)(first[1] + down) * m->width + first[0];
            float along = 0;
            for (int across = 0; across < TAPS; across++)
                along += line[across] * weights[0][across];
            sum += along * weights[1][down];
        }
        m->out[row * m->size[1] + column] = sum;
    }
    return SB_OK;
}

static sb_status sample_slices(sb_scope *scope, const sb_solver *s, const sb_slice_view *view, float *slices,
                               sb_error *err)
{
    const sb_model_shape *shape = &s->model.shape;
    const sb_scan_frame f = frame_of(s);
    const size_t pixels = (size_t)shape->height * shape->width, bytes = pixels * sizeof(float);
    const double down = s->positions.step[0] / view->upsample, across = s->positions.step[1] / view->upsample;
    double corner[2];
    float *plane = NULL;
    SB_NEW_IN(plane, scope, pixels, "a slice", err);
    sb_nominal_place(&s->positions, 0, corner);
    sampling m = {.grid = s->patterns->grid,
                  .plane = plane,
                  .width = shape->width,
                  .height = shape->height,
                  .origin_px = {s->origin_px[0], s->origin_px[1]},
                  .first = {f.offset[0] + f.cosine * corner[0] - f.sine * corner[1],
                            f.offset[1] + f.sine * corner[0] + f.cosine * corner[1]},
                  .steps = {{f.cosine * down, f.sine * down}, {-f.sine * across, f.cosine * across}},
                  .size = {view->size[0], view->size[1]}};
    for (int fraction = 0; fraction <= FRACTIONS; fraction++)
        sb_lanczos_weights(TAPS, (double)fraction / FRACTIONS, m.weights[fraction]);
    for (size_t slice = 0; slice < (size_t)shape->slices; slice++) {
        m.out = slices + slice * sb_area(view->size);
        SB_TRY(s->device->memory->download(s->device, &s->model.object, (2 * slice + 1) * bytes, plane, bytes, err));
        SB_TRY(sb_parallel(scope->host, (size_t)view->size[0], sample_row, &m, err));
    }
    return SB_OK;
}

sb_status sb_sample_slices(const sb_solver *s, const sb_slice_view *view, float *slices, sb_error *err)
{
    sb_scope scope = {.host = s->device->host};
    return sb_scope_end(&scope, sample_slices(&scope, s, view, slices, err));
}

/* A vector of the solver's axes in those of the frame. */
static void turn_back(const sb_scan_frame *f, const double from[2], double to[2])
{
    const double square = f->cosine * f->cosine + f->sine * f->sine, row = from[0], column = from[1];
    to[0] = (f->cosine * row + f->sine * column) / square;
    to[1] = (f->cosine * column - f->sine * row) / square;
}

sb_optics sb_optics_in_view(const sb_solver *s)
{
    const sb_options *options = s->patterns->job->options;
    const sb_scan_frame f = frame_of(s);
    const double turn_deg = atan2(f.sine, f.cosine) / SB_RAD_PER_DEG;
    sb_optics optics = sb_solver_geometry(s).optics;
    if (options->no_fit || !isnan(options->given.rotation_deg))
        return optics;
    optics.rotation_deg = sb_wrap_deg(optics.rotation_deg - turn_deg);
    for (int term = 0; term < SB_LENS_TERMS; term++)
        if (sb_lens_terms[term].m && optics.lens_nm[term] != 0 && isnan(options->given.lens_nm[term]))
            optics.lens_deg[term] -= turn_deg;
    turn_back(&f, optics.tilt_mrad, optics.tilt_mrad);
    return optics;
}

/* ---- The probe ---- */

static double complex overlap(const float complex *a, const float complex *b, size_t count)
{
    double complex sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += conjf(a[i]) * b[i];
    return sum;
}

/* Jacobi's rotation: it leaves the mixed state as it is, the two modes orthogonal, and the first the stronger. */
static void separate(float complex *a, float complex *b, size_t count)
{
    const double complex shared = overlap(a, b, count);
    const double angle = atan2(2 * cabs(shared), creal(overlap(a, a, count) - overlap(b, b, count))) / 2;
    const float complex phase = (float complex)cexp(-I * carg(shared));
    const float cosine = (float)cos(angle), sine = (float)sin(angle);
    for (size_t i = 0; i < count; i++) {
        const float complex first = a[i], second = b[i] * phase;
        a[i] = cosine * first + sine * second;
        b[i] = cosine * second - sine * first;
    }
}

static sb_status add_probe_modes(sb_scope *scope, sb_solver *s, sb_image_list *images, double *shares, sb_error *err)
{
    const sb_wave_grid *grid = s->patterns->grid;
    const sb_probe_modes *p = &s->probe;
    const int size[2] = {grid->side, grid->side};
    const size_t cells = sb_area(size), modes = (size_t)p->modes;
    const double pixel_A = grid->radius / grid->side / sb_aperture_per_A(&s->start.optics);
    float complex *waves = NULL;
    float *out = NULL;
    SB_NEW_IN(waves, scope, modes * cells, "the probe", err);
    SB_TRY(sb_image_list_add_stack(images, "probe_modes", size, (double[]){pixel_A, pixel_A}, p->modes, 0, &out, err));
    sb_probe_modes_lay_out(&s->probe, s->state.globals + SB_AT_LENS, 0, s->state.globals + SB_AT_TILT, s->waves);
    for (size_t mode = 0; mode < modes; mode++)
        for (const int *cell = p->cells; cell < p->cells + p->count; cell++) {
            const float *real = s->waves + 2 * mode * cells + *cell;
            const bool odd = (*cell / grid->side + *cell) % 2; /* alternate signs put the probe in the middle */
            waves[mode * cells + *cell] = (real[0] + I * real[cells]) * (odd ? -1.0F : 1.0F);
        }
    for (int sweep = 0; sweep < JACOBI_SWEEPS; sweep++)
        for (size_t a = 0; a < modes; a++)
            for (size_t b = a + 1; b < modes; b++)
                separate(waves + a * cells, waves + b * cells, cells);
    const double power = creal(overlap(waves, waves, modes * cells));
    for (size_t mode = 0; mode < modes; mode++) {
        float complex *wave = waves + mode * cells;
        shares[mode] = creal(overlap(wave, wave, cells)) / power;
        SB_TRY(sb_fft2(s->patterns->job->scan->context->cpu, (float *)wave, size, true, err));
        for (size_t i = 0; i < cells; i++)
            *out++ = (float)(crealf(wave[i] * conjf(wave[i])) / (power * (double)cells));
    }
    return SB_OK;
}

sb_status sb_add_probe_modes(sb_solver *s, sb_image_list *images, double *shares, sb_error *err)
{
    sb_scope scope = {.host = s->device->host};
    return sb_scope_end(&scope, add_probe_modes(&scope, s, images, shares, err));
}

sb_status sb_add_position_shifts(const sb_solver *s, sb_image_list *images, double *rms_A, sb_error *err)
{
    const sb_optics *optics = &s->start.optics;
    const sb_scan_frame f = frame_of(s);
    const size_t count = sb_area(s->positions.size);
    const double unit_A = 1 / sb_aperture_per_A(optics);
    double squares = 0;
    float *shifts = NULL;
    SB_TRY(
        sb_image_list_add_stack(images, "position_shifts", s->positions.size, optics->scan_step_A, 2, 0, &shifts, err));
    for (uint32_t number = 0; number < count; number++) {
        double nominal[2], place[2];
        sb_nominal_place(&s->positions, number, nominal);
        sb_place_of(&s->positions, s->state.globals + SB_AT_DISTORTION, number, place);
        turn_back(&f, (double[]){place[0] - f.offset[0], place[1] - f.offset[1]}, place);
        for (size_t axis = 0; axis < 2; axis++) {
            const double shift_A = (place[axis] - nominal[axis]) * unit_A;
            shifts[axis * count + number] = (float)shift_A;
            squares += shift_A * shift_A;
        }
    }
    *rms_A = sqrt(squares / (double)count);
    return SB_OK;
}
