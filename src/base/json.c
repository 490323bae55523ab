#include "base/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/output.h"

json_t *sb_json_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

void sb_json_put_number(json_t *object, const char *key, double value)
{
    json_object_set_new(object, key, sb_json_number(value));
}

const char *sb_json_text_in(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

double sb_json_double(const json_t *value)
{
    return json_is_number(value) ? json_number_value(value) : NAN;
}

json_t *sb_json_text(const char *text)
{
    json_t *string = json_string(text);
    char *plain = string || !text ? NULL : strdup(text);
    for (char *letter = plain; letter && *letter; letter++)
        if (*letter & 0x80)
            *letter = '?';
    string = plain ? json_string(plain) : string;
    free(plain);
    return string;
}

/* 15 digits show a typed 0.4 as it was typed; 17 hold any double. */
static void put_exact(FILE *stream, const json_t *value)
{
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    json_t *again = text ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
    json_dumpf(value, stream, JSON_ENCODE_ANY | JSON_REAL_PRECISION(json_equal(value, again) ? 15 : 17));
    json_decref(again);
    free(text);
}

static void put_key(FILE *stream, const char *key, bool first, int indent)
{
    json_t *text = json_string(key);
    fprintf(stream, "%s\n%*s", first ? "" : ",", indent, "");
    json_dumpf(text, stream, JSON_ENCODE_ANY);
    fputs(": ", stream);
    json_decref(text);
}

static void put_member(FILE *stream, json_t *member)
{
    const char *key = NULL;
    json_t *value = NULL;
    size_t count = 0;
    if (json_object_size(member) == 0) {
        put_exact(stream, member);
        return;
    }
    fputc('{', stream);
    json_object_foreach (member, key, value) {
        put_key(stream, key, count++ == 0, 4);
        put_exact(stream, value);
    }
    fputs("\n  }", stream);
}

static sb_status write_json(FILE *stream, const void *object, sb_error *err)
{
    const char *key = NULL;
    json_t *value = NULL;
    size_t count = 0;
    fputc('{', stream);
    json_object_foreach ((json_t *)object, key, value) {
        put_key(stream, key, count++ == 0, 2);
        put_member(stream, value);
    }
    fputs("\n}\n", stream);
    return SB_OK;
}

sb_status sb_json_format(const json_t *object, sb_bytes *text, sb_error *err)
{
    if (!object)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for the calibration; close other programs");
    return sb_write_to_memory(write_json, object, text, err);
}

bool sb_json_nests_deeper(const char *text, size_t bytes, int levels)
{
    int depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < bytes && depth <= levels; i++) {
        if (text[i] == '"')
            quoted = !quoted;
        else if (quoted)
            i += text[i] == '\\';
        else
            depth += (text[i] == '[' || text[i] == '{') - (text[i] == ']' || text[i] == '}');
    }
    return depth > levels;
}
