/* Frames in another order than they are stored in. */
#include "read/source.h"

sb_status sb_frames_pick(sb_scope *scope, sb_frames *stored, const uint32_t *picks, sb_frames **stack, sb_error *err)
{
    sb_frames_part *runs = NULL;
    size_t count = 1;
    for (size_t at = 1; at < stored->count; at++)
        count += picks[at] != picks[at - 1] + 1;
    SB_NEW(runs, scope->host, count, "a reader", err);
    for (size_t at = 0, run = 0; at < stored->count; at++) {
        run += at && picks[at] != picks[at - 1] + 1;
        if (!runs[run].frames++)
            runs[run] = (sb_frames_part){.stack = stored, .first = picks[at], .frames = 1};
    }
    const sb_status status = sb_frames_join(scope, "the scan", runs, count, stack, err);
    sb_free(runs);
    return status;
}

sb_status sb_frames_serpentine(sb_scope *scope, sb_frames *stored, size_t columns, sb_frames **stack, sb_error *err)
{
    uint32_t *picks = NULL;
    SB_NEW(picks, scope->host, stored->count, "a reader", err);
    for (size_t at = 0; at < stored->count; at++)
        picks[at] = (uint32_t)(at / columns % 2 ? at - at % columns + columns - 1 - at % columns : at);
    const sb_status status = sb_frames_pick(scope, stored, picks, stack, err);
    sb_free(picks);
    return status;
}
