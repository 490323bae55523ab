/* HyperSpy's .hspy: /Experiments/<name>/data, with a group for each axis. */
#include <stdio.h>

#include "read/formats/hdf5.h"

bool sb_hyperspy_describe(sb_source *source, sb_stored_array *array, hid_t file, const char *group)
{
    const hid_t signal = sb_h5_find(file, group);
    if (sb_h5_find(signal, "axis-0") < 0)
        return false;
    source->format = "HyperSpy";
    array->labelled_by = "the axes' scales";
    double navigates[SB_MOST_AXES] = {0};
    for (int axis = 0; axis < array->rank; axis++) {
        char name[32];
        snprintf(name, sizeof name, "axis-%d", axis);
        navigates[axis] = sb_h5_number(signal, name, "navigate");
        array->labels[axis].scale = sb_h5_number(signal, name, "scale");
        sb_h5_text(signal, name, "units", array->labels[axis].units, sizeof array->labels[axis].units);
    }
    array->detector_first = array->rank >= 4 && navigates[0] == 0 && navigates[array->rank - 1] == 1;
    const char *const microscope = "metadata/Acquisition_instrument/TEM";
    sb_record(source, SB_KV, sb_h5_number(signal, microscope, "beam_energy"), "TEM.beam_energy");
    sb_record(source, SB_SEMIANGLE_MRAD, sb_h5_number(signal, microscope, "convergence_angle"),
              "TEM.convergence_angle");
    return true;
}
