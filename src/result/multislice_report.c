#include "result/multislice_report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/numbers.h"
#include "result/html.h"
#include "result/plot.h"
#include "result/record.h"

enum { SIDE = 512, MOST_SHOWN_SLICES = 8, MOST_SHOWN_MODES = 4 };

static double number_at(const sb_result *result, const char *key)
{
    return sb_json_double(json_object_get(sb_record_at(result, "multislice"), key));
}

static double last_of(const json_t *array)
{
    return sb_json_double(json_array_get(array, json_array_size(array) - 1));
}

void sb_add_multislice_facts(sb_facts *facts, const sb_result *result)
{
    if (!sb_record_of(result)->is_multislice || facts->count + 3 > SB_MOST_FACTS)
        return;
    sb_fact *rows = facts->rows + facts->count;
    rows[0] = (sb_fact){.label = "multislice"};
    rows[1] = (sb_fact){.label = "unexplained"};
    rows[2] = (sb_fact){.label = "positions"};
    snprintf(rows[0].text, sizeof rows->text, "slices %g, modes %g, passes %g, grid %g, detector bin %g",
             number_at(result, "slices"), number_at(result, "modes"), number_at(result, "passes"),
             number_at(result, "grid"), number_at(result, "detector_bin"));
    snprintf(rows[1].text, sizeof rows->text, "%.1f%% of the signal in held-out patterns, %.1f%% in fitted ones",
             100 * fmax(0, last_of(sb_record_at(result, "multislice.unexplained_held_out"))),
             100 * fmax(0, last_of(sb_record_at(result, "multislice.unexplained_fitted"))));
    snprintf(rows[2].text, sizeof rows->text, "moved by %.2g Å rms", number_at(result, "position_shift_A"));
    facts->count += 3;
}

static sb_image slice_of(const sb_image *stack, int slice)
{
    sb_image image = *stack;
    image.values += (size_t)slice * sb_area(stack->size);
    image.slices = 0;
    return image;
}

/* The row with the most contrast is the likeliest to pass through atoms. */
static size_t busiest_row(const sb_image *phase)
{
    size_t best = 0;
    double most = 0;
    for (size_t row = (size_t)phase->size[0] / 8; row < (size_t)phase->size[0] * 7 / 8; row++) {
        double sum = 0, squares = 0;
        for (const float *x = phase->values + row * phase->size[1]; x < phase->values + (row + 1) * phase->size[1];
             x++) {
            sum += *x;
            squares += (double)*x * *x;
        }
        if (squares - sum * sum / phase->size[1] > most) {
            most = squares - sum * sum / phase->size[1];
            best = row;
        }
    }
    return best;
}

/* Depth is drawn to half the width's size, whatever its true scale. */
static sb_status show_section(FILE *page, const sb_image *stack, const sb_image *phase, sb_error *err)
{
    const size_t row = busiest_row(phase), columns = (size_t)stack->size[1];
    const size_t rows = sb_round_up(columns / 2 + 1, (size_t)stack->slices);
    float *values = malloc(rows * columns * sizeof *values);
    if (!values)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for the report; close other programs");
    for (size_t i = 0; i < rows; i++)
        memcpy(values + i * columns, slice_of(stack, (int)(i * stack->slices / rows)).values + row * columns,
               columns * sizeof *values);
    const sb_image section = {.name = stack->name,
                              .values = values,
                              .size = {(int)rows, (int)columns},
                              .pixel_A = {stack->pixel_A[1], stack->pixel_A[1]}};
    char unit[160];
    snprintf(
        unit, sizeof unit,
        " rad a slice, along row %zu. The beam enters at the top, and the height is %.3g nm; the bar is for the width",
        row, stack->slices * stack->slice_A / 10);
    const sb_status status = sb_html_image(page, &section, "Depth section", 8 * SIDE, unit, err);
    free(values);
    return status;
}

static void show_course(FILE *page, const sb_result *result)
{
    const json_t *curves[] = {sb_record_at(result, "multislice.unexplained_held_out"),
                              sb_record_at(result, "multislice.unexplained_fitted")};
    const size_t passes = json_array_size(curves[0]);
    const sb_plot plot = {.title = "Course of the error",
                          .x_label = "pass",
                          .y_label = "unexplained (%)",
                          .right = (double)SB_MAX(passes, 3) /* for whole ticks */,
                          .top = 100};
    sb_plot_open(page, &plot);
    for (size_t curve = 0; curve < SB_COUNT(curves); curve++) {
        fprintf(page, "<polyline%s points=\"0,0", curve ? " class=\"mark dashed\"" : "");
        for (size_t pass = 0; pass < passes; pass++)
            fprintf(page, " %ld,%ld", sb_plot_x(&plot, (double)pass + 1),
                    sb_plot_y(&plot, 100 * sb_json_double(json_array_get(curves[curve], pass))));
        fputs("\"/>", page);
    }
    fputs("</svg><figcaption><b>Course of the error.</b> The share of the signal, above noise, that the slices leave "
          "unexplained. Solid: in held-out patterns. Dashed: in fitted ones.</figcaption></figure>\n",
          page);
}

static sb_status show_slices(FILE *page, const sb_image *stack, sb_error *err)
{
    const int shown = SB_MIN(stack->slices, MOST_SHOWN_SLICES);
    for (int i = 0; shown > 1 && i < shown; i++) {
        const int slice = i * (stack->slices - 1) / (shown - 1);
        const sb_image image = slice_of(stack, slice);
        char title[64];
        snprintf(title, sizeof title, "Slice %d, %.3g nm deep", slice + 1, (slice + 0.5) * stack->slice_A / 10);
        SB_TRY(sb_html_image(page, &image, title, SIDE, " rad", err));
    }
    return SB_OK;
}

static sb_status show_probe_and_positions(FILE *page, const sb_result *result, sb_error *err)
{
    const sb_image *modes = sb_result_image(result, "probe_modes"),
                   *shifts = sb_result_image(result, "position_shifts");
    for (int mode = 0; modes && mode < SB_MIN(modes->slices, MOST_SHOWN_MODES); mode++) {
        const sb_image image = slice_of(modes, mode);
        char title[64];
        snprintf(title, sizeof title, "Probe mode %d, %.0f%% of the beam", mode + 1,
                 100 * sb_json_double(json_array_get(sb_record_at(result, "multislice.mode_shares"), (size_t)mode)));
        SB_TRY(sb_html_image(page, &image, title, SIDE, "", err));
    }
    for (int axis = 0; shifts && axis < SB_MIN(shifts->slices, 2); axis++) {
        const sb_image image = slice_of(shifts, axis);
        SB_TRY(
            sb_html_image(page, &image, axis ? "Positions, moved across" : "Positions, moved down", SIDE, " Å", err));
    }
    return SB_OK;
}

sb_status sb_html_multislice(FILE *page, const sb_result *result, sb_error *err)
{
    const sb_image *stack = sb_result_image(result, "phase_slices"), *phase = sb_result_image(result, "phase");
    if (!sb_record_of(result)->is_multislice || !stack || !phase ||
        memcmp(stack->size, phase->size, sizeof stack->size) != 0)
        return SB_OK;
    fputs("<h2>In depth</h2><div class=\"row\">\n", page);
    if (stack->slices > 1)
        SB_TRY(show_section(page, stack, phase, err));
    show_course(page, result);
    fputs("</div><div class=\"row small\">\n", page);
    SB_TRY(show_slices(page, stack, err));
    SB_TRY(show_probe_and_positions(page, result, err));
    fputs("</div>\n", page);
    return SB_OK;
}
