/* The pixel masks of NeXus's NXmx, which DECTRIS's files follow. */
#include <stdio.h>

#include "read/formats/arina_names.h"
#include "read/formats/hdf5.h"

#define DETECTOR "/entry/instrument/detector/"

/* The higher bits only describe a pixel: bit 31 says that its value is interpolated. */
enum { REJECTING_BITS = 0xFFFF, MOST_FURTHER_MASKS = 16 };

/* For a mask whose filter the library lacks. */
static sb_status decode(sb_source *source, hid_t file, const char *name, int64_t *bits, sb_error *err)
{
    sb_dataset set;
    sb_frames *stack = NULL;
    SB_TRY(sb_dataset_find(source, source->file.path, file, name, &set, err));
    SB_TRY(sb_dataset_stack(&set, &stack, err));
    if (!stack || stack->count != 1)
        return sb_fail(err, SB_BAD_INPUT, "the pixel mask in %s is damaged; copy it again", source->file.path);
    SB_TRY(stack->read(stack, 0, 1, bits, err));
    H5Tconvert(sb_h5_type(stack->type), H5T_NATIVE_INT64, sb_area(stack->size), bits, NULL, H5P_DEFAULT);
    return SB_OK;
}

static sb_status add_mask(sb_source *source, hid_t file, const char *name, sb_error *err)
{
    const hid_t mask = sb_h5_find(file, name);
    const size_t pixels = sb_area(source->stack->size);
    if (mask < 0)
        return SB_OK;
    if (sb_h5_count(mask) != (hssize_t)pixels) {
        sb_source_note(source, "the pixel mask is not of the frames' size, and is not used");
        return SB_OK;
    }
    uint8_t *flagged = NULL;
    SB_NEW_IN(flagged, &source->scope, pixels, "the pixel mask", err);
    int64_t *bits = sb_source_borrow(source, pixels * sizeof *bits, err);
    if (!bits)
        return SB_NO_MEMORY;
    sb_status status = SB_OK;
    if (H5Dread(mask, H5T_NATIVE_INT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, bits) < 0)
        status = decode(source, file, name, bits, err);
    for (size_t i = 0; status == SB_OK && i < pixels; i++) {
        const uint8_t low_bits = (uint8_t)SB_MIN(bits[i] & REJECTING_BITS, UINT8_MAX); /* saturated, to lose none */
        flagged[i] = low_bits | (source->flagged ? source->flagged[i] : 0);
    }
    source->flagged = flagged;
    return sb_source_give_back(source, bits, status);
}

sb_status sb_nxmx_read_masks(sb_source *source, hid_t file, sb_error *err)
{
    static const char *const PLACES[] = {SPECIFIC "pixel_mask", DETECTOR "threshold_1_channel/pixel_mask",
                                         DETECTOR "threshold_2_channel/pixel_mask", DETECTOR "pixel_mask"};
    size_t place = 0;
    while (place + 1 < SB_COUNT(PLACES) && sb_h5_find(file, PLACES[place]) < 0)
        place++;
    SB_TRY(add_mask(source, file, PLACES[place], err));
    for (int number = 1; number <= MOST_FURTHER_MASKS; number++) {
        char name[64];
        snprintf(name, sizeof name, DETECTOR "pixel_mask_%d", number);
        SB_TRY(add_mask(source, file, name, err));
    }
    return SB_OK;
}
