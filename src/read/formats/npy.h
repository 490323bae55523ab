/* The header of a NumPy .npy file. */
#pragma once
#include "base/input.h"

enum { SB_NPY_MOST_AXES = 8 };

/* Ends the header of a scan whose shape was guessed. To Python it is a comment. */
#define SB_NPY_GUESS_MARK "# scan shape guessed"

typedef struct {
    int rank;
    uint64_t shape[SB_NPY_MOST_AXES]; /* as NumPy gives it, and not yet checked against the file's size */
    uint64_t offset;                  /* of the values */
    bool fortran, shape_is_guess;
    char code[24]; /* of the type, like "<u2" */
} sb_npy_layout;

sb_status sb_npy_describe(sb_scope *scope, const sb_input *file, sb_npy_layout *layout, sb_error *err);
