#include "read/formats/tiff_description.h"

#include <string.h>

static void add_axis(sb_tiff_description *d, double length)
{
    if (length >= 1 && length <= SB_MOST_FRAMES && d->rank < SB_MOST_AXES)
        d->shape[d->rank++] = (uint64_t)length;
}

/* A hyperstack's channels run fastest, then its slices, then its frames. */
static void read_imagej(const char *text, sb_tiff_description *d)
{
    static const char *const KEYS[] = {"frames", "slices", "channels"};
    for (size_t i = 0; i < SB_COUNT(KEYS); i++)
        if (sb_text_number(text, KEYS[i]) > 1)
            add_axis(d, sb_text_number(text, KEYS[i]));
    if (d->rank == 0)
        add_axis(d, sb_text_number(text, "images"));
    add_axis(d, 1);
    add_axis(d, 1);
}

static void read_tifffile(const char *text, sb_tiff_description *d)
{
    json_t *all = json_loads(text, 0, NULL);
    const json_t *shape = json_object_get(all, "shape");
    for (size_t i = 0; i < json_array_size(shape); i++)
        add_axis(d, json_number_value(json_array_get(shape, i)));
    json_decref(all);
    d->shape_is_whole = d->rank > 2;
}

sb_tiff_description sb_tiff_describe(const char *text)
{
    sb_tiff_description d = {0};
    if (strncmp(text, "ImageJ=", strlen("ImageJ=")) == 0)
        read_imagej(text, &d);
    else
        read_tifffile(text, &d);
    d.frames = d.rank > 2;
    for (int axis = 0; axis < d.rank - 2; axis++)
        d.frames = sb_times(d.frames, d.shape[axis]);
    return d;
}

sb_status sb_tiff_take_shape(sb_source *source, sb_tiff_description *d, const int size[2], size_t frames, sb_error *err)
{
    if (d->frames == 0 || d->frames < frames) /* pages that were appended later are not described */
        return SB_OK;
    uint64_t *page = d->shape + d->rank - 2;
    if (d->shape_is_whole && (page[0] != (uint64_t)size[0] || page[1] != (uint64_t)size[1]))
        return SB_OK;
    page[0] = (uint64_t)size[0];
    page[1] = (uint64_t)size[1];
    SB_TRY(sb_source_array(source, d->rank, d->shape, err));
    const size_t *taken = source->shape + source->rank - 2;
    if (taken[0] != page[0] || taken[1] != page[1])
        return sb_fail(err, SB_BAD_INPUT, "the pages of %s are not the last two axes of one scan; save that scan alone",
                       source->file.path);
    return SB_OK;
}
