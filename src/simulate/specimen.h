/* Specimens as columns of Gaussian atoms. */
#pragma once
#include "base/memory.h"

typedef struct {
    double at_A[2], peak_rad; /* in scan axes, from the first scan position */
} sb_atom;

typedef struct {
    sb_atom *atoms;
    size_t count;
    double width_A;     /* an atom's standard deviation */
    double period_A[2]; /* 0 along an axis that does not repeat */
    double margin_A;    /* how far the specimen reaches beyond the scan */
} sb_atoms;

/* Samples at origin + (row, column) * pixel, in axes that `turn` takes scan axes to. */
typedef struct {
    double turn[2][2], origin_A[2], pixel_A[2];
    int size[2];
} sb_canvas;

/* How many positions along a scan axis differ, before the tile repeats. */
int sb_distinct_positions(const sb_simulation *simulation, int axis);
/* An atom's standard deviation. */
double sb_atom_width_A(const sb_simulation *simulation);
/* How many unit cells deep the oxide is. Other specimens count as one. */
double sb_stacked_cells(const sb_simulation *simulation);
/* `optics` are the simulation's, complete. The atoms last as long as the scope. */
sb_status sb_atoms_make(sb_scope *scope, const sb_simulation *simulation, const sb_optics *optics, double margin_A,
                        sb_atoms *atoms, sb_error *err);
/* Adds the phase of the atoms, moved by shift_A, to a canvas that shows at most extent_A of scan and the margin. */
sb_status sb_atoms_draw(sb_host *host, const sb_atoms *atoms, const double extent_A[2], const double shift_A[2],
                        const sb_canvas *canvas, float *phase_rad, sb_error *err);
