/* Fits the slices, the probe and the positions to a raster's patterns, a batch at a time.
 *
 * The raster is cut into square tiles, and a batch takes one position from each, so it lights the specimen evenly. The
 * same few positions of each tile are always held out of the object's and the probe's slopes, and judge the fit. */
#pragma once
#include "methods/multislice/positions.h"
#include "methods/multislice/probe.h"

enum { SB_TILE_SIDE = 8, SB_HELD_A_TILE = 2, SB_PASS_BATCHES = SB_TILE_SIDE * SB_TILE_SIDE - SB_HELD_A_TILE };

/* The few numbers that every pattern depends on. The thickness and the tilt are as in sb_probe. */
enum {
    SB_AT_LENS = 0,
    SB_AT_THICKNESS = SB_REFINED_LENS,
    SB_AT_TILT,
    SB_AT_DISTORTION = SB_AT_TILT + 2,
    SB_AT_WIDENING = SB_AT_DISTORTION + 4,
    SB_AT_BACKGROUND,
    SB_GLOBALS
};

/* What a fit starts from, and what it has found. depth_nm is the thickness of the stack of slices. */
typedef struct {
    sb_optics optics;
    double distortion[4]; /* as in sb_place_of() */
} sb_geometry;

/* How far a batch moves each part; 0 holds it. */
typedef struct {
    double common_step, own_step; /* as in sb_update_rule */
    double probe_step;            /* of the modes' shapes, in Newton steps */
    double position_step;
    double global_step_rad;
    bool settled;   /* the raster may strain and the source change its width, which a poor object would bias */
    int gap_period; /* the thickness and the tilt learn from one batch in so many, since that costs more */
} sb_pace;

/* All that changes on the host, the probe's shapes and the positions' offsets apart. */
typedef struct {
    int batches;                                                                           /* done */
    double globals[SB_GLOBALS], means[SB_GLOBALS], squares[SB_GLOBALS], steps[SB_GLOBALS]; /* and Adam's moments */
    double curvature;    /* of a pattern's likelihood by its place; 0 until measured */
    double error, count; /* sums over the patterns of this pass so far */
} sb_solver_state;

typedef struct {
    sb_scope scope;
    sb_patterns *patterns;
    sb_device *device;
    sb_geometry start;
    sb_multislice_model model;
    sb_probe_modes probe;
    sb_positions positions;
    double origin_px[2]; /* of the raster's middle in the object */
    double rates[SB_GLOBALS];
    sb_solver_state state;

    size_t tiles;
    uint8_t *orders; /* [tiles][SB_TILE_SIDE^2], for the pass `ordered` */
    int ordered;
    uint32_t *numbers;
    sb_placed_pattern *placements;
    sb_pattern_fit *fits;
    float *waves; /* the probe and the propagator, or the probe's slopes, on their way */
    float (*frequencies)[2];
} sb_solver;

/* What a solver takes on the device and the host, its patterns apart. */
double sb_solver_bytes(const sb_model_shape *shape, const int raster_size[2], int threads);
/* Starts from an empty specimen. Release it after a failure too. */
sb_status sb_solver_open(sb_patterns *patterns, const sb_geometry *start, int slices, int modes, sb_solver *solver,
                         sb_error *err);
/* One batch. If it is cancelled, the state is as before the call, and only the model's slopes are spoiled. */
sb_status sb_solver_step(sb_solver *solver, const sb_pace *pace, sb_error *err);
/* The mean error of the held-out patterns. With a position step it first refines the held-out places, and measures the
 * curvature. */
sb_status sb_solver_judge(sb_solver *solver, const sb_pace *pace, double *error, sb_error *err);
/* The error that the mean pattern would have. */
sb_status sb_solver_blank_error(sb_solver *solver, double *error, sb_error *err);
sb_geometry sb_solver_geometry(const sb_solver *solver);
void sb_solver_release(sb_solver *solver);
