#include "queue/contact_sheet.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "queue/index.h"
#include "result/html.h"
#include "write/picture.h"

enum { THUMBNAIL_SIDE = 320, SPECTRUM_SIDE = 512 };

static sb_status save_picture(const sb_image *image, float black, float white, int least_side, const char *folder,
                              sb_error *err)
{
    char path[PATH_MAX];
    sb_picture picture;
    SB_TRY(sb_queue_path(path, err, "%s/%s.png", folder, image->name));
    SB_TRY(sb_picture_from(image, black, white, least_side, &picture, err));
    sb_draw_scale_bar(&picture);
    const sb_status status = sb_write_to_file(sb_write_picture, &picture, &(sb_target){.path = path}, err);
    free(picture.grey);
    return status;
}

static sb_status save_thumbnail(const sb_image *phase, const char *folder, sb_error *err)
{
    const int longer = SB_MAX(phase->size[0], phase->size[1]), shorter = SB_MIN(phase->size[0], phase->size[1]);
    const int bin = SB_MIN((longer + THUMBNAIL_SIDE - 1) / THUMBNAIL_SIDE, shorter);
    sb_image small = {"thumbnail", .size = {phase->size[0] / bin, phase->size[1] / bin},
                      .pixel_A = {bin * phase->pixel_A[0], bin * phase->pixel_A[1]}};
    float *sums = calloc(sb_area(small.size), sizeof *sums), black = 0, white = 0;
    if (!(small.values = sums))
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for a thumbnail; close other programs");
    for (size_t row = 0; row < (size_t)small.size[0] * (size_t)bin; row++) {
        const float *value = phase->values + row * (size_t)phase->size[1];
        float *sum = sums + row / (size_t)bin * (size_t)small.size[1];
        for (int column = 0; column < small.size[1]; column++)
            for (int i = 0; i < bin; i++)
                sum[column] += *value++;
    }
    sb_image_contrast(&small, &black, &white);
    const sb_status status = save_picture(&small, black, white, THUMBNAIL_SIDE / 2, folder, err);
    free(sums);
    return status;
}

sb_status sb_save_thumbnails(sb_context *context, const sb_result *result, const char *folder, sb_error *err)
{
    const sb_image *phase = sb_result_image(result, "phase");
    sb_image spectrum;
    float black = 0, white = 0;
    SB_TRY(save_thumbnail(phase, folder, err));
    SB_TRY(sb_figure_spectrum_in(context, phase, SPECTRUM_SIDE, &spectrum, err));
    sb_spectrum_contrast(&spectrum, &black, &white);
    spectrum.name = "fft";
    const sb_status status = save_picture(&spectrum, black, white, 1, folder, err);
    sb_figure_free(&spectrum);
    return status;
}

static const char HEAD[] =
    "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\"><title>Contact sheet</title>\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n<style>\n"
    ":root{color-scheme:light dark}body{font:13px/1.4 system-ui,sans-serif;margin:20px;display:grid;gap:20px 14px;"
    "grid-template-columns:repeat(auto-fill,minmax(200px,1fr));overflow-wrap:anywhere}\n"
    "figure{margin:0;break-inside:avoid}b,img{display:block}img{width:100%;aspect-ratio:1;object-fit:contain;"
    "background:#000;margin-bottom:4px}em{color:#d0302a;font-style:normal}\n</style>\n";

void sb_sheet_begin(FILE *page)
{
    fputs(HEAD, page);
}

static const char *text_of(const json_t *row, const char *key)
{
    const char *text = json_string_value(json_object_get(row, key));
    return text ? text : "";
}

static void put_address(FILE *page, const char *folder)
{
    for (const unsigned char *c = (const unsigned char *)folder; *c; c++)
        fprintf(page, *c < 128 && (isalnum(*c) || strchr("./_-", *c)) ? "%c" : "%%%02X", *c);
}

void sb_sheet_add(FILE *page, const json_t *row)
{
    const char *folder = text_of(row, "folder");
    const bool done = strcmp(text_of(row, "state"), "done") == 0;
    fputs("<figure>", page);
    if (done) {
        fputs("<a href=\"", page);
        put_address(page, folder);
        fputs("/report.html\"><img loading=\"lazy\" alt=\"Phase\" src=\"", page);
        put_address(page, folder);
        fputs("/thumbnail.png\"></a>", page);
    }
    fputs("<figcaption><b>", page);
    sb_html_text(page, folder + strlen("./"));
    if (done)
        fprintf(page, "</b>C10 %.3g nm, C12 %.2g nm<br>agreement %.2g%s",
                json_number_value(json_object_get(row, "C10_nm")), json_number_value(json_object_get(row, "C12_nm")),
                json_number_value(json_object_get(row, "agreement")),
                json_is_true(json_object_get(row, "trusted")) ? "" : ", <em>not trusted</em>");
    else
        fprintf(page, "</b><em>%s</em> ", text_of(row, "state"));
    sb_html_text(page, text_of(row, "reason"));
    fputs("</figcaption></figure>\n", page);
}
