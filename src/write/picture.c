#include "write/picture.h"

#include <math.h>
#include <png.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "write/writers.h"

enum { SAMPLES = 16384, TAIL = SAMPLES / 1000 + 1, LONGEST_SIDE = 32768 };

/* Keeps the TAIL highest values seen, in falling order. */
static void keep_highest(float highest[TAIL], float value)
{
    for (int at = TAIL - 1; at >= 0 && value > highest[at]; at--) {
        if (at + 1 < TAIL)
            highest[at + 1] = highest[at];
        highest[at] = value;
    }
}

void sb_image_contrast(const sb_image *image, float *black, float *white)
{
    const size_t pixels = sb_area(image->size), samples = SB_MIN(pixels, SAMPLES);
    float highest[TAIL], lowest[TAIL]; /* the lowest are negated */
    for (int i = 0; i < TAIL; i++)
        highest[i] = lowest[i] = -INFINITY;
    size_t finite = 0;
    for (size_t i = 0; i < samples; i++) {
        /* A prime stride does not beat against a crystal's period. */
        const float value = image->values[pixels > SAMPLES ? i * 2654435761U % pixels : i];
        if (!isfinite(value))
            continue;
        keep_highest(highest, value);
        keep_highest(lowest, -value);
        finite++;
    }
    const size_t rank = -lowest[finite / 1000] < highest[finite / 1000] ? finite / 1000 : 0;
    *black = finite ? -lowest[rank] : 0;
    *white = finite ? highest[rank] : 0;
}

/* The ssb image is empty beyond its band, so black is set by the frequencies that hold something. */
void sb_spectrum_contrast(const sb_image *spectrum, float *black, float *white)
{
    sb_image_contrast(spectrum, black, white);
    *black = fmaxf(*black, *white - 12);
}

static void shade_row(const float *values, const int *columns, int count, float black, float gain, uint8_t *grey)
{
    for (int i = 0; i < count; i++) {
        const float level = (values[columns[i]] - black) * gain + 0.5F;
        const float above_black = level > 0 ? level : 0; /* NaN too is black */
        grey[i] = (uint8_t)(above_black < 255 ? above_black : 255);
    }
}

sb_status sb_picture_from(const sb_image *image, float black, float white, int least_side, sb_picture *picture,
                          sb_error *err)
{
    if (image->size[0] < 1 || image->size[1] < 1)
        return sb_fail(err, SB_BAD_OPTION, "the image has no pixels; give one that has");
    const bool scaled =
        image->pixel_A[0] > 0 && image->pixel_A[1] > 0 && isfinite(image->pixel_A[0] + image->pixel_A[1]);
    const double pixel[2] = {scaled ? image->pixel_A[0] : 1, scaled ? image->pixel_A[1] : 1};
    const double longer = fmax(image->size[0] * pixel[0], image->size[1] * pixel[1]);
    double side = fmax(fmax(fmin(pixel[0], pixel[1]), fmax(pixel[0], pixel[1]) / 4), longer / LONGEST_SIDE);
    side /= fmax(1, ceil(least_side * side / longer - 1e-9));
    *picture = (sb_picture){.pixel_A = scaled ? side : NAN};
    for (int axis = 0; axis < 2; axis++)
        picture->size[axis] = (int)fmax(1, round(image->size[axis] * pixel[axis] / side));

    const size_t height = (size_t)picture->size[0], width = (size_t)picture->size[1];
    int *columns = malloc(width * sizeof *columns);
    if (!columns || !(picture->grey = malloc(height * width))) {
        free(columns);
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for a picture; close other programs");
    }
    for (size_t i = 0; i < width; i++)
        columns[i] = (int)((2 * i + 1) * (size_t)image->size[1] / (2 * width));
    for (size_t i = 0; i < height; i++) {
        const size_t row = (2 * i + 1) * (size_t)image->size[0] / (2 * height);
        shade_row(image->values + row * (size_t)image->size[1], columns, (int)width, black,
                  white > black ? 255 / (white - black) : 0, picture->grey + i * width);
    }
    free(columns);
    return SB_OK;
}

static void leave_png(png_structp png, png_const_charp message)
{
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, png_const_charp message)
{
}

static void put_bytes(png_structp png, png_bytep data, size_t size)
{
    fwrite(data, 1, size, png_get_io_ptr(png));
}

/* The pixels are stored, not deflated: noisy images shrink little, and deflating takes longer than all other saving. */
static bool put_picture(png_structp png, png_infop info, FILE *stream, const sb_picture *picture)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_set_write_fn(png, stream, put_bytes, NULL);
    png_set_compression_level(png, 0);
    png_set_compression_buffer_size(png, 1 << 17);
    png_set_filter(png, 0, PNG_FILTER_NONE);
    png_set_IHDR(png, info, (png_uint_32)picture->size[1], (png_uint_32)picture->size[0], 8,
                 picture->palette ? PNG_COLOR_TYPE_PALETTE : PNG_COLOR_TYPE_GRAY, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (picture->palette) {
        png_set_PLTE(png, info, (png_const_colorp)picture->palette, 256);
        png_set_tRNS(png, info, (png_byte[]){0}, 1, NULL);
    }
    png_write_info(png, info);
    for (size_t row = 0; row < (size_t)picture->size[0]; row++)
        png_write_row(png, picture->grey + row * (size_t)picture->size[1]);
    png_write_end(png, NULL);
    return true;
}

sb_status sb_write_picture(FILE *stream, const void *picture, sb_error *err)
{
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, leave_png, ignore_warning);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    const bool written = info && put_picture(png, info, stream, picture);
    png_destroy_write_struct(&png, &info);
    return written ? SB_OK : sb_fail(err, SB_NO_MEMORY, "no memory is left for a PNG file; close other programs");
}

sb_status sb_smooth_picture(const sb_image *image, int least_side, double low_pass_A, float levels[2],
                            sb_picture *picture, sb_error *err)
{
    sb_image smooth = {0};
    if ((low_pass_A > 0 || SB_MAX(image->size[0], image->size[1]) < least_side) && sb_can_smooth(image))
        SB_TRY(sb_figure_smooth(image, least_side, fmax(0, low_pass_A), &smooth, err));
    const sb_image *shown = smooth.values ? &smooth : image;
    sb_image_contrast(low_pass_A > 0 ? shown : image, &levels[0], &levels[1]);
    const sb_status status = sb_picture_from(shown, levels[0], levels[1], least_side, picture, err);
    free((void *)smooth.values);
    return status;
}

sb_status sb_write_smooth_png(FILE *stream, const sb_image *image, double low_pass_A, sb_error *err)
{
    sb_picture picture;
    float levels[2];
    SB_TRY(sb_smooth_picture(image, 512, low_pass_A, levels, &picture, err));
    sb_draw_scale_bar(&picture);
    const sb_status status = sb_write_picture(stream, &picture, err);
    free(picture.grey);
    return status;
}

static sb_status write_png(FILE *stream, const void *image, sb_error *err)
{
    return sb_write_smooth_png(stream, image, 0, err);
}

sb_status sb_save_png(const sb_image *image, const sb_target *target, sb_error *err)
{
    return sb_write_to_file(write_png, image, target, err);
}

sb_status sb_encode_png(const sb_image *image, sb_bytes *bytes, sb_error *err)
{
    return sb_write_to_memory(write_png, image, bytes, err);
}
