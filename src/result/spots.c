#include "result/spots.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "methods/method.h"
#include "result/html.h"
#include "result/record.h"
#include "result/result.h"
#include "write/picture.h"

typedef struct {
    char text[16];
} spot_name;

static spot_name name_of(size_t index)
{
    spot_name name;
    snprintf(name.text, sizeof name.text, "spot_%d", (int)(index % SB_REPORTED_SPOTS) + 1);
    return name;
}

static sb_status record_spot(sb_job *job, size_t index, json_t *list, sb_error *err)
{
    sb_spot spot;
    float *maps = NULL;
    SB_TRY(sb_spot_compare(&job->direct.spots, index, &job->optics, &spot, err));
    const sb_status status =
        sb_image_list_add_stack(job->images, name_of(index).text, spot.maps.size, NULL, SB_SPOT_MAPS, 0, &maps, err);
    if (status == SB_OK)
        memcpy(maps, spot.maps.values, sb_image_value_count(&spot.maps) * sizeof *maps);
    sb_free((void *)spot.maps.values);
    json_array_append_new(list, json_pack("{s:[ff],s:f,s:i}", "per_A", spot.per_A[0], spot.per_A[1], "explained",
                                          spot.explained, "bin", spot.bin));
    return status;
}

sb_status sb_record_spots(sb_job *job, sb_result *result, sb_error *err)
{
    sb_spot_samples *spots = &job->direct.spots;
    if (spots->samples.count == 0)
        return SB_OK;
    json_t *list = json_array();
    if (json_object_set_new(sb_result_section(result, "image"), "spots", list) != 0)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for the result; close other programs");
    sb_unfold_spots(spots, &job->optics);
    for (size_t i = 0; i < spots->samples.count; i++)
        SB_TRY(record_spot(job, i, list, err));
    return SB_OK;
}

/* Amplitudes share one scale, in grey. A phase is drawn in levels from 1 up, since level 0 is transparent. */
static sb_status show_map(FILE *page, const sb_image *maps, sb_spot_map map, float white, sb_error *err)
{
    static const char *const TITLES[SB_SPOT_MAPS] = {"Amplitude of G",
                                                     "Phase of G",
                                                     "Amplitude of the model",
                                                     "Phase of the model",
                                                     "Amplitude of the difference",
                                                     "Difference of the phases"};
    const size_t count = sb_area(maps->size);
    const bool is_phase = map % 2;
    const float *values = maps->values + map * count;
    const float *amplitude =
        maps->values + (map == SB_SPOT_PHASE ? SB_SPOT_AMPLITUDE : SB_SPOT_MODEL_AMPLITUDE) * count;
    uint8_t wheel[256][3];
    sb_phase_palette(wheel);
    sb_picture picture = {.grey = malloc(count),
                          .size = {maps->size[0], maps->size[1]},
                          .pixel_A = NAN,
                          .palette = is_phase ? (const uint8_t(*)[3])wheel : NULL};
    if (!picture.grey)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for the report; close other programs");
    for (size_t i = 0; i < count; i++) {
        const float level = !is_phase          ? 255 * values[i] / white
                            : amplitude[i] > 0 ? 128 + 127 * values[i] / (float)SB_PI
                                               : 0;
        picture.grey[i] = (uint8_t)lroundf(fminf(fmaxf(level, 0), 255));
    }
    const sb_status status = sb_html_picture(page, &picture, TITLES[map], err);
    free(picture.grey);
    return status;
}

static sb_status show_spot(FILE *page, const sb_image *maps, const json_t *about, sb_error *err)
{
    static const char *const COLUMNS[] = {"Measured", "Model", "Difference"};
    float black = 0, white = 0;
    sb_image_contrast(maps, &black, &white);
    fputs("<figure style=\"max-width:420px\"><div class=\"blocky\" "
          "style=\"display:grid;grid-template-columns:repeat(3,1fr);gap:4px;"
          "text-align:center\">",
          page);
    for (size_t column = 0; column < SB_COUNT(COLUMNS); column++)
        fprintf(page, "<small>%s</small>", COLUMNS[column]);
    for (int is_phase = 0; is_phase < 2; is_phase++)
        for (int map = is_phase; map < SB_SPOT_MAPS; map += 2)
            SB_TRY(show_map(page, maps, (sb_spot_map)map, white, err));
    const json_t *per_A = json_object_get(about, "per_A");
    const double down = json_number_value(json_array_get(per_A, 0)),
                 across = json_number_value(json_array_get(per_A, 1));
    const double bin = json_number_value(json_object_get(about, "bin"));
    fprintf(page, "</div><figcaption><b>%.3g Å</b>, at (%.3g, %.3g) Å⁻¹. The model explains %.0f%% of the power.",
            1 / hypot(down, across), down, across, 100 * json_number_value(json_object_get(about, "explained")));
    if (bin > 1)
        fprintf(page, " Binned %.0f × %.0f.", bin, bin);
    fputs("</figcaption></figure>\n", page);
    return SB_OK;
}

sb_status sb_html_spots(FILE *page, const sb_result *result, sb_error *err)
{
    const json_t *list = sb_record_at(result, "image.spots");
    if (json_array_size(list) == 0 || !sb_result_image(result, name_of(0).text))
        return SB_OK;
    fputs("<h2>The strongest spots</h2><p><small>G, the scan's Fourier transform at one frequency, over the detector. "
          "Its amplitude is above, and its phase below, in the colours of the phase plate. A good fit leaves noise in "
          "the difference above, and white below.</small></p><div class=\"row small\">\n",
          page);
    for (size_t i = 0; i < SB_MIN(json_array_size(list), SB_REPORTED_SPOTS); i++) {
        const sb_image *maps = sb_result_image(result, name_of(i).text);
        if (maps && maps->slices == SB_SPOT_MAPS)
            SB_TRY(show_spot(page, maps, json_array_get(list, i), err));
    }
    fputs("</div>\n", page);
    return SB_OK;
}
