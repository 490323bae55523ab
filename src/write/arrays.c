/* NumPy's .npy and float TIFF: each is a short header before the values as they lie in memory. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/image_list.h"
#include "base/numbers.h"
#include "write/writers.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the headers declare little-endian values");

void sb_npy_header(const sb_array *array, char header[SB_NPY_HEADER_BYTES])
{
    static const char START[] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, SB_NPY_HEADER_BYTES - 10, 0};
    const char kind = array->type <= SB_UINT64 ? 'u' : array->type <= SB_INT64 ? 'i' : 'f';
    size_t at = sizeof START;
    memcpy(header, START, at);
    at += (size_t)snprintf(header + at, SB_NPY_HEADER_BYTES - at,
                           "{'descr': '<%c%zu', 'fortran_order': False, 'shape': (", kind, sb_type_bytes(array->type));
    for (int axis = 0; axis < array->dimensions; axis++)
        at += (size_t)snprintf(header + at, SB_NPY_HEADER_BYTES - at, "%d, ", array->size[axis]);
    memset(header + at, ' ', SB_NPY_HEADER_BYTES - at);
    header[at] = ')';
    header[at + 1] = '}';
    header[SB_NPY_HEADER_BYTES - 1] = '\n';
}

static sb_status write_npy(FILE *stream, const void *subject, sb_error *err)
{
    const sb_array *array = subject;
    if (array->dimensions < 1 || array->dimensions > 4 || array->type > SB_FLOAT64)
        return sb_fail(err, SB_BAD_OPTION, "give an array of a known type with 1 to 4 dimensions");
    size_t items = 1;
    for (int axis = 0; axis < array->dimensions; axis++) {
        if (array->size[axis] < 0)
            return sb_fail(err, SB_BAD_OPTION, "the array's size is negative; give sizes from 0 up");
        items *= (size_t)array->size[axis];
    }
    char header[SB_NPY_HEADER_BYTES];
    sb_npy_header(array, header);
    fwrite(header, 1, sizeof header, stream);
    fwrite(array->values, sb_type_bytes(array->type), items, stream);
    return SB_OK;
}

/* One uncompressed strip needs none of libtiff, whose codecs every command would otherwise load as it starts. */
enum { ASCII = 2, SHORT = 3, LONG = 4, RATIONAL = 5, TIFF_FIELDS = 14, STRIP_FIELD = 6 };

typedef struct {
    uint16_t tag, type;
    uint32_t count, value;
} tiff_field;

typedef struct {
    char order[2];
    uint16_t magic;
    uint32_t directory_at;
    uint32_t per_nm[2][2];
    char description[102];
    uint16_t field_count; /* the directory starts here */
    tiff_field fields[TIFF_FIELDS];
    uint32_t next_directory_at;
} tiff_header;

_Static_assert(sizeof(tiff_header) == 132 + 12 * TIFF_FIELDS, "the header has no padding");

static void to_fraction(double value, uint32_t fraction[2])
{
    const double denominator = floor(4e9 / fmax(value, 1));
    fraction[0] = (uint32_t)lround(value * denominator);
    fraction[1] = (uint32_t)denominator;
}

static void describe_for_imagej(const sb_image *image, bool scaled, char *text, size_t room)
{
    int used = snprintf(text, room, "ImageJ=1.11a\n%s", scaled ? "unit=nm\n" : "");
    if (image->slices > 1)
        used += snprintf(text + used, room - (size_t)used, "images=%d\nslices=%d\n", image->slices, image->slices);
    if (image->slices > 1 && scaled && image->slice_A > 0) /* as a whole number, since a locale may print a comma */
        snprintf(text + used, room - (size_t)used, "spacing=%llde-9\n", llround(1e8 * image->slice_A));
}

/* ImageJ wants a stack's values in one piece, so the directories of the later pages follow them all. */
enum { DIRECTORY_BYTES = sizeof(tiff_header) - offsetof(tiff_header, field_count) };

static sb_status copy_pages(FILE *stream, const sb_spool *spool, sb_error *err)
{
    float *page = malloc(spool->pixels * sizeof *page);
    sb_status status =
        page ? SB_OK : sb_fail(err, SB_NO_MEMORY, "no memory is left for a TIFF file; close other programs");
    for (size_t index = 0; index < spool->count && status == SB_OK; index++)
        if ((status = sb_spool_get(spool, index, page, err)) == SB_OK)
            fwrite(page, sizeof *page, spool->pixels, stream);
    free(page);
    return status;
}

static sb_status write_pages(FILE *stream, tiff_header *header, const sb_image *image, const sb_spool *spool,
                             sb_error *err)
{
    const uint32_t pages = (uint32_t)SB_MAX(image->slices, 1), page_bytes = 4 * (uint32_t)sb_area(image->size);
    const uint32_t directories_at = (uint32_t)sizeof *header + pages * page_bytes;
    header->next_directory_at = pages > 1 ? directories_at : 0;
    fwrite(header, sizeof *header, 1, stream);
    if (spool)
        SB_TRY(copy_pages(stream, spool, err));
    else
        fwrite(image->values, page_bytes, pages, stream);
    for (uint32_t page = 1; page < pages; page++) {
        header->fields[STRIP_FIELD].value += page_bytes;
        header->next_directory_at = page + 1 < pages ? directories_at + page * DIRECTORY_BYTES : 0;
        fwrite((const char *)header + offsetof(tiff_header, field_count), DIRECTORY_BYTES, 1, stream);
    }
    return SB_OK;
}

bool sb_fits_in_tiff(const int size[2], size_t pages)
{
    return size[0] > 0 && size[1] > 0 && (4.0 * size[0] * size[1] + sizeof(tiff_header)) * (double)pages <= UINT32_MAX;
}

sb_status sb_write_tiff(FILE *stream, const void *image, sb_error *err)
{
    return sb_write_tiff_pages(stream, image, NULL, err);
}

sb_status sb_write_tiff_pages(FILE *stream, const sb_image *image, const sb_spool *spool, sb_error *err)
{
    const int pages = SB_MAX(image->slices, 1);
    if (!sb_fits_in_tiff(image->size, (size_t)pages))
        return sb_fail(err, SB_BAD_OPTION,
                       "a TIFF file holds 1 pixel to 4 GiB, not %d of %d x %d pixels; change --upsample", pages,
                       image->size[0], image->size[1]);
    const bool scaled = image->pixel_A[0] > 1e-8 && image->pixel_A[1] > 1e-8;
    char description[sizeof((tiff_header *)NULL)->description];
    describe_for_imagej(image, scaled, description, sizeof description);
    const uint32_t rows = (uint32_t)image->size[0], columns = (uint32_t)image->size[1];
    tiff_header header = {
        .order = {'I', 'I'},
        .magic = 42,
        .directory_at = offsetof(tiff_header, field_count),
        .field_count = TIFF_FIELDS,
        .fields =
            {
                {256, LONG, 1, columns},
                {257, LONG, 1, rows},
                {258, SHORT, 1, 32}, /* bits a sample */
                {259, SHORT, 1, 1},  /* not compressed */
                {262, SHORT, 1, 1},  /* zero is black */
                {270, ASCII, (uint32_t)strlen(description) + 1, offsetof(tiff_header, description)},
                {273, LONG, 1, sizeof header},      /* where the strip starts */
                {277, SHORT, 1, 1},                 /* samples a pixel */
                {278, LONG, 1, rows},               /* rows a strip */
                {279, LONG, 1, 4 * rows * columns}, /* the strip's bytes */
                {282, RATIONAL, 1, offsetof(tiff_header, per_nm[1])},
                {283, RATIONAL, 1, offsetof(tiff_header, per_nm[0])},
                {296, SHORT, 1, 1}, /* neither inches nor centimetres */
                {339, SHORT, 1, 3}, /* floating point */
            },
    };
    snprintf(header.description, sizeof header.description, "%s", description);
    for (int axis = 0; axis < 2; axis++)
        to_fraction(scaled ? 10 / image->pixel_A[axis] : 1, header.per_nm[axis]);
    return write_pages(stream, &header, image, spool, err);
}

sb_status sb_save_npy(const sb_array *array, const sb_target *target, sb_error *err)
{
    return sb_write_to_file(write_npy, array, target, err);
}

sb_status sb_encode_npy(const sb_array *array, sb_bytes *bytes, sb_error *err)
{
    return sb_write_to_memory(write_npy, array, bytes, err);
}

sb_status sb_save_tiff(const sb_image *image, const sb_target *target, sb_error *err)
{
    return sb_write_to_file(sb_write_tiff, image, target, err);
}

sb_status sb_encode_tiff(const sb_image *image, sb_bytes *bytes, sb_error *err)
{
    return sb_write_to_memory(sb_write_tiff, image, bytes, err);
}
