/* What users say about a file that does not say it itself. All zero is the default. */
#pragma once
#include "base/option.h"

typedef struct {
    int scan[2];
} sb_read_options;

/* Ends with a row that has no name. */
extern const sb_option_row sb_read_option_rows[];
