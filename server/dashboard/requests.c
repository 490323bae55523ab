#include "requests.h"

#include <stdlib.h>
#include <string.h>

/* None of them names a file. */
static const char *const SETTINGS[DASHBOARD_SETTINGS] = {"kv", "semiangle", "step", "step-factor", "scan", "rotation"};

sb_status dashboard_parse_changes(const sb_request *request, dashboard_changes *changes, sb_error *err)
{
    *changes = (dashboard_changes){0};
    if (!sb_json_nests_deeper(request->body, request->body_bytes, VIEWER_NESTING))
        changes->body = json_loadb(request->body, request->body_bytes, JSON_REJECT_DUPLICATES, NULL);
    for (size_t i = 0; i < DASHBOARD_SETTINGS; i++) {
        const json_t *value = json_object_get(changes->body, SETTINGS[i]);
        if (!json_is_string(value) && !json_is_number(value) && !json_is_null(value))
            continue;
        snprintf(changes->numbers[i], sizeof changes->numbers[i], "%.12g", json_number_value(value));
        changes->names[changes->count] = SETTINGS[i];
        changes->values[changes->count++] = json_is_number(value) ? changes->numbers[i] : json_string_value(value);
    }
    if (json_is_object(changes->body) && changes->count == json_object_size(changes->body))
        return SB_OK;
    return sb_fail(err, SB_BAD_OPTION,
                   "Send a JSON object with any of kv, semiangle, step, step-factor, scan and rotation, each as "
                   "text, a number or null.");
}

uint64_t dashboard_parse_since(const sb_request *request)
{
    const char *since = strstr(request->query, "since=");
    return since ? strtoull(since + strlen("since="), NULL, 10) : 0;
}

const char *dashboard_parse_scan(const sb_request *request, size_t *id)
{
    const char *number = request->path + strlen(DASHBOARD_SCAN);
    const size_t digits = strspn(number, "0123456789");
    *id = strtoul(number, NULL, 10);
    return digits && number[digits] == '/' ? number + digits + 1 : NULL;
}

const char *dashboard_file_type(const char *name)
{
    static const char *const FILES[][2] = {
        {"calibration.json", "application/json"},
        {"phase.png", "image/png"},
        {"fft.png", "image/png"},
        {"thumbnail.png", "image/png"},
        {"phase.tif", "image/tiff"},
        {"log_amplitude.tif", "image/tiff"},
        {"bright_field.tif", "image/tiff"},
        {"dark_field.tif", "image/tiff"},
        {"icom.tif", "image/tiff"},
        {"result.h5", "application/x-hdf5"},
        {"report.html", "application/octet-stream"}, /* to be saved: the server's policy would strip its style */
    };
    for (size_t i = 0; i < sizeof FILES / sizeof *FILES; i++)
        if (strcmp(FILES[i][0], name) == 0)
            return FILES[i][1];
    return NULL;
}
