/* HyperSpy's .hspy: /Experiments/<name>/data, with a group for each axis. */
#include <math.h>
#include <stdio.h>

#include "read/formats/hdf5.h"

bool sb_hyperspy_describe(sb_source *source, const sb_dataset *set, hid_t file, const char *group)
{
    const hid_t signal = sb_h5_find(file, group);
    if (sb_h5_find(signal, "axis-0") < 0)
        return false;
    source->format = "HyperSpy";
    char name[32], units[64];
    double navigates[4] = {NAN, NAN, NAN, NAN};
    for (int axis = 0; axis < 4; axis++) {
        snprintf(name, sizeof name, "axis-%d", set->axes[axis]);
        navigates[axis] = sb_h5_number(signal, name, "navigate");
    }
    source->axes.detector_first = source->rank == 4 && navigates[0] == 0 && navigates[3] == 1;
    for (int axis = source->rank == 4 ? 0 : 2; axis < 4; axis++) {
        snprintf(name, sizeof name, "axis-%d", set->axes[axis]);
        sb_record_axis(source, axis, sb_h5_number(signal, name, "scale"),
                       sb_h5_text(signal, name, "units", units, sizeof units), "the axes' scales");
    }
    const char *const microscope = "metadata/Acquisition_instrument/TEM";
    sb_record(source, SB_KV, sb_h5_number(signal, microscope, "beam_energy"), "TEM.beam_energy");
    sb_record(source, SB_SEMIANGLE_MRAD, sb_h5_number(signal, microscope, "convergence_angle"),
              "TEM.convergence_angle");
    return true;
}
