/* The files under some folders at one moment, and which of them may be scans. No file is opened. */
#pragma once
#include <limits.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/error.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

/* The state of a set of files. */
typedef struct {
    uint64_t hash;    /* of their names, sizes and times of writing */
    double written_s; /* the latest of those times */
    double arrived_s; /* the same, but a copy that keeps old times counts as new */
} sb_stamp;

typedef struct {
    char *path;
    sb_stamp stamp;
} sb_listed;

typedef struct {
    sb_listed *files; /* sorted by sb_listing_sort() */
    size_t count, room;
    const char *left_out;     /* a folder not to enter */
    const atomic_bool *abort; /* ends a walk early */
} sb_listing;

/* Adds what is under the folder, but for hidden and temporary names and sideband's own results. */
sb_status sb_listing_add(sb_listing *listing, const char *folder, sb_error *err);
void sb_listing_sort(sb_listing *listing);
void sb_listing_clear(sb_listing *listing);
/* By its name, the file that would stand for the scan that this one belongs to; false if it belongs to none. That file
 * need not exist yet. `bare` admits files with no header. */
bool sb_listing_lead(const sb_listing *listing, const char *path, bool bare, char lead[PATH_MAX]);
/* Changes when any file does that is named like a companion of the lead. */
uint64_t sb_stamp_namesakes(const sb_listing *listing, const char *lead);
/* `paths` ends with NULL. The disk is asked for those that the listing lacks, or for all if that is NULL. */
sb_stamp sb_stamp_files(const sb_listing *listing, const char *const *paths);
uint64_t sb_hash_text(uint64_t hash, const char *text);
