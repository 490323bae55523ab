/* The formats that arrays and images are written in. Those that take `const void *` are sb_writers. */
#pragma once
#include "base/output.h"

enum { SB_NPY_HEADER_BYTES = 128 };

/* Ignores array->values, for callers that write them in pieces. */
void sb_npy_header(const sb_array *array, char header[SB_NPY_HEADER_BYTES]);
sb_status sb_write_npy(FILE *stream, const void *array, sb_error *err);
sb_status sb_write_tiff(FILE *stream, const void *image, sb_error *err);
sb_status sb_write_png(FILE *stream, const void *image, sb_error *err);
/* result.h5, from an sb_result. */
sb_status sb_write_result_h5(FILE *stream, const void *result, sb_error *err);
