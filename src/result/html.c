/* report.html: one page with no script, which loads nothing. */
#include "result/html.h"

#include <math.h>
#include <string.h>

#include "base/input.h"
#include "result/multislice_report.h"
#include "result/record.h"
#include "result/report.h"
#include "result/spots.h"

static const char HEAD[] =
    "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none';img-src data:;style-src "
    "'unsafe-inline'\">\n"
    "<style>\n"
    ":root{color-scheme:light dark;--soft:#5b6470;--line:#d9dde3;--fill:#f3f5f7;--curve:#1f66c1}\n"
    "@media(prefers-color-scheme:dark){:root{--soft:#a3abb5;--line:#39404a;--fill:#1e2329;--curve:#6cb0ff}}\n"
    "body{font:15px/1.45 system-ui,sans-serif;max-width:1120px;margin:0 auto;padding:24px;overflow-wrap:anywhere}\n"
    "h1{font-size:24px;margin:0}h2{font-size:17px;margin:28px 0 10px}\n"
    "header p,figcaption,small,th{color:var(--soft);font-weight:400}header p{margin:2px 0 14px}\n"
    ".note{margin:8px 0;padding:9px 14px;border-left:5px solid #d08a00;background:var(--fill)}\n"
    ".trusted{border-color:#1d8a46;font-weight:600}.untrusted{border-color:#d0302a;font-weight:600}\n"
    ".row{display:grid;gap:20px 28px;margin-top:18px;align-items:start;"
    "grid-template-columns:repeat(auto-fit,minmax(min(100%,400px),1fr))}\n"
    ".small{grid-template-columns:repeat(auto-fit,minmax(230px,1fr))}\n"
    ".tiny{grid-template-columns:repeat(auto-fill,minmax(128px,1fr));gap:12px}.out img{outline:3px solid #d0302a}\n"
    ".dot{fill:var(--curve);stroke:var(--curve);stroke-width:2}\n"
    "figure{margin:0;break-inside:avoid}figure>div{position:relative}img{display:block;width:100%}\n"
    ".square img{aspect-ratio:1}.blocky img{image-rendering:pixelated}\n"
    "figure>div>svg{position:absolute;inset:0;width:100%;height:100%}figcaption{font-size:13px;margin-top:6px}\n"
    "figcaption b{color:CanvasText}svg *{vector-effect:non-scaling-stroke}\n"
    ".mark{fill:none;stroke:#f09a1a;stroke-width:1.3}.dashed{stroke-dasharray:5 5}\n"
    ".bad{fill:#f22;stroke:#f22;stroke-width:2}.grid{stroke:var(--line)}\n"
    ".plot "
    "text{font-size:28px;text-anchor:middle;fill:var(--soft)}polyline{fill:none;stroke:var(--curve);stroke-width:2}\n"
    "table{border-collapse:collapse;width:100%;font-variant-numeric:tabular-nums}\n"
    "th,td{text-align:left;vertical-align:top;padding:4px 14px 4px 0;border-bottom:1px solid var(--line)}\n"
    "th{white-space:nowrap}section>figure{margin-top:16px}summary{cursor:pointer;margin-top:20px}\n"
    "pre{background:var(--fill);padding:12px;margin:0;white-space:pre-wrap;font-size:13px}#command{user-select:all}\n"
    "</style>\n";

void sb_html_text(FILE *page, const char *text)
{
    while (text && *text) {
        const size_t plain = strcspn(text, "<>&\"'");
        fwrite(text, 1, plain, page);
        text += plain;
        if (*text)
            fprintf(page, "&#%d;", *text++);
    }
}

static void put_between(FILE *page, const char *before, const char *text, const char *after)
{
    fputs(before, page);
    sb_html_text(page, text);
    fputs(after, page);
}

static void put_top(FILE *page, const sb_result *result)
{
    const char *path = sb_record_of(result)->input_path;
    const char *name = !path ? "A scan in memory" : sb_path_name(path);
    fputs(HEAD, page);
    put_between(page, "<title>", name, " · sideband</title></head><body>\n");
    put_between(page, "<header><h1>", name,
                sb_record_of(result)->is_series ? " and the rest of its series</h1>" : "</h1>");
    fputs(sb_record_of(result)->is_multislice ? "<p>Multislice" : "<p>Direct", page);
    put_between(page, " ptychography by sideband ", sb_record_of(result)->version, "</p></header>\n");
    put_between(page, sb_result_trusted(result) ? "<p class=\"note trusted\">" : "<p class=\"note untrusted\">",
                sb_result_verdict(result), "</p>\n");
    for (size_t i = 0; sb_result_warning(result, i).code; i++) {
        put_between(page, "<p class=\"note\"><code>", sb_result_warning(result, i).code, "</code>: ");
        put_between(page, "", sb_result_warning(result, i).message, "</p>\n");
    }
}

static void put_facts(FILE *page, const sb_result *result, const char *title,
                      void (*add)(sb_facts *, const sb_result *))
{
    sb_facts facts = {0};
    add(&facts, result);
    fprintf(page, "<h2>%s</h2><table>\n", title);
    for (const sb_fact *fact = facts.rows; fact < facts.rows + facts.count; fact++) {
        put_between(page, "<tr><th>", fact->label, "</th>");
        put_between(page, "<td>", fact->text, "</td></tr>\n");
    }
    fputs("</table>\n", page);
}

/* Writes a key of the record as words, and returns the unit that it ends in. */
static const char *put_key(FILE *page, const char *key)
{
    static const char *const UNITS[][2] = {{"_e_per_A2", " electrons per Å²"},
                                           {"_per_A", " Å⁻¹"},
                                           {"_A", " Å"},
                                           {"_nm", " nm"},
                                           {"_px", " px"},
                                           {"_deg", "°"},
                                           {"_mrad", " mrad"},
                                           {"_kV", " kV"},
                                           {"", ""}};
    size_t unit = 0;
    while (*UNITS[unit][0] && !sb_path_ends(key, UNITS[unit][0]))
        unit++;
    for (size_t at = 0; at + strlen(UNITS[unit][0]) < strlen(key); at++)
        sb_html_text(page, key[at] == '_' ? " " : (char[]){key[at], '\0'});
    return UNITS[unit][1];
}

static void put_plain(FILE *page, const json_t *value, const char *unit)
{
    const double number = json_number_value(value);
    if (json_is_number(value))
        fprintf(page, "%.*g%s", fabs(number) < 1000 ? 4 : 9, fabs(number) < 1000 ? number : round(number), unit);
    else if (json_is_string(value))
        sb_html_text(page, json_string_value(value));
    else
        fputs(json_is_true(value) ? "yes" : json_is_false(value) ? "no" : "unknown", page);
}

static void put_values(FILE *page, const json_t *value, const char *unit)
{
    if (!json_is_array(value))
        put_plain(page, value, unit);
    for (size_t i = 0, count = json_array_size(value); i < count; i++) {
        fputs(i ? ", " : "", page);
        put_plain(page, json_array_get(value, i), i + 1 < count ? "" : unit);
    }
}

static void put_members(FILE *page, const char *title, const json_t *object)
{
    const char *key = NULL, *inner_key = NULL;
    json_t *value = NULL, *inner = NULL;
    if (json_object_size(object) == 0)
        return;
    fprintf(page, "<section><h2>%s</h2><table>\n", title);
    json_object_foreach ((json_t *)object, key, value) {
        fputs("<tr><th>", page);
        const char *unit = put_key(page, key), *separator = "";
        fputs("</th><td>", page);
        if (!json_is_object(value))
            put_values(page, value, unit);
        json_object_foreach (value, inner_key, inner) {
            fputs(separator, page);
            unit = put_key(page, inner_key);
            fputs(": ", page);
            put_values(page, inner, unit);
            separator = "; ";
        }
        fputs("</td></tr>\n", page);
    }
    fputs("</table></section>\n", page);
}

sb_status sb_write_report(FILE *page, const void *request, sb_error *err)
{
    const sb_report_request *asked = request;
    const sb_result *result = asked->result;
    put_top(page, result);
    fputs("<div class=\"row\">\n", page);
    SB_TRY(sb_html_phase(page, asked->context, result, err));
    fputs("</div>", page);
    SB_TRY(sb_html_multislice(page, result, err));
    SB_TRY(sb_html_series(page, result, err));
    fputs("<div class=\"row\"><section>\n", page);
    put_facts(page, result, "Optics <small>(± is one standard deviation; pairs are row, column)</small>",
              sb_add_optics_facts);
    put_facts(page, result, "Job", sb_add_job_facts);
    fputs("</section><section>\n", page);
    put_facts(page, result, "How far to believe it", sb_add_quality_facts);
    sb_html_ring_correlation(page, result);
    fputs("</section></div><h2>Beam</h2><div class=\"row small\">\n", page);
    SB_TRY(sb_html_detector(page, asked->context, result, err));
    fputs("</div>", page);
    SB_TRY(sb_html_spots(page, result, err));
    fputs("<h2>For comparison</h2><div class=\"row small\">\n", page);
    SB_TRY(sb_html_companions(page, result, err));
    fputs("</div><div class=\"row\">\n", page);
    fputs("<div>", page);
    put_members(page, "Where each input came from", sb_record_at(result, "provenance.sources"));
    put_members(page, "Read from the file", sb_record_at(result, "provenance.input.from"));
    fputs("</div>", page);
    put_members(page, "Measured on the detector", sb_record_at(result, "beam"));
    sb_bytes command;
    SB_TRY(sb_write_to_memory(sb_write_command, result, &command, err));
    put_between(page, "</div><h2>To repeat it</h2><pre id=\"command\">", command.data, "</pre>\n");
    sb_bytes_free(&command);
    fputs("</body></html>\n", page);
    return SB_OK;
}

sb_status sb_result_report(const sb_result *result, sb_bytes *html, sb_error *err)
{
    return sb_write_to_memory(sb_write_report, &(sb_report_request){.result = result}, html, err);
}
