/* Gatan DigitalMicrograph: the image of the highest rank in a DM3 or DM4 file. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "read/formats/gatan_tags.h"
#include "read/source.h"

enum { THUMBNAIL = 23, MOST_AXES = 8 };

/* Axes are listed fastest first. */
typedef struct {
    long number;
    int rank;
    sb_dm_tag data;
    double data_type, sizes[MOST_AXES], scales[MOST_AXES], frames_contiguous, volts, scan[2];
    char units[MOST_AXES][32];
} image;

typedef struct {
    long wanted; /* -1 for the best */
    image current, best;
    int equals;
    char list[128];
} search;

static sb_file_role role(const sb_input *file)
{
    const uint64_t version = sb_load_be(file->head, 4);
    const uint8_t *after = file->head + (version == 4 ? 12 : 8);
    const bool flags_fit = sb_load_be(after, 4) <= 1 && after[4] <= 1 && after[5] <= 1;
    const uint8_t first_kind = after[version == 4 ? 14 : 10];
    return (version == 3 || version == 4) && flags_fit && (first_kind == 20 || first_kind == 21) ? SB_FILE_SCAN
                                                                                                 : SB_FILE_OTHER;
}

static void finish_image(search *s)
{
    const image *i = &s->current;
    if (!i->data.offset || i->data_type == THUMBNAIL || i->rank < s->best.rank ||
        (s->wanted >= 0 && i->number != s->wanted))
        return;
    if (i->rank > s->best.rank) {
        s->best = *i;
        s->equals = 0;
        s->list[0] = '\0';
    }
    snprintf(s->list + strlen(s->list), sizeof s->list - strlen(s->list), "%s%ld", s->equals++ ? ", " : "", i->number);
}

/* For a path like <prefix>2<*rest>, the 2; otherwise -1. */
static long number_after(const char *path, const char *prefix, const char **rest)
{
    const size_t length = strlen(prefix);
    if (strncmp(path, prefix, length) != 0 || path[length] < '0' || path[length] > '9')
        return -1;
    return strtol(path + length, (char **)rest, 10);
}

static void take_axis_tag(image *i, const char *path, const sb_dm_tag *tag, double number)
{
    const char *rest = "";
    long axis = number_after(path, "/ImageData/Dimensions/", &rest);
    if (axis >= 0 && axis < MOST_AXES) {
        i->sizes[axis] = number;
        i->rank = SB_MAX(i->rank, (int)axis + 1);
    }
    axis = number_after(path, "/ImageData/Calibrations/Dimension/", &rest);
    if (axis >= 0 && axis < MOST_AXES && strcmp(rest, "/Scale") == 0)
        i->scales[axis] = number;
    if (axis >= 0 && axis < MOST_AXES && strcmp(rest, "/Units") == 0)
        snprintf(i->units[axis], sizeof i->units[axis], "%s", tag->text);
}

static void take_tag(void *user, const sb_dm_tag *tag)
{
    search *s = user;
    image *i = &s->current;
    const char *path = "";
    const long which = number_after(tag->path, "ImageList/", &path);
    if (which < 0)
        return;
    if (which != i->number) {
        finish_image(s);
        *i = (image){.number = which, .frames_contiguous = NAN};
    }
    double number = tag->number;
    if (tag->text[0] && !sb_read_number(tag->text, &number)) /* scripts store numbers as text */
        number = NAN;
    take_axis_tag(i, path, tag, number);
    if (strcmp(path, "/ImageData/Data") == 0)
        i->data = *tag;
    else if (strcmp(path, "/ImageData/DataType") == 0)
        i->data_type = number;
    else if (strcmp(path, "/ImageTags/Meta Data/Data Order Swapped") == 0)
        i->frames_contiguous = number;
    else if (strcmp(path, "/ImageTags/Microscope Info/Voltage") == 0)
        i->volts = number;
    else if (sb_path_ends(path, "/4D STEM Tags/Scan shape Y") || sb_path_ends(path, "/4D STEM Tags/Scan shape X"))
        i->scan[sb_path_ends(path, "X")] = number;
}

static bool take_type(const image *i, sb_stored_type *type)
{
    static const double CODES[] = {6, 10, 11, 40, 9, 1, 7, 39, 2, 12}; /* in the order of sb_type */
    *type = (sb_stored_type){.big_endian = i->data.big_endian};
    while (type->type < SB_FLOAT64 && CODES[type->type] != i->data_type)
        type->type++;
    return CODES[type->type] == i->data_type;
}

static void choose_order(sb_source *source, const image *i)
{
    const int fast = sb_unit_leaning(i->units[0]), slow = sb_unit_leaning(i->units[2]);
    source->axes.detector_first = isnan(i->frames_contiguous) ? fast <= slow : i->frames_contiguous == 0;
    if (isnan(i->frames_contiguous) && fast == slow && !source->options->axes.given)
        sb_source_note(source,
                       "the file does not say which axes are the detector's. They are taken to come first, as in "
                       "older files; if it holds whole frames, give --axes YXyx");
}

static void record_calibration(sb_source *source, const image *i)
{
    for (int axis = 0; axis < (i->rank >= 4 ? 4 : 2); axis++)
        sb_record_axis(source, 3 - axis, i->scales[axis], i->units[axis], "the image's calibration");
    const sb_axes axes = sb_source_axes(source);
    source->info.step_uncertain =
        source->info.recorded.scan_step_A[0] > 0 && sb_unit_leaning(i->units[axes.detector_first ? 2 : 0]) < 0;
    sb_record(source, SB_KV, i->volts / 1000, "Microscope Info");
    if (i->rank == 3)
        sb_record_scan(source, i->scan[0], i->scan[1], "4D STEM Tags");
}

static sb_status open_gatan(sb_source *source, sb_error *err)
{
    const char *path = source->file.path;
    search s = {.wanted = -1, .current.number = -1};
    int wanted = -1;
    source->format = source->file.head[3] == 4 ? "Gatan DM4" : "Gatan DM3";
    if (source->options->dataset[0] &&
        sb_parse_whole(source->options->dataset, 0, SB_MOST_ENTRIES, &wanted, NULL) != SB_OK)
        return sb_fail(err, SB_BAD_OPTION, "--dataset %s: for a Gatan file, give an image's number",
                       source->options->dataset);
    s.wanted = wanted;
    SB_TRY(sb_dm_walk(&source->file, take_tag, &s, err));
    finish_image(&s);
    const image *i = &s.best;
    if (i->rank == 0)
        return sb_fail(err, SB_BAD_INPUT, "%s holds no %s; check the file's name and --dataset", path,
                       wanted < 0 ? "image" : "image of that number");
    if (s.equals > 1)
        return sb_fail(err, SB_BAD_INPUT, "%s holds %d images that could be the scan; choose one with --dataset: %s",
                       path, s.equals, s.list);
    sb_stored_type type;
    if (!take_type(i, &type))
        return sb_fail(err, SB_BAD_INPUT,
                       "%s holds values of type %g (complex, colour or binary); save integers or reals", path,
                       i->data_type);
    uint64_t shape[MOST_AXES], bytes = sb_type_bytes(type.type);
    for (int axis = 0; axis < i->rank; axis++) {
        shape[i->rank - 1 - axis] = (uint64_t)fmin(fmax(i->sizes[axis], 0), 0x1p62);
        bytes = sb_times(bytes, shape[i->rank - 1 - axis]);
    }
    if (bytes != i->data.bytes)
        return sb_fail(err, SB_BAD_INPUT, "%s is damaged: its image's dimensions do not match its data; save it again",
                       path);
    SB_TRY(sb_source_array(source, i->rank, shape, err));
    if (i->rank >= 4)
        choose_order(source, i);
    record_calibration(source, i);
    return sb_source_flat_array(source, i->data.offset, type, err);
}

const sb_format sb_gatan_format = {role, open_gatan};
