/* Berkeley EMD, as py4DSTEM, Prismatic and fpd write it: beside the data, a data set of coordinates for each axis. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "read/formats/hdf5.h"

/* Between an axis's first two coordinates. */
static double spacing(hid_t group, const char *name)
{
    double pair[2] = {NAN, NAN};
    const hsize_t start = 0, two = 2;
    const hid_t id = sb_h5_find(group, name), there = sb_h5_temporary(H5Dget_space(id));
    if (H5Sget_simple_extent_ndims(there) != 1 ||
        H5Sselect_hyperslab(there, H5S_SELECT_SET, &start, NULL, &two, NULL) < 0 ||
        H5Dread(id, H5T_NATIVE_DOUBLE, sb_h5_temporary(H5Screate_simple(1, &two, NULL)), there, H5P_DEFAULT, pair) < 0)
        return NAN;
    return pair[1] - pair[0];
}

/* Prismatic labels its axes as nanometres, but fills them with angstroms. */
static void label_axes(sb_stored_array *array, hid_t group, bool prismatic)
{
    const int first_number = sb_h5_find(group, "dim0") < 0;
    array->labelled_by = "the axes' coordinates";
    for (int axis = 0; axis < array->rank; axis++) {
        char name[32], *units = array->labels[axis].units;
        snprintf(name, sizeof name, "dim%d", first_number + axis);
        sb_h5_enter();
        sb_h5_text(group, name, "units", units, sizeof array->labels[axis].units);
        array->labels[axis].scale = spacing(group, name);
        sb_h5_leave(SB_OK);
        if (prismatic)
            snprintf(units, sizeof array->labels[axis].units, "%s", axis < array->rank - 2 ? "A" : "1/A");
    }
}

static void record_py4dstem(sb_source *source, hid_t calibration)
{
    const char *const from = "py4DSTEM's calibration";
    char units[64];
    for (int axis = 0; axis < 4; axis++)
        sb_record_axis(source, axis, sb_h5_number(calibration, axis < 2 ? "R_pixel_size" : "Q_pixel_size", NULL),
                       sb_h5_text(calibration, axis < 2 ? "R_pixel_units" : "Q_pixel_units", NULL, units, sizeof units),
                       from);
    sb_record(source, SB_SEMIANGLE_MRAD, sb_h5_number(calibration, "convergence_semiangle_mrad", NULL), from);
    const double rotation_rad = sb_h5_number(calibration, "QR_rotation", NULL);
    if (fabs(rotation_rad) < 100) { /* its convention is ours */
        source->info.recorded.rotation_deg = rotation_rad / SB_RAD_PER_DEG;
        source->info.recorded.flip = sb_h5_number(calibration, "QR_flip", NULL) == 1;
        json_object_set_new(json_object_get(source->about, "from"), "rotation_deg", json_string(from));
    }
}

bool sb_emd_describe(sb_source *source, sb_stored_array *array, hid_t file, const char *group)
{
    const hid_t cube = sb_h5_find(file, group);
    if (sb_h5_find(cube, "dim1") < 0)
        return false;
    char root_name[256];
    group += *group == '/';
    snprintf(root_name, sizeof root_name, "/%.*s", (int)strcspn(group, "/"), group);
    const hid_t root = sb_h5_find(file, root_name), calibration = sb_h5_find(root, "metadatabundle/calibration");
    const hid_t simulation = sb_h5_find(root, "metadata/metadata_0/original/simulation_parameters");
    source->format = simulation >= 0 ? "Prismatic EMD" : calibration >= 0 ? "py4DSTEM EMD" : "EMD";
    if (strcmp(root_name, "/fpd_expt") == 0)
        source->format = "fpd";
    record_py4dstem(source, calibration);
    sb_record(source, SB_KV, sb_h5_number(simulation, ".", "E"), "the simulation's parameters");
    sb_record(source, SB_SEMIANGLE_MRAD, sb_h5_number(simulation, ".", "sa"), "the simulation's parameters");
    label_axes(array, cube, simulation >= 0);
    /* HyperSpy reverses all axes. Without its attribute, a file that starts with the scan's is another writer's. */
    array->reversed = array->detector_first =
        strcmp(root_name, "/signals") == 0 &&
        (H5Aexists(cube, "signal_type") > 0 || sb_unit_leaning(array->labels[0].units) >= 0);
    return true;
}
