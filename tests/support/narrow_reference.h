/* Narrow matrices and their products in plain doubles. */
#pragma once
#include "support/devices.h"
#include "support/reference.h"

enum { F32 = SB_NARROW_FLOAT32, F16, E4M3, E5M2, I8, I4 };
static const int BITS[] = {32, 16, 8, 8, 8, 4}, LARGEST_CODE[] = {0, 0x7bff, 0x7e, 0x7b, 127, 7};
static const size_t BLOCKS[][2] = {{0, 0}, {1, 0}, {1, 128}, {5, 32}, {3, 7}, {0, 16}, {128, 128}};

/* From the formats' specifications. */
double value_of(int format, unsigned code);
unsigned code_at(const sb_narrow_matrix *m, size_t row, size_t column);
size_t block_at(const sb_narrow_matrix *m, size_t row, size_t column);
/* Any finite codes. Arrays have their exact sizes, so that a sanitizer sees a read past them. */
sb_narrow_matrix random_matrix(int format, size_t rows, size_t columns, const size_t block[2], uint64_t *seed);
void free_matrix(sb_narrow_matrix *m);
/* `flags` picks the bias, SiLU, the residual, the residual in place, and resident weights. */
void check_product(sb_context *context, const sb_narrow_matrix *a, const sb_narrow_matrix *b, uint64_t flags);
/* The products decode in their own way, so each code goes through them too. NaN must stay in its own output. */
void multiply_every_code(sb_context *context);
/* Lends the device to a context that must use it. */
void in_context(sb_device *device, void (*check)(sb_context *context));
