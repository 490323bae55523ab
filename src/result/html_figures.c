/* The report's pictures: PNGs inside the page, with SVG drawn over them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "optics/detector_map.h"
#include "optics/optics.h"
#include "result/html.h"
#include "result/plot.h"
#include "result/record.h"
#include "write/picture.h"

enum { LARGE_SIDE = 1024, SPECTRUM_SIDE = 384, SMALL_SIDE = 256, MOST_MARKED = 20000 };

static void put_base64(FILE *page, const uint8_t *data, size_t size)
{
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char text[16384];
    for (size_t at = 0; at < size;) {
        size_t used = 0;
        for (; at < size && used < sizeof text; at += 3, used += 4) {
            const unsigned bits = (unsigned)data[at] << 16 | (at + 1 < size ? (unsigned)data[at + 1] << 8 : 0) |
                                  (at + 2 < size ? data[at + 2] : 0);
            text[used] = DIGITS[bits >> 18];
            text[used + 1] = DIGITS[bits >> 12 & 63];
            text[used + 2] = at + 1 < size ? DIGITS[bits >> 6 & 63] : '=';
            text[used + 3] = at + 2 < size ? DIGITS[bits & 63] : '=';
        }
        fwrite(text, 1, used, page);
    }
}

typedef struct {
    const char *title;
    float black, white;
    int least_side;
    const char *style; /* a CSS class */
    const uint8_t (*palette)[3];
} look;

sb_status sb_html_picture(FILE *page, const sb_picture *picture, const char *title, sb_error *err)
{
    sb_bytes png;
    SB_TRY(sb_write_to_memory(sb_write_picture, picture, &png, err));
    fprintf(page, "<img alt=\"%s\" src=\"data:image/png;base64,", title);
    put_base64(page, (const uint8_t *)png.data, png.size);
    fputs("\">", page);
    sb_bytes_free(&png);
    return SB_OK;
}

/* Opens a figure, and frees the picture. What follows lies over it, until caption(). */
static sb_status show_picture(FILE *page, sb_picture picture, const look *l, sb_error *err)
{
    picture.palette = l->palette;
    sb_draw_scale_bar(&picture);
    fprintf(page, "<figure><div class=\"%s\">", l->style ? l->style : "");
    const sb_status status = sb_html_picture(page, &picture, l->title, err);
    free(picture.grey);
    return status;
}

static sb_status show(FILE *page, const sb_image *image, const look *l, sb_error *err)
{
    sb_picture picture;
    SB_TRY(sb_picture_from(image, l->black, l->white, l->least_side, &picture, err));
    return show_picture(page, picture, l, err);
}

static void caption(FILE *page, const look *l)
{
    fprintf(page, "</div><figcaption><b>%s.</b> ", l->title);
}

static void close_figure(FILE *page)
{
    fputs("</figcaption></figure>\n", page);
}

sb_status sb_shrink(const sb_image *image, int most_side, sb_image *small, sb_error *err)
{
    size_t block[2];
    *small = *image;
    for (int axis = 0; axis < 2; axis++) {
        block[axis] = SB_MIN((size_t)image->size[axis],
                             sb_div_up((size_t)SB_MAX(image->size[0], image->size[1]), (size_t)most_side));
        small->size[axis] /= (int)block[axis];
        small->pixel_A[axis] *= (double)block[axis];
    }
    float *values = calloc(sb_area(small->size), sizeof *values);
    if (!(small->values = values))
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for the report; close other programs");
    const size_t width = (size_t)small->size[1];
    const float weight = 1.0F / (float)(block[0] * block[1]);
    for (size_t row = 0; row < (size_t)small->size[0] * block[0]; row++)
        for (size_t part = 0; part < block[1]; part++) {
            const float *from = image->values + row * (size_t)image->size[1] + part;
            float *to = values + row / block[0] * width;
            for (size_t column = 0; column < width; column++)
                to[column] += weight * from[column * block[1]];
        }
    return SB_OK;
}

static sb_status show_image(FILE *page, const sb_image *image, const char *title, int side, double low_pass_A,
                            const char *unit, sb_error *err)
{
    if (!image)
        return SB_OK;
    sb_image small;
    sb_picture picture;
    float levels[2];
    const look l = {.title = title};
    SB_TRY(sb_shrink(image, side, &small, err));
    const bool shrunk = small.size[0] != image->size[0] || small.size[1] != image->size[1];
    const sb_status status = sb_smooth_picture(&small, SB_MAX(side / 2, SMALL_SIDE), low_pass_A, levels, &picture, err);
    sb_figure_free(&small);
    SB_TRY(status);
    SB_TRY(show_picture(page, picture, &l, err));
    const int digits = fabsf(levels[1]) < 1000 ? 4 : 6;
    caption(page, &l);
    fprintf(page, "Black to white is %.*g to %.*g%s.", digits, levels[0], digits, levels[1], unit);
    if (low_pass_A > 0)
        fprintf(page, " Shown through a low-pass of %.3g Å.", low_pass_A);
    if (shrunk)
        fprintf(page, " %s.tif has all %d × %d pixels.", image->name, image->size[0], image->size[1]);
    close_figure(page);
    return SB_OK;
}

sb_status sb_html_image(FILE *page, const sb_image *image, const char *title, int side, const char *unit, sb_error *err)
{
    return show_image(page, image, title, side, 0, unit, err);
}

static sb_status show_spectrum(FILE *page, sb_context *context, const sb_result *result, const sb_image *phase,
                               sb_error *err)
{
    sb_image spectrum;
    look l = {.title = "Fourier transform", .least_side = 1, .style = "square"};
    SB_TRY(sb_figure_spectrum_in(context, phase, SPECTRUM_SIDE, &spectrum, err));
    sb_spectrum_contrast(&spectrum, &l.black, &l.white);
    const sb_status status = show(page, &spectrum, &l, err);
    sb_figure_free(&spectrum);
    const double resolution_A = sb_result_quality(result)->resolution_A;
    const double limit_A = 0.5 / sb_aperture_per_A(sb_result_optics(result));
    fputs("<svg viewBox=\"-1 -1 2 2\">", page);
    for (int ring = 0; ring <= (resolution_A > 0); ring++)
        fprintf(page, "<ellipse class=\"%s\" rx=\"%.0f%%\" ry=\"%.0f%%\"/>", ring ? "mark" : "mark dashed",
                100 * phase->pixel_A[1] / (ring ? resolution_A : limit_A),
                100 * phase->pixel_A[0] / (ring ? resolution_A : limit_A));
    fputs("</svg>", page);
    caption(page, &l);
    fprintf(page, "Logarithm of the power, out to %.3g Å⁻¹ at the sides.", 0.5 / phase->pixel_A[1]);
    if (limit_A > hypot(phase->pixel_A[0], phase->pixel_A[1]))
        fprintf(page, " Dashed: twice the aperture, %.3g Å.", limit_A);
    if (resolution_A > 0)
        fprintf(page, " Solid: the resolution, %.3g Å.", resolution_A);
    close_figure(page);
    return status;
}

sb_status sb_html_phase(FILE *page, sb_context *context, const sb_result *result, sb_error *err)
{
    const sb_image *phase = sb_result_image(result, "phase");
    const bool filtered = !sb_record_of(result)->in_radians;
    SB_TRY(show_image(page, phase, sb_record_of(result)->is_series ? "Mean phase of the aligned scans" : "Phase",
                      LARGE_SIDE, sb_record_of(result)->low_pass_A,
                      filtered ? " (band-pass filtered, not true radians)" : " rad", err));
    return phase ? show_spectrum(page, context, result, phase, err) : SB_OK;
}

sb_status sb_html_companions(FILE *page, const sb_result *result, sb_error *err)
{
    static const char *const IMAGES[][2] = {{"log_amplitude", "Log amplitude"},
                                            {"bright_field", "Bright field"},
                                            {"dark_field", "Dark field"},
                                            {"icom", "Integrated centre of mass"}};
    for (size_t i = 0; i < SB_COUNT(IMAGES); i++)
        SB_TRY(show_image(page, sb_result_image(result, IMAGES[i][0]), IMAGES[i][1], 2 * SMALL_SIDE, 0, "", err));
    return SB_OK;
}

/* Marks each run of bad pixels in a row, and returns how many pixels are bad. */
static size_t mark_bad_pixels(FILE *page, const sb_image *bad)
{
    size_t count = 0, runs = 0;
    fputs("<path class=\"bad\" d=\"", page);
    for (int row = 0; row < bad->size[0]; row++)
        for (int column = 0, run = 0; column <= bad->size[1]; column++) {
            const bool is_bad = column < bad->size[1] && bad->values[(size_t)row * bad->size[1] + column] != 0;
            if (!is_bad && run && runs++ < MOST_MARKED)
                fprintf(page, "M%d %dh-%dv1h%dz", column, row, run, run);
            run = is_bad ? run + 1 : 0;
            count += is_bad;
        }
    fputs("\"/>", page);
    return count;
}

static sb_status show_pattern(FILE *page, const sb_result *result, sb_error *err)
{
    const sb_image *mean = sb_result_image(result, "mean_pattern"), *bad = sb_result_image(result, "bad_pixels");
    const sb_optics *optics = sb_result_optics(result);
    if (!mean)
        return SB_OK;
    sb_image roots;
    look l = {.title = "Mean pattern", .least_side = 1, .style = "blocky"};
    SB_TRY(sb_shrink(mean, 2 * SMALL_SIDE, &roots, err));
    for (size_t i = 0; i < sb_area(roots.size); i++)
        ((float *)roots.values)[i] = sqrtf(SB_MAX(roots.values[i], 0));
    sb_image_contrast(&roots, &l.black, &l.white);
    l.black = 0;
    const sb_status status = show(page, &roots, &l, err);
    sb_figure_free(&roots);
    const double radius_px = optics->semiangle_mrad / optics->detector_step_mrad;
    fprintf(page, "<svg viewBox=\"0 0 %d %d\">", mean->size[1], mean->size[0]);
    const size_t bad_count = bad ? mark_bad_pixels(page, bad) : 0;
    /* Whole numbers, because a locale may print a decimal comma. */
    const sb_matrix2 oval = sb_stretch_matrix(sb_stretch_of(optics), 1);
    fputs("<polygon class=\"mark\" points=\"", page);
    for (int degrees = 0; degrees < 360; degrees += 4) {
        double at_px[2] = {radius_px * cos(degrees * SB_RAD_PER_DEG), radius_px * sin(degrees * SB_RAD_PER_DEG)};
        sb_transform(&oval, at_px);
        sb_offset_to_pixel(optics, at_px);
        fprintf(page, "%.0fe-2,%.0fe-2 ", 100 * (at_px[1] + 0.5), 100 * (at_px[0] + 0.5));
    }
    fputs("\"/></svg>", page);
    caption(page, &l);
    fprintf(page, "Square root of the counts. Line: the fitted disk, of radius %.2f pixels. Red: %zu bad pixel%s.",
            radius_px, bad_count, bad_count == 1 ? "" : "s");
    close_figure(page);
    return status;
}

static sb_status show_probe(FILE *page, sb_context *context, const sb_optics *optics, sb_error *err)
{
    sb_image probe;
    const look l = {.title = "Probe", .white = 1, .least_side = 1};
    SB_TRY(sb_figure_probe_in(context, optics, SMALL_SIDE, &probe, err));
    for (size_t i = 0; i < sb_area(probe.size); i++)
        ((float *)probe.values)[i] = sqrtf(probe.values[i]);
    const sb_status status = show(page, &probe, &l, err);
    sb_figure_free(&probe);
    caption(page, &l);
    fputs("Its amplitude at the specimen's mid-depth, in the image's axes.", page);
    close_figure(page);
    return status;
}

void sb_phase_palette(uint8_t wheel[256][3])
{
    for (int level = 0; level < 256; level++) {
        const double angle_rad = 2 * SB_PI * (level - 128) / 255, light = 145 + 85 * cos(angle_rad);
        wheel[level][0] = (uint8_t)fmin(255, light + 60 * sin(angle_rad));
        wheel[level][1] = (uint8_t)(light - 20 * fabs(sin(angle_rad)));
        wheel[level][2] = (uint8_t)fmin(255, light - 60 * sin(angle_rad));
    }
}

static sb_status show_phase_plate(FILE *page, const sb_optics *optics, sb_error *err)
{
    uint8_t wheel[256][3];
    sb_phase_palette(wheel);
    sb_image plate;
    const look l = {.title = "Phase plate", .white = 255, .least_side = 1, .palette = (const uint8_t(*)[3])wheel};
    float low_rad = 0, high_rad = 0;
    SB_TRY(sb_figure_phase_plate(optics, SMALL_SIDE, &plate, err));
    for (float *value = (float *)plate.values; value < plate.values + sb_area(plate.size); value++) {
        low_rad = *value < low_rad ? *value : low_rad;
        high_rad = *value > high_rad ? *value : high_rad;
        const float turns = *value / (float)(2 * SB_PI) + 0.5F;
        *value = 1 + 254 * (turns - floorf(turns));
    }
    const sb_status status = show(page, &plate, &l, err);
    sb_figure_free(&plate);
    caption(page, &l);
    fprintf(page,
            "The lens phase χ over the aperture, from %.3g to %.3g rad. White is 0, red +π/2, dark π and blue −π/2.",
            low_rad, high_rad);
    close_figure(page);
    return status;
}

sb_status sb_html_detector(FILE *page, sb_context *context, const sb_result *result, sb_error *err)
{
    SB_TRY(show_pattern(page, result, err));
    SB_TRY(show_probe(page, context, sb_result_optics(result), err));
    return show_phase_plate(page, sb_result_optics(result), err);
}

void sb_html_ring_correlation(FILE *page, const sb_result *result)
{
    const json_t *per_A = sb_record_at(result, "image.frc.per_A"),
                 *curve = sb_record_at(result, "image.frc.correlation");
    const double most_per_A = sb_json_double(json_array_get(per_A, json_array_size(per_A) - 1));
    const double threshold = sb_record_of(result)->ring_threshold;
    const double resolution_A = sb_result_quality(result)->resolution_A;
    if (!(most_per_A > 1e-12))
        return;
    const sb_plot plot = {.title = "Ring correlation",
                          .x_label = "spatial frequency (Å⁻¹)",
                          .y_label = "correlation",
                          .right = most_per_A,
                          .bottom = -0.2,
                          .top = 1};
    sb_plot_open(page, &plot);
    fprintf(page, "<path class=\"mark dashed\" d=\"M0 %ldH1000\"/>", sb_plot_y(&plot, threshold));
    if (resolution_A > 0)
        fprintf(page, "<path class=\"mark\" d=\"M%ld 0V600\"/>", sb_plot_x(&plot, 1 / resolution_A));
    fputs("<polyline points=\"", page);
    for (size_t ring = 0; ring < json_array_size(per_A); ring++)
        if (json_is_number(json_array_get(curve, ring)))
            fprintf(page, "%ld,%ld ", sb_plot_x(&plot, json_number_value(json_array_get(per_A, ring))),
                    sb_plot_y(&plot, json_number_value(json_array_get(curve, ring))));
    fprintf(page, "\"/></svg><figcaption><b>Ring correlation</b> between %s. Dashed: the threshold, %.3g.",
            sb_record_of(result)->is_series ? "the even and the odd scans" : "two independent halves of the counts",
            threshold);
    if (resolution_A > 0)
        fprintf(page, " Solid: the resolution, %.3g Å.", resolution_A);
    close_figure(page);
}
