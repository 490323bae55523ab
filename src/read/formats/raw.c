/* Bare frames, laid out as the user says. */
#include "read/source.h"

sb_status sb_raw_open(sb_source *source, sb_error *err)
{
    const sb_read_options *o = source->options;
    const sb_axes axes = o->axes;
    source->format = "raw";
    if (!o->raw_type.given || !o->raw_detector[0])
        return sb_fail(err, SB_BAD_OPTION, "a headerless file needs both --raw-detector and --raw-type");
    sb_flat_layout layout = {(uint64_t)o->raw_offset_bytes,
                             (uint64_t)o->raw_gap_bytes,
                             {o->raw_detector[axes.detector_swapped], o->raw_detector[!axes.detector_swapped]},
                             o->raw_type};
    if (axes.detector_first) {
        if (!o->scan[0])
            return sb_fail(err, SB_BAD_OPTION, "a headerless file with the detector's axes first needs --scan");
        const uint64_t shape[4] = {(uint64_t)layout.size[0], (uint64_t)layout.size[1],
                                   (uint64_t)o->scan[axes.scan_swapped], (uint64_t)o->scan[!axes.scan_swapped]};
        SB_TRY(sb_source_array(source, 4, shape, err));
        layout.size[0] = (int)shape[2];
        layout.size[1] = (int)shape[3];
    }
    SB_TRY(sb_frames_flat(source, &source->file, &layout, 0, &source->stack, err));
    if (axes.detector_first && source->stack->count != source->planned)
        return sb_fail(err, source->stack->count < source->planned ? SB_INCOMPLETE : SB_BAD_INPUT,
                       "%s holds images for %zu detector pixels, not %zu; check --scan and the --raw options",
                       source->file.path, source->stack->count, source->planned);
    if (source->lacking.message[0])
        sb_explain(&source->lacking, "%s ends inside a frame, unless the --raw options are wrong", source->file.path);
    return SB_OK;
}
