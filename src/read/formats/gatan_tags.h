/* The tree of tags in a Gatan DM3 or DM4 file. */
#pragma once
#include "base/input.h"

typedef struct {
    const char *path; /* like "ImageList/1/ImageData/Data": an entry without a name has its number */
    double number;    /* NaN unless it is one number */
    const char *text; /* a short array of 16-bit units or a string, as UTF-8; otherwise "" */
    uint64_t offset, bytes;
    bool big_endian;
} sb_dm_tag;

/* Visits each value in the order of the file, without reading large ones. */
sb_status sb_dm_walk(const sb_input *file, void (*visit)(void *user, const sb_dm_tag *tag), void *user, sb_error *err);
