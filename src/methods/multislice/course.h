/* The passes over the whole scan: how large their steps are, and when they stop. */
#pragma once
#include "methods/multislice/plan.h"

enum { SB_MOST_PASSES = 10000 };

typedef struct {
    sb_error_range range;
    double step;  /* the plan's */
    int passes;   /* done and judged */
    int slowings; /* how often the steps were cut */
    bool ended;
    float fitted[SB_MOST_PASSES], held_out[SB_MOST_PASSES]; /* each pass's mean errors */
} sb_course;

/* Goes on from wherever the course and the solver are, which after a cancellation they still agree on. */
sb_status sb_course_run(sb_course *course, sb_solver *solver, sb_error *err);
