/* A regular selection of an HDF5 array. Its values are numbered in row-major order, as the library pairs them off. */
#pragma once
#include "read/hdf5/h5.h"

typedef struct {
    uint64_t start, stride, block, length; /* `length` places are selected, in blocks that start `stride` apart */
    uint64_t extent;
} sb_selected_axis;

typedef struct {
    int rank;
    sb_selected_axis *axes;
    uint64_t values;
} sb_selection;

/* Fills `selection`, whose axes have room for `rank`. False unless the selection is regular and lies inside `shape`. */
bool sb_selection_take(hid_t space, int rank, const hsize_t *shape, sb_selection *selection);
/* Makes it the same selection of the slice `index` along `axis`. False if it has no part of that slice. *skipped
 * counts the selected values before that slice. */
bool sb_selection_slice(sb_selection *selection, int axis, uint64_t index, uint64_t *skipped);
/* Where in the flat array its value `number` lies. *run values follow one another from there. */
uint64_t sb_selection_place(const sb_selection *selection, uint64_t number, uint64_t *run);
/* How many of its values lie before that place in the flat array. */
uint64_t sb_selection_before(const sb_selection *selection, uint64_t place);
