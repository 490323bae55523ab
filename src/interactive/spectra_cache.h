/* A region that a session shows, and the spectra that it keeps for it. */
#pragma once
#include "detector/detector.h"
#include "methods/direct/bright_field.h"
#include "runtime/options.h"

typedef struct {
    sb_bright_field exact;  /* keeps float32 spectra, or streams them */
    sb_bright_field narrow; /* the same pixels; used only if it keeps spectra */
    /* SB_KEEP_AUTO stands for all that it may choose: float32 for exact images, and int8 for previews. */
    sb_cached_format cached;
} sb_spectra_cache;

/* Release the cache whether or not this fails. It keeps nothing yet. */
sb_status sb_spectra_cache_open(const sb_detector *measured, sb_region region, const sb_optics *optics,
                                sb_spectra_cache *cache, sb_error *err);
size_t sb_spectra_cache_bytes(const sb_spectra_cache *cache, sb_cached_format cached);
/* The next smaller choice that `wanted` allows. */
sb_cached_format sb_smaller_format(sb_cached_format cached, sb_cached_format wanted);
/* Chooses the most that `wanted` allows and that fits. */
void sb_spectra_cache_plan(sb_spectra_cache *cache, sb_cached_format wanted, size_t room_bytes);
/* Makes the spectra that the cache is to keep, unless they are there. */
sb_status sb_spectra_cache_fill(sb_spectra_cache *cache, sb_error *err);
/* Frees them until the next fill. False if there were none. */
bool sb_spectra_cache_empty(sb_spectra_cache *cache);
sb_bright_field *sb_spectra_cache_for_previews(sb_spectra_cache *cache);
/* A sentence for users. */
void sb_spectra_cache_describe(const sb_spectra_cache *cache, char *text, size_t size);
void sb_spectra_cache_release(sb_spectra_cache *cache);
