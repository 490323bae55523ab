/* A series in the report: its path, its signal against the dose, and each scan. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/input.h"
#include "base/numbers.h"
#include "result/html.h"
#include "result/plot.h"
#include "result/record.h"

/* Of more scans than this, an even spread is shown, and up to as many of those that were left out. */
enum { MOST_SHOWN = 24, THUMBNAIL_SIDE = 192, MOST_OPEN_ROWS = 12, MOST_LABELS = 12 };

typedef struct {
    const json_t *series;
    size_t count;
} table;

static const json_t *scan_at(const table *t, size_t index)
{
    return json_array_get(json_object_get(t->series, "scans"), index);
}

static double number(const table *t, size_t index, const char *key)
{
    return sb_json_double(json_object_get(scan_at(t, index), key));
}

static double part(const table *t, const char *key, size_t index, size_t axis)
{
    return sb_json_double(json_array_get(json_array_get(json_object_get(t->series, key), index), axis));
}

static const char *state_of(const table *t, size_t index)
{
    const char *state = json_string_value(json_object_get(scan_at(t, index), "state"));
    return state ? state : "";
}

static bool is_used(const table *t, size_t index)
{
    return strcmp(state_of(t, index), "used") == 0;
}

static void draw_point(FILE *page, const sb_plot *plot, const double at[2], const double sigma[2], bool used)
{
    const long x = sb_plot_x(plot, at[0]), y = sb_plot_y(plot, at[1]);
    fprintf(page, "<g class=\"%s\"><circle cx=\"%ld\" cy=\"%ld\" r=\"7\"/><path d=\"M%ld %ldH%ldM%ld %ldV%ld\"/></g>",
            used ? "dot" : "bad", x, y, sb_plot_x(plot, at[0] - fmax(0, sigma[0])), y,
            sb_plot_x(plot, at[0] + fmax(0, sigma[0])), x, sb_plot_y(plot, at[1] - fmax(0, sigma[1])),
            sb_plot_y(plot, at[1] + fmax(0, sigma[1])));
}

/* Both axes have one scale, and rows run downward as in the image. */
static void show_path(FILE *page, const table *t)
{
    double low[2] = {0, 0}, high[2] = {0, 0};
    for (size_t i = 0; i < 2 * t->count; i++) {
        low[i % 2] = fmin(low[i % 2], part(t, "shifts_A", i / 2, i % 2));
        high[i % 2] = fmax(high[i % 2], part(t, "shifts_A", i / 2, i % 2));
    }
    const double reach_A = 0.6 * fmax(0.5, fmax((high[0] - low[0]) / 0.6, high[1] - low[1]));
    const double middle[2] = {(low[0] + high[0]) / 2, (low[1] + high[1]) / 2};
    const sb_plot plot = {.title = "Drift path",
                          .x_label = "to the right (Å)",
                          .y_label = "down (Å)",
                          .left = middle[1] - reach_A,
                          .right = middle[1] + reach_A,
                          .bottom = middle[0] + 0.6 * reach_A,
                          .top = middle[0] - 0.6 * reach_A};
    sb_plot_open(page, &plot);
    fputs("<polyline points=\"", page);
    for (size_t i = 0; i < t->count; i++)
        if (is_used(t, i) && isfinite(part(t, "shifts_A", i, 0)))
            fprintf(page, "%ld,%ld ", sb_plot_x(&plot, part(t, "shifts_A", i, 1)),
                    sb_plot_y(&plot, part(t, "shifts_A", i, 0)));
    fputs("\"/>", page);
    for (size_t i = 0; i < t->count; i++) {
        const double at[2] = {part(t, "shifts_A", i, 1), part(t, "shifts_A", i, 0)};
        if (isnan(at[0]))
            continue;
        draw_point(page, &plot, at, (double[]){part(t, "shift_sigmas_A", i, 1), part(t, "shift_sigmas_A", i, 0)},
                   is_used(t, i));
        if (i % sb_div_up(t->count, MOST_LABELS) == 0)
            fprintf(page, "<text x=\"%ld\" y=\"%ld\">%zu</text>", sb_plot_x(&plot, at[0]), sb_plot_y(&plot, at[1]) - 20,
                    i);
    }
    fputs(
        "</svg><figcaption><b>Drift path.</b> Where each scan's middle lies on the specimen, with its error bars. Red "
        "scans were left out.</figcaption></figure>\n",
        page);
}

/* Without a dose, each scan counts as 1. A scan that could not be read is taken to have had the dose of the others. */
static double dose_of(const table *t, size_t index, double mean)
{
    const double dose = number(t, index, "dose_e_per_A2");
    return !(mean > 0) ? 1 : dose > 0 ? dose : mean;
}

static void show_signal(FILE *page, const table *t)
{
    const double mean = sb_json_double(json_object_get(t->series, "dose_e_per_A2")) /
                        sb_json_double(json_object_get(t->series, "used"));
    double total = 0, dose = 0;
    for (size_t i = 0; i < t->count; i++)
        total += dose_of(t, i, mean);
    const sb_plot plot = {.title = "Signal against dose",
                          .x_label = mean > 0 ? "dose so far (electrons per Å²)" : "scans so far",
                          .y_label = "signal",
                          .right = 1.05 * total,
                          .top = 1.3};
    sb_plot_open(page, &plot);
    for (size_t i = 0; i < t->count; i++) {
        dose += dose_of(t, i, mean);
        draw_point(page, &plot, (double[]){dose, fmax(0, number(t, i, "signal"))},
                   (double[]){0, number(t, i, "signal_sigma")}, is_used(t, i));
    }
    fputs("</svg><figcaption><b>Signal against dose.</b> The share of the first scans' contrast that each scan still "
          "shows. It falls as the beam damages the specimen.</figcaption></figure>\n",
          page);
}

static void put_cell(FILE *page, double value, double sigma, int digits)
{
    if (isnan(value))
        fputs("<td>–</td>", page);
    else if (sigma > 0)
        fprintf(page, "<td>%.*f ± %.*f</td>", digits, value, digits, fmax(sigma, pow(10, -digits)));
    else
        fprintf(page, "<td>%.*f</td>", digits, value);
}

static void put_row(FILE *page, const table *t, size_t i)
{
    const char *path = json_string_value(json_object_get(scan_at(t, i), "path"));
    const char *reason = json_string_value(json_object_get(scan_at(t, i), "reason"));
    fprintf(page, "<tr><td>%zu</td><td>", i);
    sb_html_text(page, path ? sb_path_name(path) : "an array");
    if (number(t, i, "index") >= 0)
        fprintf(page, " [%.0f]", number(t, i, "index"));
    fputs("</td><td>", page);
    sb_html_text(page, state_of(t, i));
    fputs("</td>", page);
    if (reason) {
        fputs("<td colspan=\"5\">", page);
        sb_html_text(page, reason);
        fputs("</td></tr>\n", page);
        return;
    }
    for (size_t axis = 0; axis < 2; axis++)
        put_cell(page, part(t, "shifts_A", i, axis), part(t, "shift_sigmas_A", i, axis), 2);
    put_cell(page, number(t, i, "turn_deg"), NAN, 0);
    put_cell(page, number(t, i, "measured_C10_nm"), number(t, i, "C10_sigma_nm"), 2);
    put_cell(page, number(t, i, "signal"), number(t, i, "signal_sigma"), 2);
    fputs("</tr>\n", page);
}

/* All have the first's contrast, so that a fading scan looks faded. */
static sb_status show_scans(FILE *page, const table *t, const sb_result *result, float *values, sb_error *err)
{
    sb_image scan = *sb_result_image(result, "phase");
    float black = 0, white = 0;
    scan.values = values;
    for (size_t i = 0, left_out = 0; i < t->count; i++) {
        if (is_used(t, i) ? i % sb_div_up(t->count, MOST_SHOWN) != 0
                          : json_object_get(scan_at(t, i), "reason") || left_out++ >= MOST_SHOWN)
            continue;
        sb_image small;
        sb_picture picture = {0};
        SB_TRY(sb_result_aligned_scan(result, i, values, err));
        SB_TRY(sb_shrink(&scan, THUMBNAIL_SIDE, &small, err));
        if (!(white > black))
            sb_image_contrast(&small, &black, &white);
        sb_status status = sb_picture_from(&small, black, white, 1, &picture, err);
        sb_figure_free(&small);
        fprintf(page, "<figure%s>", is_used(t, i) ? "" : " class=\"out\"");
        if (status == SB_OK)
            status = sb_html_picture(page, &picture, "An aligned scan", err);
        free(picture.grey);
        SB_TRY(status);
        fprintf(page, "<figcaption><b>%zu</b> ", i);
        sb_html_text(page, is_used(t, i) ? "" : state_of(t, i));
        fputs("</figcaption></figure>\n", page);
    }
    return SB_OK;
}

sb_status sb_html_series(FILE *page, const sb_result *result, sb_error *err)
{
    const table t = {.series = sb_record_at(result, "series"),
                     .count = json_array_size(sb_record_at(result, "series.scans"))};
    const sb_spool *scans = sb_aligned_scans_of(result);
    if (t.count == 0)
        return SB_OK;
    fputs("<h2>Series</h2><div class=\"row\">\n", page);
    show_path(page, &t);
    show_signal(page, &t);
    fputs("</div><div class=\"row tiny\">\n", page);
    if (scans->count) {
        float *values = malloc(scans->pixels * sizeof *values);
        const sb_status status =
            values ? show_scans(page, &t, result, values, err)
                   : sb_fail(err, SB_NO_MEMORY, "no memory is left for the report; close other programs");
        free(values);
        SB_TRY(status);
    }
    fprintf(page,
            "</div><details%s><summary>Each scan</summary><table><tr><th>scan</th><th>file</th><th>state</th>"
            "<th>down (Å)</th><th>right (Å)</th><th>turn (°)</th><th>C10 (nm)</th><th>signal</th></tr>\n",
            t.count <= MOST_OPEN_ROWS ? " open" : "");
    for (size_t i = 0; i < t.count; i++)
        put_row(page, &t, i);
    fputs("</table></details>\n", page);
    return SB_OK;
}
