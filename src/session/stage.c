#include "session/stage.h"

#include <stdio.h>

#include "base/numbers.h"
#include "math/scalar.h"

#include "math/narrow.h"

static const struct {
    int format;
    const char *name;
} KEPT[] = {[SB_KEEP_FLOAT32] = {SB_F32, "float32"},
            [SB_KEEP_FLOAT16] = {SB_F16, "float16"},
            [SB_KEEP_E4M3FN] = {SB_E4M3FN, "FP8"},
            [SB_KEEP_INT8] = {SB_I8, "int8"}};

size_t sb_stage_bytes(const sb_stage *stage, sb_keeping keeping)
{
    return keeping == SB_KEEP_NONE ? 0 : sb_field_spectra_bytes(&stage->field, KEPT[keeping].format);
}

/* Among the narrow formats, int8 is as quick as any and well within a preview's error. FP8 is not within it. */
sb_keeping sb_stage_choose(const sb_stage *stage, sb_keeping wanted, size_t room_bytes)
{
    if (wanted == SB_KEEP_AUTO)
        wanted = sb_stage_bytes(stage, SB_KEEP_FLOAT32) <= room_bytes ? SB_KEEP_FLOAT32 : SB_KEEP_INT8;
    return sb_stage_bytes(stage, wanted) <= room_bytes ? wanted : SB_KEEP_NONE;
}

sb_status sb_stage_fill(sb_stage *stage, sb_error *err)
{
    return stage->keeping == SB_KEEP_NONE ? SB_OK
                                          : sb_field_keep_spectra(&stage->field, KEPT[stage->keeping].format, err);
}

void sb_stage_describe(const sb_stage *stage, char *text, size_t size)
{
    const char *source = sb_counts_are_resident(stage->field.counts) ? "the compressed scan" : "the file";
    const size_t mib = sb_div_up(sb_stage_bytes(stage, stage->keeping), (size_t)1 << 20);
    if (stage->keeping == SB_KEEP_FLOAT32)
        snprintf(text, size, "Exact spectra are kept (float32, %zu MiB).", mib);
    else if (stage->keeping != SB_KEEP_NONE)
        snprintf(text, size, "Narrow spectra are kept for previews (%s, %zu MiB); exact images stream from %s.",
                 KEPT[stage->keeping].name, mib, source);
    else
        snprintf(text, size,
                 "No spectra are kept: every image streams from %s. Quick previews need room for %zu MiB of them.",
                 source, sb_div_up(sb_stage_bytes(stage, SB_KEEP_INT8), (size_t)1 << 20));
}
