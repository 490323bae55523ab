/* Opens a file for libtiff, which then neither prints, nor maps it, nor shares a place in it with a forked child. */
#pragma once
#include <tiffio.h>

#include "base/input.h"

/* At its first page. The caller closes *tiff with TIFFClose(). */
sb_status sb_tiff_open(const sb_input *file, TIFF **tiff, sb_error *err);
/* Stored bytes, undecoded. */
bool sb_tiff_fetch(TIFF *tiff, uint64_t offset, size_t bytes, void *out);
