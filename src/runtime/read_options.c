#include "runtime/read_options.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/read_limits.h"

static sb_status parse_shape(void *field, const char *text, sb_error *err)
{
    double sides[2] = {0, 0};
    if (strstr(text, ",0") || strstr(text, ".000"))
        return sb_fail(err, SB_BAD_OPTION, "give rows and columns with no mark between thousands, as 1000x1024");
    const char *rest = sb_read_number(text, &sides[0]);
    if (rest && strncmp(rest, "×", strlen("×")) == 0)
        rest = sb_read_number(rest + strlen("×"), &sides[1]);
    else if (rest && *rest && strchr("xX,", *rest))
        rest = sb_read_number(rest + 1, &sides[1]);
    for (int i = 0; i < 2; i++)
        if (!rest || *rest || sides[i] < 1 || sides[i] > SB_MOST_SCAN_SIDE || sides[i] != floor(sides[i]))
            return sb_fail(err, SB_BAD_OPTION, "give rows and columns, each from 1 to %d, as 512x512",
                           SB_MOST_SCAN_SIDE);
    memcpy(field, (int[]){(int)sides[0], (int)sides[1]}, 2 * sizeof(int));
    return SB_OK;
}

sb_status sb_parse_stored_type(void *field, const char *text, sb_error *err)
{
    static const char *const CODES[] = {"u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f4", "f8"};
    const char *name = text + (*text && strchr("<>|=", *text));
    const bool half = strcmp(name, "f2") == 0 || strcmp(name, "float16") == 0;
    if (half || strcmp(name, "b1") == 0 || strcmp(name, "bool") == 0)
        name = half ? "f4" : "u1";
    for (sb_type type = SB_UINT8; type <= SB_FLOAT64; type++)
        if (strcmp(name, CODES[type]) == 0 || strcmp(name, sb_type_name(type)) == 0) {
            *(sb_stored_type *)field =
                (sb_stored_type){.given = true, .big_endian = *text == '>', .type = type, .half = half};
            return SB_OK;
        }
    return sb_fail(err, SB_BAD_OPTION, "give a type such as uint16, int32 or float32; '>uint16' is big-endian");
}

static sb_status parse_raw_type(void *field, const char *text, sb_error *err)
{
    if (strcmp(text, "u8") == 0 || strcmp(text, "i8") == 0) /* eight bytes to NumPy, and eight bits to others */
        return sb_fail(err, SB_BAD_OPTION, "give %s", *text == 'u' ? "uint8 or uint64" : "int8 or int64");
    return sb_parse_stored_type(field, text, err);
}

static sb_status parse_dataset(void *field, const char *text, sb_error *err)
{
    const size_t room = sizeof((sb_read_options){0}.dataset);
    if (!*text || strlen(text) >= room)
        return sb_fail(err, SB_BAD_OPTION, "give a path inside the file, of under %zu bytes", room);
    snprintf(field, room, "%s", text);
    return SB_OK;
}

static sb_status parse_count(void *field, const char *text, sb_error *err)
{
    return sb_parse_whole(text, 0, INT_MAX, field, err);
}

static sb_status parse_index(void *field, const char *text, sb_error *err)
{
    sb_series_index *index = field;
    SB_TRY(sb_parse_whole(text, 0, SB_MOST_FRAMES, &index->value, err));
    index->given = true;
    return SB_OK;
}

static sb_status parse_times(void *field, const char *text, sb_error *err)
{
    return sb_parse_whole(text, 1, SB_MOST_FRAMES, field, err);
}

static sb_status parse_bin(void *field, const char *text, sb_error *err)
{
    return sb_parse_whole(text, 1, SB_MOST_DETECTOR_SIDE, field, err);
}

static sb_status parse_axes(void *field, const char *text, sb_error *err)
{
    static const char *const ORDERS[] = {"YXyx", "YXxy", "XYyx", "XYxy", "yxYX", "xyYX", "yxXY", "xyXY"};
    for (unsigned i = 0; i < 8; i++)
        if (strcmp(text, ORDERS[i]) == 0) {
            *(sb_axes *)field =
                (sb_axes){.given = true, .detector_first = i & 4, .scan_swapped = i & 2, .detector_swapped = i & 1};
            return SB_OK;
        }
    return sb_fail(err, SB_BAD_OPTION,
                   "give the stored axes, slowest first, with Y and X for the scan's rows and columns and y and x for "
                   "the detector's; each pair stays together, as in YXyx or xyXY");
}

#define ROW(name, value, help, parse, field)                                         \
    {                                                                                \
        {name, value, help, SB_FOR_READING}, parse, offsetof(sb_read_options, field) \
    }

const sb_option_row sb_read_option_rows[] = {
    ROW("scan", "ROWSxCOLUMNS", "the scan's shape, if the file does not give it", parse_shape, scan),
    ROW("scan-fills-only", NULL, "use --scan only where the file records no shape", sb_parse_switch, scan_fills_only),
    ROW("dataset", "PATH", "which HDF5 data set, MATLAB variable or Gatan image number", parse_dataset, dataset),
    ROW("index", "N", "which scan of a 5-D series, or which pass, from 0", parse_index, index),
    ROW("frames-per-position", "N", "sum each N frames that follow one another", parse_times, frames_per_position),
    ROW("scan-passes", "N", "the file holds N passes over the scan; sum them", parse_times, scan_passes),
    ROW("skip", "N", "frames to leave out before the scan", parse_count, skip),
    ROW("skip-end", "N", "frames to leave out after the scan", parse_count, skip_end),
    ROW("flyback", "N", "frames to leave out after each row", parse_count, flyback),
    ROW("whole-rows", NULL, "of a scan that is cut short, keep the rows that are whole", sb_parse_switch, whole_rows),
    ROW("serpentine", NULL, "every second row runs backwards", sb_parse_switch, serpentine),
    ROW("keep-order", NULL, "never reorder frames that the patterns show to be out of order", sb_parse_switch,
        keep_order),
    ROW("axes", "ORDER", "stored axes, slowest first, scan in capitals (usually YXyx)", parse_axes, axes),
    ROW("raw-detector", "ROWSxCOLUMNS", "headerless file: the shape of a frame", parse_shape, raw_detector),
    ROW("raw-type", "TYPE", "headerless file: uint16, float32, ...; '>uint16' is big-endian", parse_raw_type, raw_type),
    ROW("raw-offset", "BYTES", "headerless file: bytes before the first frame", parse_count, raw_offset_bytes),
    ROW("raw-gap", "BYTES", "headerless file: bytes between frames", parse_count, raw_gap_bytes),
    {{"crop", "R0:R1,C0:C1", "keep only this part of the detector", SB_FOR_CONVERT},
     sb_parse_region,
     offsetof(sb_read_options, crop)},
    {{"bin", "N", "sum N x N detector pixels; any left over at the edge are cropped", SB_FOR_CONVERT},
     parse_bin,
     offsetof(sb_read_options, bin)},
    {{0}, NULL, 0},
};
