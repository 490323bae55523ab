/* A TIFF stack: a page for each frame. libtiff finds the pages, and decodes those that are not plain bytes. */
#include <libdeflate.h>
#include <stdio.h>
#include <string.h>

#include "read/formats/tiff_description.h"
#include "read/formats/tiff_file.h"

enum { MOST_BLOCK_BYTES = 1 << 30 };
/* LZW and Deflate reach about a thousand to one on empty frames, and Zstandard thirty times that. */
static const uint64_t MOST_COMPRESSION = 1 << 20;

bool sb_tiff_has_signature(const sb_input *file)
{
    static const char *const SIGNATURES[] = {"II*\0", "MM\0*", "II+\0", "MM\0+"};
    for (size_t i = 0; i < SB_COUNT(SIGNATURES); i++)
        if (memcmp(file->head, SIGNATURES[i], 4) == 0)
            return true;
    return false;
}

static const char *description_of(TIFF *tiff)
{
    const char *text = NULL;
    return TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &text) && text ? text : "";
}

/* A single image, such as the survey image beside a scan, stands for no scan. Nor do our own stacks of phase images,
 * whose description starts as no other writer's does. */
static sb_file_role role(const sb_input *file)
{
    static const char RESULT[] = "ImageJ=1.11a\nunit=nm\nimages=";
    TIFF *tiff = NULL;
    if (!sb_tiff_has_signature(file) || sb_tiff_open(file, &tiff, NULL) != SB_OK)
        return SB_FILE_OTHER;
    const bool is_stack = !TIFFLastDirectory(tiff) || sb_tiff_describe(description_of(tiff)).frames > 1;
    const bool is_result = strncmp(description_of(tiff), RESULT, strlen(RESULT)) == 0;
    TIFFClose(tiff);
    return is_stack && !is_result ? SB_FILE_SCAN : SB_FILE_OTHER;
}

/* What all pages must share. */
typedef struct {
    uint32_t rows, columns;
    uint16_t bits, number_format, planes, planar;
} page_layout;

static page_layout layout_of(TIFF *tiff)
{
    page_layout l = {0};
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &l.rows);
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &l.columns);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_BITSPERSAMPLE, &l.bits);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLEFORMAT, &l.number_format);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLESPERPIXEL, &l.planes);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_PLANARCONFIG, &l.planar);
    return l;
}

static bool has_layout(TIFF *tiff, const page_layout *wanted)
{
    const page_layout own = layout_of(tiff);
    return memcmp(&own, wanted, sizeof own) == 0;
}

/* Debian's libtiff decodes JBIG with a library that the wheel cannot carry; it is for faxes. */
static bool can_decode(TIFF *tiff)
{
    uint16_t compression = COMPRESSION_NONE;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_COMPRESSION, &compression);
    return compression != COMPRESSION_JBIG && TIFFIsCODECConfigured(compression);
}

typedef struct {
    sb_frames stack;
    sb_source *source;
    page_layout layout;
    uint64_t *directories; /* each page's place in the file */
    size_t pages, room;
    uint64_t first_offset, stride; /* of the pages' values, while `plain` */
    bool plain;                    /* uncompressed, and evenly spaced */
    /* libtiff walks over all pages when a fresh handle first jumps to one, so handles are kept between reads. */
    _Atomic(TIFF *) spare_handles[SB_SPARE_BUFFERS];
} paged;

static void close_spare_handles(void *user)
{
    paged *p = user;
    for (size_t i = 0; i < SB_COUNT(p->spare_handles); i++)
        if (p->spare_handles[i])
            TIFFClose(p->spare_handles[i]);
}

/* Copies a decoded strip or tile, whose corner and size are given, into the frame. */
static void place_block(const paged *p, const uint8_t *block, const uint32_t corner[2], const uint32_t size[2],
                        uint8_t *frame)
{
    const page_layout *l = &p->layout;
    const size_t bytes = sb_type_bytes(p->stack.type), row_bytes = sb_div_up((size_t)size[1] * l->bits, 8);
    const size_t columns = SB_MIN(size[1], l->columns - corner[1]);
    for (size_t row = 0; row < SB_MIN(size[0], l->rows - corner[0]); row++, block += row_bytes) {
        uint8_t *out = frame + ((corner[0] + row) * l->columns + corner[1]) * bytes;
        if (l->bits > 1)
            memcpy(out, block, columns * bytes);
        for (size_t column = 0; l->bits == 1 && column < columns; column++)
            out[column] = block[column / 8] >> (7 - column % 8) & 1;
    }
}

/* libtiff stops once it has the values, so it never sees Deflate's checksum. `block` is overwritten. */
static sb_status check_deflate(const paged *p, TIFF *tiff, uint32_t number, void *block, size_t room, sb_error *err)
{
    uint16_t compression = COMPRESSION_NONE;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_COMPRESSION, &compression);
    if (compression != COMPRESSION_ADOBE_DEFLATE && compression != COMPRESSION_DEFLATE)
        return SB_OK;
    size_t bytes = SB_MIN(TIFFGetStrileByteCount(tiff, number), p->source->file.bytes);
    void *stored = sb_source_borrow(p->source, bytes, err);
    if (!stored)
        return SB_NO_MEMORY;
    struct libdeflate_decompressor *decoder = libdeflate_alloc_decompressor();
    const bool sound = decoder && sb_tiff_fetch(tiff, TIFFGetStrileOffset(tiff, number), bytes, stored) &&
                       libdeflate_zlib_decompress(decoder, stored, bytes, block, room, &bytes) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(decoder);
    return sb_source_give_back(p->source, stored, sound ? SB_OK : SB_BAD_INPUT);
}

static sb_status decode_plane(const paged *p, TIFF *tiff, uint16_t plane, uint8_t *frame, sb_error *err)
{
    const page_layout *l = &p->layout;
    const bool tiled = TIFFIsTiled(tiff);
    uint32_t size[2] = {0, l->columns};
    TIFFGetFieldDefaulted(tiff, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, &size[0]);
    if (tiled)
        TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &size[1]);
    else
        size[0] = SB_MIN(size[0], l->rows);
    const uint64_t row_bytes = sb_div_up((size_t)size[1] * l->bits, 8), room = sb_times(size[0], row_bytes);
    if (room == 0 || room > MOST_BLOCK_BYTES)
        return SB_BAD_INPUT;
    uint8_t *block = sb_source_borrow(p->source, room, err);
    if (!block)
        return SB_NO_MEMORY;
    for (uint32_t top = 0; top < l->rows; top += size[0])
        for (uint32_t left = 0; left < l->columns; left += size[1]) {
            const tmsize_t wanted = (tmsize_t)(tiled ? room : SB_MIN(size[0], l->rows - top) * row_bytes);
            const uint32_t number =
                tiled ? TIFFComputeTile(tiff, left, top, 0, plane) : TIFFComputeStrip(tiff, top, plane);
            sb_status status = check_deflate(p, tiff, number, block, room, err);
            if (status == SB_OK &&
                (tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(tiff, number, block, wanted) != wanted)
                status = SB_BAD_INPUT;
            if (status != SB_OK)
                return sb_source_give_back(p->source, block, status);
            place_block(p, block, (uint32_t[]){top, left}, size, frame);
        }
    return sb_source_give_back(p->source, block, SB_OK);
}

static sb_status read_frames(sb_frames *stack, size_t first, size_t frames, void *out, sb_error *err)
{
    paged *p = (paged *)stack;
    const char *path = p->source->file.path;
    TIFF *tiff = NULL;
    for (size_t i = 0; i < SB_COUNT(p->spare_handles) && !tiff; i++)
        tiff = atomic_exchange(&p->spare_handles[i], NULL);
    sb_status status = tiff ? SB_OK : sb_tiff_open(&p->source->file, &tiff, err);
    for (size_t i = 0; i < frames && status == SB_OK; i++) {
        const size_t page = (first + i) / p->layout.planes;
        const bool found =
            TIFFSetSubDirectory(tiff, p->directories[page]) && has_layout(tiff, &p->layout) && can_decode(tiff);
        status = found ? decode_plane(p, tiff, (first + i) % p->layout.planes,
                                      (uint8_t *)out + i * sb_frame_bytes(stack), err)
                       : SB_BAD_INPUT;
        if (status == SB_BAD_INPUT)
            sb_explain(err, "%s is damaged: its page %zu does not decode; copy it again", path, page + 1);
    }
    for (size_t i = 0; i < SB_COUNT(p->spare_handles) && tiff && status == SB_OK; i++)
        tiff = atomic_exchange(&p->spare_handles[i], tiff);
    if (tiff)
        TIFFClose(tiff);
    return status;
}

/* False if some of the page lies past the file's end. *offset is 0 unless its values are one run of plain bytes. */
static bool locate_values(const paged *p, TIFF *tiff, uint64_t *offset)
{
    const uint64_t file_bytes = p->source->file.bytes;
    const uint32_t blocks = TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    uint16_t compression = 0, fill_order = 0;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_COMPRESSION, &compression);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_FILLORDER, &fill_order);
    const uint64_t first = TIFFGetStrileOffset(tiff, 0);
    bool plain =
        compression == COMPRESSION_NONE && fill_order == FILLORDER_MSB2LSB && !TIFFIsTiled(tiff) && p->layout.bits > 1;
    uint64_t total = 0;
    for (uint32_t block = 0; block < blocks; block++) {
        const uint64_t start = TIFFGetStrileOffset(tiff, block), bytes = TIFFGetStrileByteCount(tiff, block);
        if (start == 0 || bytes == 0 || start > file_bytes || bytes > file_bytes - start)
            return false;
        plain &= start == first + total;
        total += bytes;
    }
    *offset = plain && total == p->layout.planes * sb_frame_bytes(&p->stack) ? first : 0;
    return true;
}

static sb_status add_page(paged *p, TIFF *tiff, uint64_t offset, sb_error *err)
{
    if (p->pages == p->room) {
        uint64_t *more = NULL;
        SB_NEW_IN(more, &p->source->scope, p->room = 2 * p->room + 64, "the file's index", err);
        for (size_t i = 0; i < p->pages; i++)
            more[i] = p->directories[i];
        p->directories = more;
    }
    const uint64_t page_bytes = p->layout.planes * sb_frame_bytes(&p->stack);
    if (p->pages == 0) {
        p->first_offset = offset;
        p->stride = page_bytes;
    } else if (p->pages == 1 && p->layout.planes == 1 && offset >= p->first_offset + page_bytes) {
        p->stride = offset - p->first_offset;
    }
    p->plain &= offset && offset == p->first_offset + p->pages * p->stride;
    p->directories[p->pages++] = TIFFCurrentDirOffset(tiff);
    return SB_OK;
}

/* *ended is false if the chain of pages breaks off. */
static sb_status list_pages(paged *p, TIFF *tiff, bool *ended, sb_error *err)
{
    const char *path = p->source->file.path;
    for (size_t number = 1;; number++) {
        uint32_t kind = 0;
        uint64_t offset = 0;
        TIFFGetFieldDefaulted(tiff, TIFFTAG_SUBFILETYPE, &kind);
        const bool is_thumbnail = kind & FILETYPE_REDUCEDIMAGE && !has_layout(tiff, &p->layout);
        if (!is_thumbnail && !has_layout(tiff, &p->layout))
            return sb_fail(err, SB_BAD_INPUT,
                           "page %zu of %s differs from the first in size or type; save only the frames", number, path);
        if (!is_thumbnail && !can_decode(tiff))
            return sb_fail(err, SB_BAD_INPUT,
                           "%s has a compression that sideband lacks; save it with Deflate, LZW or none", path);
        if (!is_thumbnail && !locate_values(p, tiff, &offset))
            return SB_OK;
        SB_TRY(is_thumbnail ? SB_OK : add_page(p, tiff, offset, err));
        SB_TRY(number % 1024 ? SB_OK : sb_poll(p->source->scope.host, err));
        if ((*ended = TIFFLastDirectory(tiff)) || !TIFFReadDirectory(tiff))
            return SB_OK;
    }
}

static sb_status take_type(const paged *p, const sb_tiff_description *d, sb_stored_type *type, sb_error *err)
{
    const page_layout *l = &p->layout;
    const char *path = p->source->file.path;
    /* tifffile has stored an axis of three or four as the planes of a colour image. */
    if (l->planes != 1 && (l->planes == 0 || l->planar != PLANARCONFIG_SEPARATE || !d->shape_is_whole))
        return sb_fail(err, SB_BAD_INPUT, "%s holds colour images; save the frames in grey", path);
    if (l->rows - 1 >= SB_MOST_DETECTOR_SIDE || l->columns - 1 >= SB_MOST_DETECTOR_SIDE)
        return sb_fail(err, SB_BAD_INPUT, "%s has pages of %u x %u, outside the limits of 1 to %d a side", path,
                       l->rows, l->columns, SB_MOST_DETECTOR_SIDE);
    const char *kind = l->number_format == SAMPLEFORMAT_UINT     ? "uint"
                       : l->number_format == SAMPLEFORMAT_INT    ? "int"
                       : l->number_format == SAMPLEFORMAT_IEEEFP ? "float"
                                                                 : "complex";
    char name[32];
    snprintf(name, sizeof name, "%s%d", kind, l->bits == 1 ? 8 : l->bits);
    if (sb_parse_stored_type(type, name, NULL) != SB_OK)
        return sb_fail(err, SB_BAD_INPUT, "%s holds %s values; save integers or real numbers of 8, 16, 32 or 64 bits",
                       path, name);
    return SB_OK;
}

static sb_status take_stack(sb_source *source, TIFF *tiff, sb_error *err)
{
    const sb_input *file = &source->file;
    paged *p = NULL;
    SB_NEW_IN(p, &source->scope, 1, "a reader", err);
    *p = (paged){.source = source, .layout = layout_of(tiff), .plain = true};
    SB_TRY(sb_source_on_close(source, close_spare_handles, p, err));
    sb_tiff_description description = sb_tiff_describe(description_of(tiff));
    sb_flat_layout flat = {.size = {(int)p->layout.rows, (int)p->layout.columns}};
    SB_TRY(take_type(p, &description, &flat.type, err));
    p->stack =
        (sb_frames){.size = {flat.size[0], flat.size[1]}, .type = sb_carrier_type(flat.type), .read = read_frames};
    bool ended = false;
    SB_TRY(list_pages(p, tiff, &ended, err));
    p->stack.count = p->pages * p->layout.planes;
    if (sb_times(p->stack.count, sb_frame_bytes(&p->stack)) > sb_times(file->bytes, MOST_COMPRESSION))
        return sb_fail(err, SB_BAD_INPUT, "%s claims more values than it can hold; its header is damaged", file->path);
    /* Past 4 GiB, ImageJ lists only the first page, and the others' values follow it. */
    const bool unlisted = p->pages == 1 && p->plain && (ended || description.shape_is_whole);
    if (ended && p->stack.count == 1 && description.frames <= 1)
        return sb_fail(err, SB_BAD_INPUT, "%s holds one image; a scan is a stack with a page for each position",
                       file->path);
    SB_TRY(sb_tiff_take_shape(source, &description, flat.size, p->stack.count, err));
    const size_t needed = source->planned ? sb_series_frames_needed(source) : p->stack.count;
    if (!unlisted || !source->planned) {
        if (source->planned ? p->stack.count < needed : !ended)
            sb_source_lacks(source, "%s is cut short", file->path);
        p->stack.count = SB_MIN(p->stack.count, needed);
    }
    source->stack = &p->stack;
    if (p->plain && p->pages) {
        flat.offset = p->first_offset;
        flat.gap_bytes = p->stride - p->layout.planes * sb_frame_bytes(&p->stack);
        flat.type.big_endian = TIFFIsBigEndian(tiff);
        SB_TRY(sb_frames_flat(source, file, &flat, unlisted ? needed : p->stack.count, &source->stack, err));
    } else if (flat.type.half) {
        SB_TRY(sb_frames_widened(&source->scope, &source->stack, err));
    }
    return sb_series_take_scan(source, err);
}

static sb_status open_stack(sb_source *source, sb_error *err)
{
    TIFF *tiff = NULL;
    source->format = "TIFF";
    SB_TRY(sb_tiff_open(&source->file, &tiff, err));
    const sb_status status = take_stack(source, tiff, err);
    TIFFClose(tiff);
    return status;
}

const sb_format sb_tiff_format = {role, open_stack};
