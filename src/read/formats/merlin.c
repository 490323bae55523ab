/* A Merlin acquisition: one .mib or a numbered series of them, and perhaps a .hdr. */
#include "read/formats/merlin.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *path;
    sb_mib_header header;
    uint64_t bytes;
    size_t frames;
} mib_file;

typedef struct {
    sb_source *source;
    const char *base; /* the path without its extension, and without its number in a series */
    const char *hdr_path;
    char *hdr;
    double depth;
    mib_file *files;
    size_t count, room, frames;
} acquisition;

static bool is_mib(const sb_input *file)
{
    return memcmp(file->head, "MQ1,", 4) == 0;
}

static bool is_hdr(const sb_input *file)
{
    char start[2 * SB_HEAD_BYTES + 1];
    sb_plain_text(file->head, SB_HEAD_BYTES, start);
    return strncmp(start, "HDR,", 4) == 0 || (sb_path_ends(file->path, ".hdr") && strstr(start, "\nHDR,"));
}

static int before_digits(const char *path)
{
    int length = sb_path_stem(path);
    while (length > 0 && path[length - 1] >= '0' && path[length - 1] <= '9')
        length--;
    return length;
}

static bool has_hdr(const char *path, int length)
{
    char hdr[2 * PATH_MAX];
    snprintf(hdr, sizeof hdr, "%.*s.hdr", length, path);
    return sb_input_exists(hdr);
}

static bool continues_series(const sb_input *file)
{
    const char *path = file->path;
    const int base = before_digits(path), stem = sb_path_stem(path);
    const uint64_t number = strtoull(path + base, NULL, 10);
    if (base == stem || has_hdr(path, stem) || sb_mib_numbered((const char *)file->head, 1))
        return false;
    char padded[2 * PATH_MAX], plain[2 * PATH_MAX];
    snprintf(padded, sizeof padded, "%.*s%0*" PRIu64 "%s", base, path, stem - base, number - 1, path + stem);
    snprintf(plain, sizeof plain, "%.*s%" PRIu64 "%s", base, path, number - 1, path + stem);
    return sb_input_exists(padded) || sb_input_exists(plain);
}

static sb_file_role role(const sb_input *file)
{
    if (is_mib(file))
        return continues_series(file) ? SB_FILE_PART : SB_FILE_SCAN;
    return is_hdr(file) ? SB_FILE_PART : SB_FILE_OTHER;
}

static sb_status add_file(acquisition *a, const sb_input *input, sb_error *err)
{
    mib_file file = {.path = sb_path_format(&a->source->scope, err, "%s", input->path), .bytes = input->bytes};
    if (!file.path)
        return SB_NO_MEMORY;
    const bool parsed = sb_mib_parse((const char *)input->head, a->depth, &file.header);
    if (!parsed && input->bytes < SB_HEAD_BYTES)
        return sb_fail(err, SB_INCOMPLETE, "%s ends inside its first frame", file.path);
    if (!parsed)
        return sb_fail(err, SB_BAD_INPUT,
                       "%s starts with a frame header that is damaged, past the limit of %d pixels a side, "
                       "or raw with no counter depth; copy it again, with its .hdr",
                       file.path, SB_MOST_DETECTOR_SIDE);
    file.frames = file.bytes / (file.header.header_bytes + file.header.pixel_bytes);
    if (a->count == a->room) {
        mib_file *more = NULL;
        SB_NEW_IN(more, &a->source->scope, a->room = 2 * a->room + 1, "the list of files", err);
        a->files = a->count ? memcpy(more, a->files, a->count * sizeof *more) : more;
    }
    a->files[a->count++] = file;
    return SB_OK;
}

static sb_status add_if_in_series(void *user, const char *path, sb_error *err)
{
    acquisition *a = user;
    const int base = (int)strlen(a->base), stem = sb_path_stem(path);
    sb_input input;
    if (strncmp(path, a->base, (size_t)base) != 0 || stem <= base || before_digits(path) > base ||
        !sb_path_ends(path, ".mib") || has_hdr(path, stem) || sb_input_look(path, &input, NULL) != SB_OK ||
        !is_mib(&input))
        return SB_OK;
    SB_TRY(sb_poll(a->source->scope.host, err));
    return add_file(a, &input, err);
}

static int by_number(const void *a, const void *b)
{
    const uint64_t first = ((const mib_file *)a)->header.number, second = ((const mib_file *)b)->header.number;
    return (first > second) - (first < second);
}

/* Numbered files may also be separate scans: those repeat frame numbers, or have many frames and no common .hdr. */
static sb_status list_series(acquisition *a, sb_error *err)
{
    SB_TRY(sb_input_neighbours(a->base, add_if_in_series, a, err));
    if (a->count)
        qsort(a->files, a->count, sizeof *a->files, by_number);
    for (size_t i = 0; i < a->count; i++)
        if ((i > 0 && a->files[i].header.number == a->files[i - 1].header.number) ||
            (!a->hdr && a->files[i].frames > 1))
            a->count = 0;
    return SB_OK;
}

static sb_status read_hdr(acquisition *a, sb_error *err)
{
    sb_source *source = a->source;
    const char *path = source->file.path;
    int base = sb_path_stem(path);
    while (!is_hdr(&source->file) && base > before_digits(path) && !has_hdr(path, base))
        base--;
    a->hdr_path = is_hdr(&source->file) ? path : sb_path_format(&source->scope, err, "%.*s.hdr", base, path);
    if (!a->hdr_path || !(a->base = sb_path_format(&source->scope, err, "%.*s", base, path)))
        return SB_NO_MEMORY;
    if (sb_input_exists(a->hdr_path))
        SB_TRY(sb_input_text(&source->scope, a->hdr_path, &a->hdr, err));
    a->depth = a->hdr ? sb_text_number(a->hdr, "Counter Depth (number)") : NAN;
    return SB_OK;
}

static sb_status list_files(acquisition *a, sb_error *err)
{
    sb_source *source = a->source;
    SB_TRY(read_hdr(a, err));
    const bool from_hdr = is_hdr(&source->file);
    const char *single = from_hdr ? sb_path_format(&source->scope, err, "%s.mib", a->base) : source->file.path;
    if (!single)
        return SB_NO_MEMORY;
    if (from_hdr ? !sb_input_exists(single) : (size_t)sb_path_stem(single) > strlen(a->base))
        SB_TRY(list_series(a, err));
    if (a->count)
        return sb_source_lead(source, a->files[0].path, err);
    if (!from_hdr && (size_t)sb_path_stem(single) > strlen(a->base)) /* that .hdr is another scan's */
        a->hdr = NULL;
    SB_TRY(sb_source_lead(source, single, err));
    return add_file(a, &source->file, err);
}

static bool header_at(const acquisition *a, const mib_file *file, size_t frame, sb_mib_header *header)
{
    char text[SB_HEAD_BYTES + 1] = "";
    const uint64_t offset = frame * (file->header.header_bytes + file->header.pixel_bytes);
    return sb_input_fetch(file->path, offset, SB_MIN(file->header.header_bytes, SB_HEAD_BYTES), text, NULL) == SB_OK &&
           sb_mib_parse(text, a->depth, header) && sb_mib_numbered(text, file->header.number + frame);
}

/* Ends the file at a frame that was lost or never filled in; all after it would be out of place. */
static void check_ending(const acquisition *a, mib_file *file)
{
    sb_mib_header header;
    if (file->frames > 1 && !header_at(a, file, file->frames - 1, &header)) {
        size_t good = 0;
        for (file->frames--; file->frames - good > 1;) {
            const size_t middle = (good + file->frames) / 2;
            *(header_at(a, file, middle, &header) ? &good : &file->frames) = middle;
        }
        sb_source_lacks(a->source, "frame number %" PRIu64 " is missing from %s", file->header.number + file->frames,
                        file->path);
    }
    if (file->bytes % (file->header.header_bytes + file->header.pixel_bytes))
        sb_source_lacks(a->source, "%s is cut short", file->path);
}

static sb_status join_files(acquisition *a, sb_error *err)
{
    sb_source *source = a->source;
    sb_frames_part *parts = NULL;
    SB_NEW_IN(parts, &source->scope, a->count, "a reader", err);
    size_t used = 0;
    for (; used < a->count && !source->lacking.message[0]; used++) {
        mib_file *file = &a->files[used];
        const uint64_t expected = a->files[0].header.number + a->frames;
        if (file->header.number != expected) {
            sb_source_lacks(source, "the file with frame number %" PRIu64 ", after %s, is missing", expected,
                            file[-1].path);
            break;
        }
        check_ending(a, file);
        SB_TRY(sb_mib_stack(source, file->path, &file->header, file->frames, &parts[used].stack, err));
        SB_TRY(sb_source_add_file(source, file->path, err));
        a->frames += parts[used].frames = file->frames;
    }
    return sb_frames_join(&source->scope, source->file.path, parts, used, &source->stack, err);
}

static double exposure_s(const acquisition *a, size_t frame)
{
    const mib_file *file = a->files + (a->files[0].frames == 1 && frame < a->count ? frame : 0);
    for (frame -= (size_t)(file - a->files); frame >= file->frames; file++)
        frame -= file->frames;
    sb_mib_header header;
    return header_at(a, file, frame, &header) ? header.exposure_s : NAN;
}

/* Where the next trigger ends each exposure, the frame during which the beam flies back is exposed for longer. Finds
 * the number of the first such frame that ends a row, and the frames from one to the next; or leaves them 0. */
static void find_flyback(const acquisition *a, size_t *first, size_t *period)
{
    const size_t most = SB_MIN(a->frames, 64 + 16 * (size_t)sqrt((double)a->frames));
    if (most < 8)
        return;
    double early[3] = {exposure_s(a, 1), exposure_s(a, 2), exposure_s(a, 3)};
    const double usual_s = fmax(fmin(early[0], early[1]), fmin(fmax(early[0], early[1]), early[2])); /* their median */
    size_t before = 0, last = 0, seen = 0;
    for (size_t frame = 0; frame < most && usual_s > 0; frame++) {
        if (!(exposure_s(a, frame) > 1.2 * usual_s))
            continue;
        const size_t gap = frame - last, late = frame + (a->frames - 1 - frame) / SB_MAX(gap, 1) * gap;
        if (seen++ >= 2 && gap > 2 && last - before == gap &&
            fmax(exposure_s(a, late), exposure_s(a, late - gap)) > 1.2 * usual_s) {
            *first = before + 1 >= gap ? before : last;
            *period = gap;
            return;
        }
        before = last;
        last = frame;
    }
}

static void find_shape(const acquisition *a)
{
    sb_source *source = a->source;
    const char *hdr = a->hdr ? a->hdr : "", *name = sb_path_name(a->hdr_path);
    const double planned = sb_text_number(hdr, "Frames in Acquisition (Number)"),
                 stated_rows = sb_text_number(hdr, "ScanY");
    const double per_trigger = sb_text_number(hdr, "Frames per Trigger (Number)");
    source->planned = planned >= 1 && planned <= SB_MOST_FRAMES ? (size_t)planned : 0;
    const size_t total = SB_MAX(source->planned, a->frames);
    size_t first = 0, period = 0;
    if (!source->options->skip && !source->options->skip_end && !source->options->flyback)
        find_flyback(a, &first, &period);
    if (period) {
        source->flyback = 1;
        source->skip = first + 1 - period;
        const size_t whole = (total - source->skip + 1) / period, end = source->skip + whole * period;
        const bool strays = a->frames > end && (a->frames == source->planned || whole == period - 1);
        source->skip_end = strays ? a->frames - end : 0;
        sb_record_scan(source, stated_rows >= 1 ? stated_rows : (double)(whole + (total > end && !strays)),
                       (double)(period - 1), "the longer exposures of flyback frames");
    }
    sb_record_scan(source, stated_rows, sb_text_number(hdr, "ScanX"), name);
    if (per_trigger > 1 && per_trigger < (double)total)
        sb_record_scan(source, ceil((double)total / per_trigger), per_trigger, "the frames per trigger");
    source->may_grow = !source->planned && !(stated_rows >= 1);
}

/* A quad may be stored with a cross of pixels for the gaps between its chips. Unless they are filled in, they are 0. */
static sb_status flag_gaps(const acquisition *a, sb_error *err)
{
    sb_source *source = a->source;
    sb_frames *stack = source->stack;
    const size_t side = (size_t)stack->size[1], chip = 256, value_bytes = sb_type_bytes(stack->type);
    if (!a->files[0].header.quad || stack->size[0] != stack->size[1] || side <= 2 * chip || side > 2 * chip + 8 ||
        !stack->count)
        return SB_OK;
    uint8_t *flagged = NULL, *frame = NULL, counted = 0;
    SB_NEW_IN(flagged, &source->scope, side * side, "the pixel mask", err);
    SB_NEW_IN(frame, &source->scope, sb_frame_bytes(stack), "the pixel mask", err);
    for (size_t pixel = 0; pixel < side * side; pixel++)
        flagged[pixel] = pixel / side - chip < side - 2 * chip || pixel % side - chip < side - 2 * chip;
    for (size_t sample = 0; sample < 8; sample++) {
        SB_TRY(stack->read(stack, sample * stack->count / 8, 1, frame, err));
        for (size_t pixel = 0; pixel < side * side; pixel++)
            counted |= flagged[pixel] && sb_load_le(frame + pixel * value_bytes, value_bytes);
    }
    source->flagged = counted ? NULL : flagged;
    return SB_OK;
}

static sb_status open_merlin(sb_source *source, sb_error *err)
{
    acquisition a = {.source = source};
    source->format = "Merlin";
    SB_TRY(list_files(&a, err));
    SB_TRY(join_files(&a, err));
    if (a.hdr)
        SB_TRY(sb_source_add_file(source, a.hdr_path, err));
    find_shape(&a);
    return flag_gaps(&a, err);
}

const sb_format sb_merlin_format = {role, open_merlin};
