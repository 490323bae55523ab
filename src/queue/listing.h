/* The files and folders under some folders at one moment. No file is opened. */
#pragma once
#include <limits.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/input.h"

#define SB_MASTER "_master.h5"

/* The state of a set of files. */
typedef struct {
    uint64_t hash;    /* of their names, sizes and times of writing */
    double written_s; /* the latest of those times */
    double arrived_s; /* the same, but a copy that keeps old times counts as new */
} sb_stamp;

typedef struct {
    char *path;
    sb_stamp stamp;
    bool is_scan; /* by its content, for the finder to fill in */
} sb_listed;

typedef struct {
    sb_listed *items;
    size_t count, room;
} sb_list;

typedef struct {
    sb_list files, folders; /* the files are sorted by sb_listing_sort() */
} sb_listing;

/* Adds what is under the folder, but for hidden and temporary names and the folder `left_out`.
 * Ends early once *abort is true. */
sb_status sb_listing_add(sb_listing *listing, const char *folder, const char *left_out, const atomic_bool *abort,
                         sb_error *err);
void sb_listing_sort(sb_listing *listing);
/* In sb_natural_order(), for people. Sort it again before anything is looked up. */
void sb_listing_sort_naturally(sb_listing *listing);
/* As strcmp(), but digits count as numbers, so that scan2 comes before scan10. */
int sb_natural_order(const char *a, const char *b);
void sb_listing_clear(sb_listing *listing);
/* NULL if the listing lacks the file, or is NULL. */
const sb_listed *sb_listing_find(const sb_listing *listing, const char *path);
/* Whether a folder says that a name in it has come or gone since it was listed. This asks nothing about the files. */
bool sb_listing_is_outdated(const sb_listing *listing);
/* `endings` ends with NULL. */
bool sb_path_ends_in_any(const char *path, const char *const *endings);
/* Changes when any file does that is named like a companion of the lead. */
uint64_t sb_stamp_namesakes(const sb_listing *listing, const char *lead);
/* `paths` ends with NULL. The disk is asked for those that the listing lacks, or for all if that is NULL. */
sb_stamp sb_stamp_files(const sb_listing *listing, const char *const *paths);
uint64_t sb_hash_text(uint64_t hash, const char *text);
