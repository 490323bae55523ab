#include "session/stage.h"

#include <stdio.h>

#include "base/numbers.h"
#include "math/scalar.h"

#include "math/narrow.h"

static const struct {
    bool exact;
    int narrow; /* the format, or 0 for none */
    const char *narrow_name;
} KEPT[] = {[SB_KEEP_AUTO] = {true, SB_I8, "int8"},         [SB_KEEP_FLOAT32] = {true, 0, NULL},
            [SB_KEEP_FLOAT16] = {false, SB_F16, "float16"}, [SB_KEEP_E4M3FN] = {false, SB_E4M3FN, "FP8"},
            [SB_KEEP_INT8] = {false, SB_I8, "int8"},        [SB_KEEP_NONE] = {false, 0, NULL}};

sb_status sb_stage_open(sb_counts *counts, sb_region region, const sb_optics *optics, sb_stage *stage, sb_error *err)
{
    *stage = (sb_stage){.keeping = SB_KEEP_NONE};
    SB_TRY(sb_field_open(counts, region, optics, &stage->exact, err));
    return sb_field_open(counts, region, optics, &stage->narrow, err);
}

size_t sb_stage_bytes(const sb_stage *stage, sb_keeping keeping)
{
    return (KEPT[keeping].exact ? sb_field_spectra_bytes(&stage->exact, SB_F32) : 0) +
           (KEPT[keeping].narrow ? sb_field_spectra_bytes(&stage->narrow, KEPT[keeping].narrow) : 0);
}

/* int8 is the smallest and as quick as any narrow format, and well within a preview's error. FP8 may exceed that. */
sb_keeping sb_keeping_after(sb_keeping keeping, sb_keeping wanted)
{
    if (wanted != SB_KEEP_AUTO)
        return SB_KEEP_NONE;
    return keeping == SB_KEEP_AUTO ? SB_KEEP_FLOAT32 : keeping == SB_KEEP_FLOAT32 ? SB_KEEP_INT8 : SB_KEEP_NONE;
}

void sb_stage_plan(sb_stage *stage, sb_keeping wanted, size_t room_bytes)
{
    stage->keeping = wanted;
    while (sb_stage_bytes(stage, stage->keeping) > room_bytes)
        stage->keeping = sb_keeping_after(stage->keeping, wanted);
}

sb_status sb_stage_fill(sb_stage *stage, sb_error *err)
{
    if (KEPT[stage->keeping].narrow)
        SB_TRY(sb_field_keep_spectra(&stage->narrow, KEPT[stage->keeping].narrow, err));
    return KEPT[stage->keeping].exact ? sb_field_keep_spectra(&stage->exact, SB_F32, err) : SB_OK;
}

bool sb_stage_empty(sb_stage *stage)
{
    const bool had = stage->exact.kept || stage->narrow.kept;
    sb_field_drop_spectra(&stage->exact);
    sb_field_drop_spectra(&stage->narrow);
    return had;
}

sb_field *sb_stage_for_previews(sb_stage *stage)
{
    return stage->narrow.kept ? &stage->narrow : &stage->exact;
}

void sb_stage_describe(const sb_stage *stage, char *text, size_t size)
{
    const char *source = sb_counts_are_resident(stage->exact.counts) ? "the compressed scan" : "the file";
    const char *narrow = KEPT[stage->keeping].narrow_name;
    const sb_keeping sized = stage->keeping == SB_KEEP_NONE ? SB_KEEP_INT8 : stage->keeping;
    const size_t mib = sb_div_up(sb_stage_bytes(stage, sized), (size_t)1 << 20);
    if (KEPT[stage->keeping].exact && narrow)
        snprintf(text, size, "Exact spectra are kept, and %s ones for previews (%zu MiB).", narrow, mib);
    else if (KEPT[stage->keeping].exact)
        snprintf(text, size, "Exact spectra are kept (%zu MiB).", mib);
    else if (narrow)
        snprintf(text, size, "Narrow spectra are kept for previews (%s, %zu MiB); exact images stream from %s.", narrow,
                 mib, source);
    else
        snprintf(text, size, "No spectra are kept: every image streams from %s. Quick previews need %zu MiB for them.",
                 source, mib);
}

void sb_stage_release(sb_stage *stage)
{
    sb_field_release(&stage->exact);
    sb_field_release(&stage->narrow);
}
