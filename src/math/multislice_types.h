/* What the steps of multislice ptychography take and give. Shared with GPU code, so it holds only 4-byte fields. */
#ifndef SB_MATH_MULTISLICE_TYPES_H
#define SB_MATH_MULTISLICE_TYPES_H

/* A row for each side that a wave may have: eight times the product of the two numbers. */
#define SB_WAVE_SIDES(ROW) ROW(4, 1) ROW(2, 3) ROW(8, 1) ROW(2, 5) ROW(4, 3) ROW(4, 4) ROW(8, 3) ROW(8, 4)
#define SB_MOST_WAVE_SIDE 256
#define SB_SPREAD_REACH 2
#define SB_GAP_MOMENTS 5

typedef struct {
    int side, slices, modes;
    int height, width;                 /* of the object; the width is a multiple of 16 */
    float spread[SB_SPREAD_REACH + 1]; /* the detector's point spread along each axis, from its middle outwards */
    float background;                  /* how much of the background adds to the expected counts */
} sb_model_shape;

/* Each includes those before it. */
typedef enum { SB_FIND_ERROR, SB_FIND_SHIFTS, SB_FIND_SLOPES, SB_FIND_GAPS } sb_wanted;

/* One pattern, and where its probe was. */
typedef struct {
    int top, left;  /* of the wave's window in the object */
    float shift[2]; /* of the probe from there, in pixels: along the object's row, and then along its column */
    int slot;       /* which of the prepared patterns */
} sb_placed_pattern;

/* Slopes are those of the negative logarithm of the likelihood. */
typedef struct {
    float error; /* the sum of sb_count_error() */
    float by_background;
    float by_shift[2];
    /* By a phase of a, b, aa, ab and bb radians in the propagator, where (a, b) is a cell less half the side. */
    float by_gap[SB_GAP_MOMENTS];
} sb_pattern_fit;

/* How a box of detector pixels becomes the cells of a wave. */
typedef struct {
    int side;
    int first[2], cells[2]; /* the cells that the box covers */
    int bin;                /* pixels along a cell */
    float pedestal, scale;  /* a cell is (its sum - pedestal) * scale */
} sb_binning;

typedef struct {
    float common_step, own_step; /* in Newton steps: for what the slices' slopes share, and for the rest */
    float amplitude_share;       /* of those, for the amplitude */
    float momentum;
    float least_phase_rad;
    float least_illumination;
    float memory; /* the share of the usual illumination that this batch leaves as it was */
} sb_update_rule;

#endif
