/* Which of a file's named arrays is the scan. */
#pragma once
#include "base/error.h"

/* Better candidates hide worse ones. */
typedef enum { SB_UNFIT, SB_STACK, SB_SERIES, SB_SCAN, SB_KNOWN_STACK, SB_KNOWN_SCAN } sb_grade;

typedef struct {
    sb_grade grade;
    size_t count;
    char first[1024], list[640];
} sb_candidates;

/* For an array of numbers. Long axes are those of more than one value. */
sb_grade sb_grade_of(const char *name, int rank, int long_axes);
/* True if it is better than all before it. */
bool sb_candidates_add(sb_candidates *candidates, const char *prefix, const char *name, sb_grade grade);
/* Fails unless there is just one, which is then `first`. */
sb_status sb_candidates_choose(const sb_candidates *candidates, const char *path, sb_error *err);
