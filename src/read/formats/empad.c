/* EMPAD: bare frames in a .raw, and an XML file that describes them. */
#include <expat.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "read/source.h"

/* Two more rows follow each frame's pixels. */
enum { SIDE = 128, PIXEL_BYTES = SIDE * SIDE * 4, STRIDE_BYTES = PIXEL_BYTES + 2 * SIDE * 4 };

enum { PIX_Y, PIX_X, ACQUIRE_Y, ACQUIRE_X, SEARCH_Y, SEARCH_X, SERIES, VOLTS, FIELD_M, FIELD_FACTOR, VALUES };

/* Below the root. A block with a mode is named by that. */
static const struct {
    const char *path;
    int value;
} ELEMENTS[] = {
    {"/pix_y", PIX_Y},
    {"/pix_x", PIX_X},
    {"/acquire/scan_resolution_y", ACQUIRE_Y},
    {"/acquire/scan_resolution_x", ACQUIRE_X},
    {"/search/scan_resolution_y", SEARCH_Y},
    {"/search/scan_resolution_x", SEARCH_X},
    {"/scan_parameters/series_count", SERIES},
    {"/acquire/series_count", SERIES},
    {"/iom_measurements/source.get_voltage", VOLTS},
    {"/iom_measurements/high_voltage", VOLTS},
    {"/iom_measurements/optics.get_full_scan_field_of_view", FIELD_M},
    {"/iom_measurements/full_scan_field_of_view/x", FIELD_M},
    {"/iom_measurements/full_scan_field_of_view/scale_factor", FIELD_FACTOR},
};

typedef struct {
    XML_Parser parser;
    int depth;
    char path[SB_MOST_NESTING * 64], text[128], raw_name[1024];
    double values[VALUES];
    bool second_generation;
} description;

static const char *attribute(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (strcmp(attributes[0], name) == 0)
            return attributes[1];
    return NULL;
}

static void start_element(void *user, const char *name, const char **attributes)
{
    description *d = user;
    const char *mode = attribute(attributes, "mode"), *file = attribute(attributes, "filename");
    if (d->depth++ == SB_MOST_NESTING)
        XML_StopParser(d->parser, XML_FALSE);
    if (strcmp(name, "scan_parameters") == 0 && mode && !strchr(mode, '/'))
        name = mode;
    if (d->depth > 1)
        snprintf(d->path + strlen(d->path), sizeof d->path - strlen(d->path), "/%.60s", name);
    if (strcmp(d->path, "/raw_file") == 0 && file)
        snprintf(d->raw_name, sizeof d->raw_name, "%s", file);
    d->second_generation |= strcmp(d->path, "/sensor/type") == 0 || strcmp(d->path, "/rawfile/filename") == 0;
    d->text[0] = '\0';
}

static void add_text(void *user, const char *text, int length)
{
    description *d = user;
    for (size_t i = 0, held = strlen(d->text); i < (size_t)length && held + 1 < sizeof d->text; i++)
        if (!strchr(" \t\r\n[(", text[i])) { /* a list gives its first number */
            d->text[held++] = text[i];
            d->text[held] = '\0';
        }
}

static void end_element(void *user, const char *name)
{
    description *d = user;
    double value = NAN;
    for (size_t i = 0; i < SB_COUNT(ELEMENTS); i++)
        if (strcmp(d->path, ELEMENTS[i].path) == 0 && sb_read_number(d->text, &value))
            d->values[ELEMENTS[i].value] = value;
    if (strcmp(d->path, "/rawfile/filename") == 0)
        snprintf(d->raw_name, sizeof d->raw_name, "%s", d->text);
    if (strrchr(d->path, '/'))
        *strrchr(d->path, '/') = '\0';
    d->depth--;
}

/* Entities could make a small file expand without end, and EMPAD declares none. */
static void refuse_doctype(void *user, const char *name, const char *system, const char *public, int has_subset)
{
    if (has_subset)
        XML_StopParser(((description *)user)->parser, XML_FALSE);
}

static sb_status parse(sb_scope *scope, const char *path, description *d, sb_error *err)
{
    char *text = NULL;
    SB_TRY(sb_input_text(scope, path, &text, err));
    text += strspn(text, " \t\r\n");
    /* All that we take from it but a file's name is ASCII, so no byte need be refused. */
    json_t *as_utf8 = json_string(text);
    *d = (description){.parser = XML_ParserCreate(as_utf8 ? "UTF-8" : "ISO-8859-1")};
    json_decref(as_utf8);
    if (!d->parser)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left to read %s; close other programs", path);
    XML_SetUserData(d->parser, d);
    XML_SetElementHandler(d->parser, start_element, end_element);
    XML_SetCharacterDataHandler(d->parser, add_text);
    XML_SetStartDoctypeDeclHandler(d->parser, refuse_doctype);
    XML_Parse(d->parser, text, (int)strlen(text), XML_TRUE);
    const enum XML_Error fault = XML_GetErrorCode(d->parser);
    const unsigned long line = XML_GetCurrentLineNumber(d->parser);
    XML_ParserFree(d->parser);
    if (fault == XML_ERROR_ABORTED)
        return sb_fail(err, SB_BAD_INPUT,
                       "%s declares entities or nests past the limit of %d, as no EMPAD file does; name the .raw", path,
                       SB_MOST_NESTING);
    if (fault == XML_ERROR_NO_ELEMENTS || fault == XML_ERROR_UNCLOSED_TOKEN)
        return sb_fail(err, SB_INCOMPLETE, "%s is cut short", path);
    if (fault != XML_ERROR_NONE)
        return sb_fail(err, SB_BAD_INPUT, "%s is damaged at line %lu (%s); mend it, or name the .raw", path, line,
                       XML_ErrorString(fault));
    return SB_OK;
}

static sb_status read_xml(sb_host *host, const char *path, description *d, sb_error *err)
{
    sb_scope scope = {.host = host};
    return sb_scope_end(&scope, parse(&scope, path, d, err));
}

/* From a name like scan_x32_y64.raw. */
static bool shape_in_name(const char *path, double shape[2])
{
    for (const char *x = sb_path_name(path); (x = strstr(x, "_x")); x++) {
        char *end = NULL;
        shape[1] = (double)strtoul(x + 2, &end, 10);
        if (strncmp(end, "_y", 2) == 0 && (shape[0] = (double)strtoul(end + 2, NULL, 10)) > 0 && shape[1] > 0)
            return true;
    }
    return false;
}

static bool is_xml(const sb_input *file)
{
    char start[2 * SB_HEAD_BYTES + 1];
    sb_plain_text(file->head, SB_HEAD_BYTES, start);
    return start[strspn(start, " \t\r\n")] == '<' && strstr(start, "<root");
}

static sb_file_role role(const sb_input *file)
{
    double shape[2];
    if (is_xml(file))
        return SB_FILE_SCAN;
    const bool whole_frames = file->bytes > 0 && file->bytes % STRIDE_BYTES == 0;
    return sb_path_ends(file->path, ".raw") && (whole_frames || shape_in_name(file->path, shape)) ? SB_FILE_PART
                                                                                                  : SB_FILE_OTHER;
}

typedef struct {
    sb_source *source;
    const char *found;
    size_t count;
} xml_search;

static sb_status consider_xml(void *user, const char *path, sb_error *err)
{
    xml_search *s = user;
    description d = {0};
    if (!sb_path_ends(path, ".xml") || read_xml(s->source->scope.host, path, &d, NULL) != SB_OK ||
        strcmp(sb_path_name(d.raw_name), sb_path_name(s->source->file.path)) != 0)
        return SB_OK;
    s->count++;
    return (s->found = sb_path_format(&s->source->scope, err, "%s", path)) ? SB_OK : SB_NO_MEMORY;
}

/* The name is right even where the XML is not. Of the XML's shapes, any may be the one that was recorded. */
static void choose_shape(sb_source *source, const description *d, const char *raw_path)
{
    static const char *const FROM[] = {"pix_y and pix_x", "the XML's acquire block", "the XML's search block"};
    const double frames = (double)source->stack->count, *shapes = d->values;
    double named[2];
    if (shape_in_name(raw_path, named) && named[0] * named[1] >= frames)
        sb_record_scan(source, named[0], named[1], "the raw file's name");
    for (size_t i = 0; i < 3 && !d->values[SERIES] && !source->scan[0]; i++) {
        if (shapes[2 * i] * shapes[2 * i + 1] == frames)
            sb_record_scan(source, shapes[2 * i], shapes[2 * i + 1], FROM[i]);
        source->may_grow |= shapes[2 * i] * shapes[2 * i + 1] > frames;
    }
    for (size_t i = 0; i < 3 && !d->values[SERIES]; i++)
        sb_record_scan(source, shapes[2 * i], shapes[2 * i + 1], FROM[i]);
    if (d->values[SERIES] >= 1 && d->values[SERIES] <= SB_MOST_FRAMES)
        source->planned = (size_t)d->values[SERIES];
}

static sb_status refuse_second_generation(const char *path, sb_error *err)
{
    return sb_fail(err, SB_BAD_INPUT,
                   "%s is from an EMPAD G2, whose raw data need that sensor's gain tables; once the maker's software "
                   "has corrected it, open the .raw with --raw-detector 128x128 --raw-type float32",
                   path);
}

static sb_status open_frames(sb_source *source, const description *d, const char *path, sb_error *err)
{
    sb_input raw;
    double named[2];
    SB_TRY(sb_input_look(path, &raw, err));
    SB_TRY(sb_source_add_file(source, path, err));
    if (!d->raw_name[0] && shape_in_name(path, named) && named[0] * named[1] * PIXEL_BYTES == (double)raw.bytes)
        return refuse_second_generation(path, err);
    const sb_flat_layout layout = {0, STRIDE_BYTES - PIXEL_BYTES, {SIDE, SIDE}, {.type = SB_FLOAT32}};
    SB_TRY(sb_frames_flat(source, &raw, &layout, 0, &source->stack, err));
    choose_shape(source, d, path);
    const char *name = sb_path_name(source->file.path);
    const int *given = source->options->scan;
    const double longer = given[0] ? SB_MAX(given[0], given[1]) : (double)SB_MAX(source->scan[0], source->scan[1]);
    const double field_m = d->values[FIELD_M] / (d->values[FIELD_FACTOR] > 0 ? d->values[FIELD_FACTOR] : 1);
    sb_record(source, SB_KV, d->values[VOLTS] / 1000, name);
    sb_record(source, SB_ROW_STEP_A, longer > 0 ? 1e10 * field_m / longer : NAN, "the field of view");
    source->info.step_uncertain = source->info.recorded.scan_step_A[0] > 0; /* it may or may not include scan_size */
    return SB_OK;
}

static sb_status open_empad(sb_source *source, sb_error *err)
{
    description d = {0};
    source->format = "EMPAD";
    if (!is_xml(&source->file)) {
        xml_search search = {.source = source};
        SB_TRY(sb_input_neighbours(source->file.path, consider_xml, &search, err));
        if (search.count > 1)
            return sb_fail(err, SB_BAD_INPUT, "%zu XML files describe %s; name the right one", search.count,
                           source->file.path);
        if (search.count == 0)
            return open_frames(source, &d, source->file.path, err);
        SB_TRY(sb_source_lead(source, search.found, err));
    }
    SB_TRY(read_xml(source->scope.host, source->file.path, &d, err));
    if (d.second_generation)
        return refuse_second_generation(source->file.path, err);
    if (!d.raw_name[0])
        return sb_fail(err, SB_BAD_INPUT, "%s has no raw_file element, so it is no EMPAD scan; name the .raw",
                       source->file.path);
    const char *raw_path = sb_source_beside(source, source->file.path, d.raw_name, err);
    return raw_path ? open_frames(source, &d, raw_path, err) : SB_NO_MEMORY;
}

const sb_format sb_empad_format = {role, open_empad};
