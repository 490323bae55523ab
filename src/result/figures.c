/* Figures made from a result: the image's spectrum, the probe and its phase plate. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/cpu/fourier.h"
#include "optics/optics.h"
#include "runtime/context.h"

/* A figure in the making, with scratch memory that ends when it is made. */
typedef struct {
    sb_scope scope;
    sb_device *cpu;
    sb_image *figure;
    float *values;
    float *waves; /* the probe's, interleaved */
} canvas;

typedef sb_status (*painter)(canvas *, const void *subject, sb_error *);

/* Outside any context's budget, since a figure outlives it. */
static sb_status allocate(const char *name, int rows, int columns, sb_image *figure, float **values, sb_error *err)
{
    if (!(*values = calloc((size_t)rows * (size_t)columns, sizeof **values)))
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for a figure; close other programs");
    *figure = (sb_image){.name = name, .values = *values, .size = {rows, columns}, .pixel_A = {NAN, NAN}};
    return SB_OK;
}

static sb_status paint(sb_context *context, const char *name, int rows, int columns, painter draw, const void *subject,
                       sb_image *figure, sb_error *err)
{
    sb_context *own = NULL;
    *figure = (sb_image){0};
    if (!context) {
        SB_TRY(sb_context_create_serial(&own, err));
        context = own;
    }
    canvas c = {.scope = {.host = &context->host}, .cpu = context->cpu, .figure = figure};
    sb_status status = allocate(name, rows, columns, figure, &c.values, err);
    if (status == SB_OK)
        status = sb_scope_end(&c.scope, draw(&c, subject, err));
    sb_context_destroy(own);
    if (status != SB_OK)
        sb_figure_free(figure);
    return status;
}

void sb_figure_free(sb_image *figure)
{
    if (!figure)
        return;
    free((void *)figure->values);
    *figure = (sb_image){0};
}

/* ---- The spectrum ---- */

/* Copies a tile, less its mean and tapered, into every second float of `out`. */
static void take_tile(const float *corner, size_t stride, const int size[2], float *const window[2], float *out)
{
    const size_t rows = (size_t)size[0], columns = (size_t)size[1];
    double sum = 0, count = 0;
    for (size_t row = 0; row < rows; row += 1 + rows / 32) /* some rows give the mean well enough */
        for (size_t column = 0; column < columns; column++) {
            sum += corner[row * stride + column];
            count++;
        }
    const float mean = (float)(sum / count);
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++)
            out[2 * (row * columns + column)] =
                (corner[row * stride + column] - mean) * window[0][row] * window[1][column];
}

/* Two real tiles share one complex transform, and the mean of its power at q and -q is the sum of theirs. */
static void center_logarithm(const float *power, const int size[2], float *out)
{
    const int rows = size[0], columns = size[1];
    for (int row = 0; row <= rows / 2; row++) {
        const int other_row = row ? rows - row : 0;
        float *line = out + (size_t)((row + rows / 2) % rows) * (size_t)columns;
        float *other_line = out + (size_t)((other_row + rows / 2) % rows) * (size_t)columns;
        for (int column = 0; column < columns; column++) {
            const int other = column ? columns - column : 0, back = columns - columns / 2;
            const float sum = power[(size_t)row * columns + column] + power[(size_t)other_row * columns + other];
            line[column < back ? column + columns / 2 : column - back] =
                other_line[other < back ? other + columns / 2 : other - back] = logf(0.5F * sum + 1e-30F);
        }
    }
}

static sb_status draw_spectrum(canvas *c, const void *subject, sb_error *err)
{
    const sb_image *image = subject;
    const int *size = c->figure->size;
    const size_t pixels = sb_area(size);
    float *waves = NULL, *power = NULL, *window[2];
    size_t tiles[2];
    SB_NEW_IN(waves, &c->scope, 2 * pixels, "the image's spectrum", err);
    SB_NEW_IN(power, &c->scope, pixels, "the image's spectrum", err);
    for (int axis = 0; axis < 2; axis++) {
        tiles[axis] = sb_div_up((size_t)image->size[axis], (size_t)size[axis]);
        SB_NEW_IN(window[axis], &c->scope, (size_t)size[axis], "the image's spectrum", err);
        for (int i = 0; i < size[axis]; i++)
            window[axis][i] = (float)pow(sin(SB_PI * (i + 0.5) / size[axis]), 2);
    }
    const size_t count = tiles[0] * tiles[1], stride = (size_t)image->size[1];
    for (size_t tile = 0; tile < count + count % 2; tile++) {
        const size_t index = SB_MIN(tile, count - 1); /* an odd last tile is taken twice */
        const size_t top = SB_MIN(index / tiles[1] * (size_t)size[0], (size_t)(image->size[0] - size[0]));
        const size_t left = SB_MIN(index % tiles[1] * (size_t)size[1], (size_t)(image->size[1] - size[1]));
        take_tile(image->values + top * stride + left, stride, size, window, waves + tile % 2);
        if (tile % 2 == 0)
            continue;
        SB_TRY(sb_fft2(c->cpu, waves, size, false, err));
        const float weight = (tile == count ? 0.5F : 1) / (float)count;
        for (size_t i = 0; i < pixels; i++)
            power[i] += weight * (waves[2 * i] * waves[2 * i] + waves[2 * i + 1] * waves[2 * i + 1]);
    }
    center_logarithm(power, size, c->values);
    return SB_OK;
}

sb_status sb_figure_spectrum_in(sb_context *context, const sb_image *image, int most_side, sb_image *figure,
                                sb_error *err)
{
    if (most_side < 1 || image->size[0] < 1 || image->size[1] < 1)
        return sb_fail(err, SB_BAD_OPTION, "a spectrum needs an image and a size of at least one pixel");
    return paint(context, "spectrum", SB_MIN(image->size[0], most_side), SB_MIN(image->size[1], most_side),
                 draw_spectrum, image, figure, err);
}

sb_status sb_figure_spectrum(const sb_image *image, int most_side, sb_image *figure, sb_error *err)
{
    return sb_figure_spectrum_in(NULL, image, most_side, figure, err);
}

/* ---- The probe. Lengths are in wavelengths over the semiangle, and the aperture's radius is 1. ---- */

typedef struct {
    sb_probe probe;
    double unit_A;
} lens;

/* Where the ray through a point of the aperture meets the specimen. */
static void trace(const sb_probe *probe, double row, double column, double spot[2])
{
    const double h = 0.01, scale = 1 / (4 * SB_PI * h);
    spot[0] = scale * (sb_lens_phase_rad(probe, row + h, column) - sb_lens_phase_rad(probe, row - h, column));
    spot[1] = scale * (sb_lens_phase_rad(probe, row, column + h) - sb_lens_phase_rad(probe, row, column - h));
}

static double view_width(const sb_probe *probe)
{
    double reach = 0, spot[2];
    for (int ring = 1; ring <= 4; ring++)
        for (int spoke = 0; spoke < 48; spoke++) {
            trace(probe, ring / 4.0 * cos(spoke * SB_PI / 24), ring / 4.0 * sin(spoke * SB_PI / 24), spot);
            reach = fmax(reach, fmax(fabs(spot[0]), fabs(spot[1])));
        }
    return 2.3 * reach + 10;
}

/* For a probe so wide that its fringes are finer than a pixel. */
static void count_rays(canvas *c, const sb_probe *probe, double width)
{
    const int side = c->figure->size[0], rays = 3 * side * side;
    for (int ray = 0; ray < rays; ray++) {
        const double radius = sqrt((ray + 0.5) / rays), angle = ray * 2.399963229728653; /* the golden angle */
        double spot[2];
        trace(probe, radius * cos(angle), radius * sin(angle), spot);
        const double y = (spot[0] / width + 0.5) * side, x = (spot[1] / width + 0.5) * side;
        if (!(y >= 0 && x >= 0 && y < side - 1 && x < side - 1))
            continue;
        for (int corner = 0; corner < 4; corner++) {
            const int row = (int)y + corner / 2, column = (int)x + corner % 2;
            c->values[row * side + column] += (float)((1 - fabs(y - row)) * (1 - fabs(x - column)));
        }
    }
}

static bool holds_fringes(int side, double width)
{
    return width < side / 2.0 - 2;
}

/* Leaves the intensity on the canvas. */
static sb_status add_waves(canvas *c, const sb_probe *probe, double width, sb_error *err)
{
    const int side = c->figure->size[0], middle = side / 2, reach = (int)width + 1;
    SB_NEW_IN(c->waves, &c->scope, 2 * sb_area(c->figure->size), "the probe", err);
    float *waves = c->waves;
    for (int row = -reach; row <= reach; row++)
        for (int column = -reach; column <= reach; column++) {
            const double open = fmin(1, fmax(0, width + 0.5 - hypot(row, column)));
            const double centering_rad = 2 * SB_PI * (row + column) * middle / side;
            const double phase_rad = -sb_lens_phase_rad(probe, row / width, column / width) - centering_rad;
            float *wave = waves + 2 * ((row + side) % side * side + (column + side) % side);
            wave[0] = (float)(open * cos(phase_rad));
            wave[1] = (float)(open * sin(phase_rad));
        }
    SB_TRY(sb_fft2(c->cpu, waves, c->figure->size, true, err));
    for (int i = 0; i < side * side; i++)
        c->values[i] = waves[2 * i] * waves[2 * i] + waves[2 * i + 1] * waves[2 * i + 1];
    return SB_OK;
}

static sb_status draw_probe(canvas *c, const void *subject, sb_error *err)
{
    const lens *l = subject;
    const int side = c->figure->size[0];
    const double width = view_width(&l->probe);
    c->figure->pixel_A[0] = c->figure->pixel_A[1] = width * l->unit_A / side;
    if (holds_fringes(side, width))
        SB_TRY(add_waves(c, &l->probe, width, err));
    else
        count_rays(c, &l->probe, width);
    float peak = 1e-30F;
    for (int i = 0; i < side * side; i++)
        peak = SB_MAX(peak, c->values[i]);
    for (int i = 0; i < side * side; i++)
        c->values[i] /= peak;
    return SB_OK;
}

static sb_status lens_from(const sb_optics *given, int side, lens *l, sb_error *err)
{
    if (side < 32 || side > 4096 || !(given->voltage_kV > 0) || !(given->semiangle_mrad > 0))
        return sb_fail(err, SB_BAD_OPTION, "to draw the probe, give a voltage, a semiangle and 32 to 4096 pixels");
    sb_optics optics = *given;
    sb_optics_fill(&optics, &(sb_optics){.scan_step_A = {1, 1}, .detector_step_mrad = 1});
    *l = (lens){.probe = sb_probe_from(&optics, (int[]){1, 1}), .unit_A = 1 / sb_aperture_per_A(&optics)};
    return SB_OK;
}

sb_status sb_figure_probe_in(sb_context *context, const sb_optics *optics, int side, sb_image *figure, sb_error *err)
{
    lens l;
    SB_TRY(lens_from(optics, side, &l, err));
    return paint(context, "probe", side, side, draw_probe, &l, figure, err);
}

sb_status sb_figure_probe(const sb_optics *optics, int side, sb_image *figure, sb_error *err)
{
    return sb_figure_probe_in(NULL, optics, side, figure, err);
}

/* The canvas has room for both parts, one below the other. */
static sb_status draw_wave(canvas *c, const void *subject, sb_error *err)
{
    const int side = c->figure->size[0] = c->figure->size[1];
    const size_t pixels = sb_area(c->figure->size);
    const lens *l = subject;
    const double width = view_width(&l->probe);
    if (!holds_fringes(side, width))
        return sb_fail(err, SB_BAD_OPTION,
                       "this probe's wave has finer fringes than %d pixels can hold; give a side of at least %.0f",
                       side, ceil(2 * width + 5));
    c->figure->pixel_A[0] = c->figure->pixel_A[1] = width * l->unit_A / side;
    SB_TRY(add_waves(c, &l->probe, width, err));
    float peak = 0;
    for (size_t i = 0; i < pixels; i++)
        peak = fmaxf(peak, hypotf(c->waves[2 * i], c->waves[2 * i + 1]));
    for (size_t i = 0; i < 2 * pixels; i++)
        c->values[i % 2 * pixels + i / 2] = c->waves[i] / peak;
    c->figure->slices = 2;
    return SB_OK;
}

sb_status sb_figure_probe_wave(const sb_optics *optics, int side, sb_image *figure, sb_error *err)
{
    lens l;
    SB_TRY(lens_from(optics, side, &l, err));
    return paint(NULL, "probe_wave", 2 * side, side, draw_wave, &l, figure, err);
}

sb_status sb_figure_phase_plate(const sb_optics *optics, int side, sb_image *figure, sb_error *err)
{
    lens l;
    float *values = NULL;
    SB_TRY(lens_from(optics, side, &l, err));
    SB_TRY(allocate("phase_plate", side, side, figure, &values, err));
    for (int row = 0; row < side; row++)
        for (int column = 0; column < side; column++) {
            const double y = (2.0 * row + 1) / side - 1, x = (2.0 * column + 1) / side - 1;
            values[row * side + column] = y * y + x * x <= 1 ? (float)sb_lens_phase_rad(&l.probe, y, x) : NAN;
        }
    return SB_OK;
}
