#include "interactive/spectra_cache.h"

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

sb_status sb_spectra_cache_open(const sb_detector *measured, sb_region region, const sb_optics *optics,
                                sb_spectra_cache *cache, sb_error *err)
{
    *cache = (sb_spectra_cache){.cached = SB_KEEP_NONE};
    SB_TRY(sb_bright_field_of(measured, region, optics, &cache->exact, err));
    return sb_bright_field_of(measured, region, optics, &cache->narrow, err);
}

size_t sb_spectra_cache_bytes(const sb_spectra_cache *cache, sb_cached_format cached)
{
    return (KEPT[cached].exact ? sb_bright_field_spectra_bytes(&cache->exact, SB_F32) : 0) +
           (KEPT[cached].narrow ? sb_bright_field_spectra_bytes(&cache->narrow, KEPT[cached].narrow) : 0);
}

/* int8 is the smallest and as quick as any narrow format, and well within a preview's error. FP8 may exceed that. */
sb_cached_format sb_smaller_format(sb_cached_format cached, sb_cached_format wanted)
{
    if (wanted != SB_KEEP_AUTO)
        return SB_KEEP_NONE;
    return cached == SB_KEEP_AUTO ? SB_KEEP_FLOAT32 : cached == SB_KEEP_FLOAT32 ? SB_KEEP_INT8 : SB_KEEP_NONE;
}

void sb_spectra_cache_plan(sb_spectra_cache *cache, sb_cached_format wanted, size_t room_bytes)
{
    cache->cached = wanted;
    while (sb_spectra_cache_bytes(cache, cache->cached) > room_bytes)
        cache->cached = sb_smaller_format(cache->cached, wanted);
}

sb_status sb_spectra_cache_fill(sb_spectra_cache *cache, sb_error *err)
{
    if (KEPT[cache->cached].narrow)
        SB_TRY(sb_bright_field_keep_spectra(&cache->narrow, KEPT[cache->cached].narrow, err));
    return KEPT[cache->cached].exact ? sb_bright_field_keep_spectra(&cache->exact, SB_F32, err) : SB_OK;
}

bool sb_spectra_cache_empty(sb_spectra_cache *cache)
{
    const bool had = cache->exact.kept || cache->narrow.kept;
    sb_bright_field_drop_spectra(&cache->exact);
    sb_bright_field_drop_spectra(&cache->narrow);
    return had;
}

sb_bright_field *sb_spectra_cache_for_previews(sb_spectra_cache *cache)
{
    return cache->narrow.kept ? &cache->narrow : &cache->exact;
}

void sb_spectra_cache_describe(const sb_spectra_cache *cache, char *text, size_t size)
{
    const char *source = sb_counts_are_resident(cache->exact.counts) ? "the compressed scan" : "the file";
    const char *narrow = KEPT[cache->cached].narrow_name;
    const sb_cached_format sized = cache->cached == SB_KEEP_NONE ? SB_KEEP_INT8 : cache->cached;
    const size_t mib = sb_div_up(sb_spectra_cache_bytes(cache, sized), (size_t)1 << 20);
    if (KEPT[cache->cached].exact && narrow)
        snprintf(text, size, "Exact spectra are kept, and %s ones for previews (%zu MiB).", narrow, mib);
    else if (KEPT[cache->cached].exact)
        snprintf(text, size, "Exact spectra are kept (%zu MiB).", mib);
    else if (narrow)
        snprintf(text, size, "Narrow spectra are kept for previews (%s, %zu MiB); exact images stream from %s.", narrow,
                 mib, source);
    else
        snprintf(text, size, "No spectra are kept: every image streams from %s. Quick previews need %zu MiB for them.",
                 source, mib);
}

void sb_spectra_cache_release(sb_spectra_cache *cache)
{
    sb_bright_field_release(&cache->exact);
    sb_bright_field_release(&cache->narrow);
}
