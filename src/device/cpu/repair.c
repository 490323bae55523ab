#include "device/cpu/repair.h"

#define SB_LEVEL baseline /* which every processor has; writing the frames out takes longer anyway */
#include "device/cpu/vector/count_frame.h"

sb_status sb_repair_frames(sb_host *host, const sb_scan_info *info, const uint8_t *bad, sb_bad_pixels repair,
                           void *frames, size_t count, sb_error *err)
{
    sb_scope scope = {.host = host};
    sb_frame frame;
    sb_repairer repairer;
    sb_status status = SB_AT_LEVEL(sb_frame_create)(&scope, info->type, info->detector, &frame, err);
    if (status == SB_OK)
        status = SB_AT_LEVEL(sb_repairer_create)(&scope, &frame, bad, repair, &repairer, err);
    for (uint8_t *values = frames; status == SB_OK && count; count--, values += frame.pixels * frame.planes) {
        SB_AT_LEVEL(sb_frame_fill)(&frame, SB_PACKING_NONE, values, frame.pixels * frame.planes);
        const size_t faults = SB_AT_LEVEL(sb_frame_repair)(&frame, &repairer);
        for (size_t i = 0; i < faults; i++) {
            const uint64_t bits = sb_frame_get(&frame, repairer.faults[i]);
            memcpy(values + (size_t)repairer.faults[i] * frame.planes, &bits, frame.planes);
        }
    }
    return sb_scope_end(&scope, status);
}
