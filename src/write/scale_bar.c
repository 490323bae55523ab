/* The scale bar, lettered with pen strokes so that it is smooth at any size and needs no font. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "write/picture.h"

/* A glyph is points "xy", in twelfths of a digit's height, with 'a' for 0 and y = 3 on the baseline. A space lifts the
 * pen. */
static const struct {
    char letter;
    int advance;
    const char *strokes;
} GLYPHS[] = {
    {'0', 10, "dpboalahbeddedgehhhlgoepdp"},
    {'1', 9, "bnepfpfd"},
    {'2', 10, "ambodpepgohmgkadhd"},
    {'5', 10, "gpbpajckekgjhhhggeedcdae"},
    {'n', 9, "alad aiblelfkgigd"},
    {'m', 13, "alad aibldlekfifd figliljkkikd"},
    {'.', 5, "bdbe"},
    {' ', 5, ""},
};

typedef struct {
    sb_picture *picture;
    double origin[2]; /* of the next glyph: its baseline's row and its left column */
    double unit_px;
} pen;

/* Moves the pixels of a box towards a grey level, as far as the picture reaches. */
static void blend_box(sb_picture *picture, const double corner[2], const double size[2], int level, int percent)
{
    const long top = lround(corner[0]), left = lround(corner[1]);
    for (long row = SB_MAX(top, 0); row < SB_MIN(top + lround(size[0]), picture->size[0]); row++)
        for (long column = SB_MAX(left, 0); column < SB_MIN(left + lround(size[1]), picture->size[1]); column++) {
            uint8_t *grey = &picture->grey[row * picture->size[1] + column];
            *grey = (uint8_t)((*grey * (100 - percent) + level * percent) / 100);
        }
}

static void draw_stroke(const pen *p, const char *from, const char *to)
{
    const double radius = 0.75 * p->unit_px;
    const double start[2] = {p->origin[0] - (from[1] - 'd') * p->unit_px, p->origin[1] + (from[0] - 'a') * p->unit_px};
    const double run[2] = {(from[1] - to[1]) * p->unit_px, (to[0] - from[0]) * p->unit_px};
    int first[2], last[2];
    for (int axis = 0; axis < 2; axis++) {
        first[axis] = (int)fmax(0, start[axis] + fmin(run[axis], 0) - radius - 1);
        last[axis] = (int)fmin(p->picture->size[axis] - 1, start[axis] + fmax(run[axis], 0) + radius + 1);
    }
    for (int row = first[0]; row <= last[0]; row++)
        for (int column = first[1]; column <= last[1]; column++) {
            const double y = row - start[0], x = column - start[1];
            const double along = fmin(1, fmax(0, (y * run[0] + x * run[1]) / (run[0] * run[0] + run[1] * run[1])));
            const double cover = fmin(1, radius + 0.5 - hypot(y - along * run[0], x - along * run[1]));
            uint8_t *grey = &p->picture->grey[(size_t)row * (size_t)p->picture->size[1] + (size_t)column];
            *grey = (uint8_t)fmax(*grey, 255 * cover);
        }
}

static size_t glyph_of(char letter)
{
    size_t index = 0;
    while (index + 1 < SB_COUNT(GLYPHS) && GLYPHS[index].letter != letter)
        index++;
    return index;
}

static void draw_text(pen *p, const char *text)
{
    for (; *text; text++) {
        for (const char *point = GLYPHS[glyph_of(*text)].strokes; *point && point[2]; point += point[2] == ' ' ? 3 : 2)
            if (point[2] != ' ')
                draw_stroke(p, point, point + 2);
        p->origin[1] += GLYPHS[glyph_of(*text)].advance * p->unit_px;
    }
}

/* The longest length of 1, 2 or 5 times a power of ten within `most_A`, and its label. Every bar is in nanometres, as
 * the TIFF files' pixels are. */
static double round_length_A(double most_A, char *label, size_t label_bytes)
{
    static const char ZEROS[] = "00000000";
    const int decade = (int)fmin(8, fmax(-3, floor(log10(most_A / 10))));
    const double leading = most_A / 10 / pow(10, decade);
    const int digit = leading >= 5 ? 5 : leading >= 2 ? 2 : 1;
    if (decade < 0)
        snprintf(label, label_bytes, "0.%.*s%d nm", -decade - 1, ZEROS, digit);
    else
        snprintf(label, label_bytes, "%d%.*s nm", digit, decade, ZEROS);
    return 10 * digit * pow(10, decade);
}

void sb_draw_scale_bar(sb_picture *picture)
{
    if (isnan(picture->pixel_A))
        return;
    char label[16];
    const double bar_px =
        round_length_A(0.3 * picture->size[1] * picture->pixel_A, label, sizeof label) / picture->pixel_A;
    const double unit = fmax(1, fmin(picture->size[1] / 400.0, picture->size[0] / 120.0));
    double text_px = -3 * unit;
    for (const char *letter = label; *letter; letter++)
        text_px += GLYPHS[glyph_of(*letter)].advance * unit;
    const double plate[2] = {32 * unit, fmax(bar_px, text_px) + 12 * unit};
    const double corner[2] = {picture->size[0] - plate[0] - 6 * unit, 6 * unit}, middle = corner[1] + plate[1] / 2;
    blend_box(picture, corner, plate, 0, 70);
    blend_box(picture, (double[]){corner[0] + 23 * unit, middle - bar_px / 2}, (double[]){4 * unit, bar_px}, 255, 100);
    draw_text(&(pen){picture, {corner[0] + 17 * unit, middle - text_px / 2}, unit}, label);
}
