/* The shape that tifffile and ImageJ write into the description of a stack's first page. */
#pragma once
#include "read/source.h"

typedef struct {
    int rank;
    uint64_t shape[SB_MOST_AXES]; /* with the page's two axes last */
    bool shape_is_whole;          /* tifffile's; ImageJ leaves the page's axes open */
    uint64_t frames;              /* 0 if there is no shape */
} sb_tiff_description;

sb_tiff_description sb_tiff_describe(const char *text);
/* Takes the described shape, unless it belies the frames that were found. */
sb_status sb_tiff_take_shape(sb_source *source, sb_tiff_description *description, const int size[2], size_t frames,
                             sb_error *err);
