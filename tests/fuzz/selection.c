/* Takes the input as a regular selection of a small array. Our numbering of its values must be the HDF5 library's. */
#include "read/hdf5/selection.h"
#include "fuzz.h"

enum { MOST_RANK = 4, MOST_SIDE = 10, MOST_VALUES = 10000, BYTES_AN_AXIS = 5 };

static void compare(hid_t space, const sb_selection *s)
{
    static uint32_t places[MOST_VALUES], picked[MOST_VALUES];
    for (uint32_t i = 0; i < MOST_VALUES; i++)
        places[i] = i;
    REQUIRE(H5Sget_select_npoints(space) == (hssize_t)s->values);
    REQUIRE(H5Dgather(space, places, H5T_NATIVE_UINT32, sizeof picked, picked, NULL, NULL) >= 0);
    for (uint64_t number = 0, run = 0; number < s->values; number++) {
        REQUIRE(sb_selection_place(s, number, &run) == picked[number]);
        REQUIRE(run > 0 && number + run <= s->values && picked[number + run - 1] == picked[number] + run - 1);
    }
    for (uint64_t place = 0, before = 0; place <= (uint64_t)H5Sget_simple_extent_npoints(space); place++) {
        REQUIRE(sb_selection_before(s, place) == before);
        before += before < s->values && picked[before] == place;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const int rank = size ? 1 + *data++ % MOST_RANK : 1;
    if (size <= (size_t)rank * BYTES_AN_AXIS)
        return 0;
    hsize_t shape[MOST_RANK], start[MOST_RANK], stride[MOST_RANK], count[MOST_RANK], block[MOST_RANK];
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = 1 + *data++ % MOST_SIDE;
        start[axis] = *data++ % MOST_SIDE;
        stride[axis] = *data++ % MOST_SIDE;
        count[axis] = *data++ % MOST_SIDE;
        block[axis] = *data++ % MOST_SIDE;
    }
    sb_selection selection = {.axes = (sb_selected_axis[MOST_RANK]){{0}}};
    sb_h5_enter();
    const hid_t space = sb_h5_temporary(H5Screate_simple(rank, shape, NULL));
    if (H5Sselect_hyperslab(space, H5S_SELECT_SET, start, stride, count, block) >= 0 &&
        sb_selection_take(space, rank, shape, &selection))
        compare(space, &selection);
    sb_h5_leave(SB_OK);
    return 0;
}
