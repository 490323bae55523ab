/* How a narrow matrix lies in memory. Shared with GPU code, so it holds only 4-byte fields. */
#ifndef SB_MATH_NARROW_LAYOUT_H
#define SB_MATH_NARROW_LAYOUT_H

typedef struct {
    int format; /* of math/narrow.h */
    int rows, columns;
    unsigned row_bytes;
    int block_rows, block_columns; /* that share a scale: from 1 to the matrix's own */
    int scale_columns;
} sb_layout;

/* The GPU kernels' shapes, which their launches must know. */
enum {
    SB_NARROW_RUN = 16,          /* values that a thread decodes at once */
    SB_NARROW_ROW_THREADS = 128, /* in a group of the kernels for few rows */
    SB_NARROW_ROW_OUTPUTS = 4,   /* rows of weights that such a group takes */
};

#endif
