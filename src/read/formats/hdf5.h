/* The layouts that programs give their HDF5 files. */
#pragma once
#include "read/hdf5/dataset.h"

sb_file_role sb_arina_role(const sb_input *input, hid_t file);
/* From any file of the set. */
sb_status sb_arina_open(sb_source *source, sb_error *err);

bool sb_stempy_has_events(hid_t file);
sb_status sb_stempy_open(sb_source *source, hid_t file, sb_error *err);

/* Adds the file's pixel masks, if it has any, to source->flagged. */
sb_status sb_nxmx_read_masks(sb_source *source, hid_t file, sb_error *err);

/* For the array in the group `group`, each of these says whether the layout is its own, and if so names the format,
 * labels the axes and records the calibration. */
bool sb_emd_describe(sb_source *source, sb_stored_array *array, hid_t file, const char *group);
bool sb_hyperspy_describe(sb_source *source, sb_stored_array *array, hid_t file, const char *group);
