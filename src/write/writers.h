/* The formats that arrays and images are written in. Those that take `const void *` are sb_writers. */
#pragma once
#include "base/output.h"
#include "base/spool.h"

enum { SB_NPY_HEADER_BYTES = 128 };

/* Ignores array->values, for callers that write them in pieces. */
void sb_npy_header(const sb_array *array, char header[SB_NPY_HEADER_BYTES]);
sb_status sb_write_tiff(FILE *stream, const void *image, sb_error *err);
/* The same with the pages from a spool, in place of the image's values. */
sb_status sb_write_tiff_pages(FILE *stream, const sb_image *image, const sb_spool *spool, sb_error *err);
bool sb_fits_in_tiff(const int size[2], size_t pages);
/* result.h5, from an sb_result. */
sb_status sb_write_result_h5(FILE *stream, const void *result, sb_error *err);
