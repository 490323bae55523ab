/* MRC, as Direct Electron (X_movie.mrc with X_info.txt) and Velox write a scan. */
#include <math.h>
#include <string.h>
#include <strings.h>

#include "read/source.h"

/* Places in the header. */
enum {
    COLUMNS = 0,
    ROWS = 4,
    FRAMES = 8,
    MODE = 12,
    VOLUME_SECTIONS = 36,
    SPACE_GROUP = 88,
    EXTRA_BYTES = 92,
    EXTRA_TYPE = 104,
    IMOD_STAMP = 152,
    IMOD_FLAGS = 156,
    MAP = 208,
    STAMP = 212,
    HEADER_BYTES = 1024
};
enum { FLOAT16_MODE = 12, FIRST_VOLUME_STACK_GROUP = 401, LAST_VOLUME_STACK_GROUP = 630 };
/* Places in Thermo Fisher's extra header. */
enum { FEI_PRESENT = 8, FEI_VOLTS = 84, FEI_HAS_VOLTS = 1 << 5 };

#define INFO "_info.txt"

static bool is_big_endian(const sb_input *file)
{
    return file->head[STAMP] == 0x11 && file->head[STAMP + 1] == 0x11;
}

static uint64_t word(const sb_input *file, size_t at)
{
    return (is_big_endian(file) ? sb_load_be : sb_load_le)(file->head + at, 4);
}

/* Some cameras leave the signature out. Then the header must describe the file's size, or the name must agree. */
static bool is_mrc(const sb_input *file)
{
    const uint64_t values = sb_times(word(file, COLUMNS) * word(file, ROWS), word(file, FRAMES)),
                   mode = word(file, MODE);
    const uint64_t bytes = sb_times(values, mode == 0 ? 1 : mode == 2 ? 4 : 2);
    return memcmp(file->head + MAP, "MAP", 3) == 0 ||
           ((mode <= 6 || mode == FLOAT16_MODE) && word(file, COLUMNS) && word(file, ROWS) &&
            (sb_path_ends(file->path, ".mrc") ||
             (bytes && file->bytes - HEADER_BYTES - word(file, EXTRA_BYTES) == bytes)));
}

static sb_file_role role(const sb_input *file)
{
    return is_mrc(file) ? SB_FILE_SCAN : sb_path_ends(file->path, INFO) ? SB_FILE_PART : SB_FILE_OTHER;
}

static bool says(const char *text, const char *key, const char *value)
{
    return strncasecmp(sb_text_value(text, key), value, strlen(value)) == 0;
}

static size_t count_in(const char *text, const char *key)
{
    const double count = sb_text_number(text, key);
    return count >= 1 && count <= SB_MOST_FRAMES ? (size_t)count : 1;
}

/* The camera may have summed a position's frames already, and may stop early or start a file for each pass. */
static void record_repeats(sb_source *source, const char *text)
{
    const size_t positions = sb_times(source->scan[0], source->scan[1]), frames = source->planned;
    const size_t presummed = count_in(text, "Autosave Movie Sum Count");
    source->per_position = count_in(text, "Scan - Camera Frames Per Point");
    source->passes = count_in(text, "Scan - Repeats");
    if (source->per_position % presummed == 0)
        source->per_position /= presummed;
    const size_t pass_frames = sb_times(positions, source->per_position);
    if (!positions || frames == positions) {
        source->per_position = source->passes = 1;
    } else if (frames % pass_frames == 0 && frames / pass_frames < source->passes) {
        sb_source_note(source, "the file holds %zu of the %zu passes that were planned", frames / pass_frames,
                       source->passes);
        source->passes = frames / pass_frames;
        source->may_grow = true;
    }
}

static sb_status read_info(sb_source *source, const char *path, sb_error *err)
{
    char *text = NULL;
    const char *name = sb_path_name(path);
    SB_TRY(sb_input_text(&source->scope, path, &text, err));
    sb_record(source, SB_KV, sb_text_number(text, "Instrument Accelerating Voltage (V)") / 1000, name);
    if (says(text, "Scan - Enable", "Disable")) /* another controller moved the beam */
        return sb_source_add_file(source, path, err);
    const bool region = says(text, "Scan - ROI Enable", "Enable");
    const char *key = region && *sb_text_value(text, "Scan - ROI Type") ? "Scan - ROI Type" : "Scan - Type";
    const char *pattern = sb_text_value(text, key);
    if (*pattern && !says(text, key, "Raster"))
        return sb_fail(err, SB_BAD_INPUT, "%s says that the scan is of type %.*s; sideband needs a Raster scan", path,
                       (int)SB_MIN(strcspn(pattern, "\r\n"), 40), pattern);
    if (region)
        sb_record_scan(source, sb_text_number(text, "Scan - ROI Size Y"), sb_text_number(text, "Scan - ROI Size X"),
                       name);
    sb_record_scan(source, sb_text_number(text, "Scan - Size Y"), sb_text_number(text, "Scan - Size X"), name);
    if (source->rank == 3)
        record_repeats(source, text);
    sb_record(source, SB_ROW_STEP_A, 10 * fmax(0, sb_text_number(text, "Specimen Pixel Size Y (nanometers)")),
              name); /* -1 is unset */
    sb_record(source, SB_COLUMN_STEP_A, 10 * fmax(0, sb_text_number(text, "Specimen Pixel Size X (nanometers)")), name);
    return sb_source_add_file(source, path, err);
}

/* The frames are X.mrc, X_movie.mrc or X_0_movie.mrc. */
static const char *const MOVIE_ENDINGS[] = {"_0_movie.mrc", "_movie.mrc", ".mrc"};

/* The file whose name has `ending` in the place of `own_ending`, if there is one. */
static const char *companion(sb_source *source, const char *own_ending, const char *ending)
{
    const char *own = source->file.path;
    const char *path =
        sb_path_ends(own, own_ending)
            ? sb_path_format(&source->scope, NULL, "%.*s%s", (int)(strlen(own) - strlen(own_ending)), own, ending)
            : NULL;
    return path && sb_input_exists(path) ? path : NULL;
}

static sb_status lead_to_movie(sb_source *source, sb_error *err)
{
    for (size_t i = 0; i < SB_COUNT(MOVIE_ENDINGS); i++) {
        const char *movie = companion(source, INFO, MOVIE_ENDINGS[i]);
        if (movie)
            return sb_source_lead(source, movie, err);
    }
    return sb_fail(err, SB_INCOMPLETE, "the _movie.mrc that %s describes is missing", source->file.path);
}

static sb_status read_velox(sb_source *source, sb_error *err)
{
    uint8_t extra[FEI_VOLTS + sizeof(double)];
    double volts = NAN;
    if (memcmp(source->file.head + EXTRA_TYPE, "FEI", 3) != 0 || word(&source->file, EXTRA_BYTES) < sizeof extra)
        return SB_OK;
    SB_TRY(sb_input_fetch(source->file.path, HEADER_BYTES, sizeof extra, extra, err));
    if (extra[FEI_PRESENT] & FEI_HAS_VOLTS)
        memcpy(&volts, extra + FEI_VOLTS, sizeof volts);
    sb_record(source, SB_KV, volts / 1000, "the extended header");
    return SB_OK;
}

/* A stack of volumes is 4-D: each volume is a row of the scan. */
static sb_status take_shape(sb_source *source, sb_error *err)
{
    const sb_input *file = &source->file;
    const uint64_t frames = word(file, FRAMES), group = word(file, SPACE_GROUP), sections = word(file, VOLUME_SECTIONS);
    const bool volumes = group >= FIRST_VOLUME_STACK_GROUP && group <= LAST_VOLUME_STACK_GROUP;
    if (volumes && (sections == 0 || frames % sections))
        return sb_fail(err, SB_BAD_INPUT, "%s is damaged: its %u sections do not make volumes of %u; save it again",
                       file->path, (unsigned)frames, (unsigned)sections);
    const uint64_t shape[4] = {volumes ? frames / sections : 1, volumes ? sections : frames, word(file, ROWS),
                               word(file, COLUMNS)};
    return sb_source_array(source, 3 + volumes, shape + !volumes, err);
}

static sb_status open_mrc(sb_source *source, sb_error *err)
{
    const sb_input *file = &source->file;
    const char *info = NULL;
    source->format = "MRC";
    SB_TRY(is_mrc(file) ? SB_OK : lead_to_movie(source, err));
    if (file->bytes < HEADER_BYTES + word(file, EXTRA_BYTES))
        return sb_fail(err, SB_INCOMPLETE, "%s ends inside its header", file->path);
    const uint64_t mode = word(file, MODE);
    if (mode > 2 && mode != 6 && mode != FLOAT16_MODE)
        return sb_fail(err, SB_BAD_INPUT, "%s is of MRC mode %u; save it in mode 0, 1, 2, 6 or 12", file->path,
                       (unsigned)mode);
    const bool unsigned_bytes = memcmp(file->head + IMOD_STAMP, "IMOD", 4) == 0 && !(word(file, IMOD_FLAGS) & 1);
    const sb_type types[] = {unsigned_bytes ? SB_UINT8 : SB_INT8, SB_INT16,
                             SB_FLOAT32, [6] = SB_UINT16, [FLOAT16_MODE] = SB_FLOAT32};
    const sb_stored_type type = {.big_endian = is_big_endian(file), .type = types[mode], .half = mode == FLOAT16_MODE};
    SB_TRY(take_shape(source, err));
    for (size_t i = 0; i < SB_COUNT(MOVIE_ENDINGS) && !info; i++)
        info = companion(source, MOVIE_ENDINGS[i], INFO);
    SB_TRY(info ? read_info(source, info, err) : read_velox(source, err));
    return sb_source_flat_array(source, HEADER_BYTES + word(file, EXTRA_BYTES), type, err);
}

const sb_format sb_mrc_format = {role, open_mrc};
