/* The layouts that programs give their HDF5 files. */
#pragma once
#include "read/hdf5/dataset.h"

sb_file_role sb_arina_role(const sb_input *input, hid_t file);
/* From any file of the set. */
sb_status sb_arina_open(sb_source *source, sb_error *err);

/* For the data set `name` in the group `group`, each of these says whether the layout is its own, and if so names the
 * format and records the calibration. */
bool sb_emd_describe(sb_source *source, const sb_dataset *set, hid_t file, const char *group);
bool sb_hyperspy_describe(sb_source *source, const sb_dataset *set, hid_t file, const char *group);
