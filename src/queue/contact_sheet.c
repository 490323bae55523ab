#include "queue/contact_sheet.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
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
    sb_image small;
    float black = 0, white = 0;
    SB_TRY(sb_shrink(phase, THUMBNAIL_SIDE, &small, err));
    small.name = "thumbnail";
    sb_image_contrast(&small, &black, &white);
    const sb_status status = save_picture(&small, black, white, THUMBNAIL_SIDE / 2, folder, err);
    sb_figure_free(&small);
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

static void put_address(FILE *page, const char *folder)
{
    for (const unsigned char *c = (const unsigned char *)folder; *c; c++)
        fprintf(page, *c < 128 && (isalnum(*c) || strchr("./_-", *c)) ? "%c" : "%%%02X", *c);
}

/* A file's name need not be UTF-8, and the page must be. */
static void put_text(FILE *page, const char *text)
{
    json_t *valid = sb_json_text(text);
    sb_html_text(page, json_string_value(valid));
    json_decref(valid);
}

void sb_sheet_add(FILE *page, const sb_sheet_entry *scan)
{
    fputs("<figure>", page);
    if (scan->state == SB_QUEUE_DONE) {
        fputs("<a href=\"./", page);
        put_address(page, scan->name);
        fputs("/report.html\"><img loading=\"lazy\" alt=\"Phase\" src=\"./", page);
        put_address(page, scan->name);
        fputs("/thumbnail.png\"></a>", page);
    }
    fputs("<figcaption><b>", page);
    put_text(page, scan->name);
    if (scan->state == SB_QUEUE_DONE)
        fprintf(page, "</b>C10 %.3g nm, C12 %.2g nm<br>agreement %.2g%s", scan->C10_nm, scan->C12_nm, scan->agreement,
                scan->trusted ? "" : ", <em>not trusted</em>");
    else
        fprintf(page, "</b><em>%s</em> ", sb_state_name(scan->state));
    put_text(page, scan->reason);
    fputs("</figcaption></figure>\n", page);
}
