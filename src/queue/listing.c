#include "queue/listing.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/input.h"
#include "base/numbers.h"
#include "queue/index.h"

enum { MOST_FILES = 1000000, MOST_DEPTH = 32 };

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 32;
}

uint64_t sb_hash_text(uint64_t hash, const char *text)
{
    for (; *text; text++)
        hash = mix(hash, (unsigned char)*text);
    return hash;
}

static sb_stamp stamp_of(const char *path, const struct stat *about)
{
    const struct timespec written = about->st_mtim, changed = about->st_ctim;
    const uint64_t named = sb_hash_text((uint64_t)about->st_size, sb_path_name(path));
    return (sb_stamp){mix(mix(named, (uint64_t)written.tv_sec), (uint64_t)written.tv_nsec),
                      (double)written.tv_sec + 1e-9 * (double)written.tv_nsec,
                      (double)changed.tv_sec + 1e-9 * (double)changed.tv_nsec};
}

bool sb_path_ends_in_any(const char *path, const char *const *endings)
{
    while (*endings && !sb_path_ends(path, *endings))
        endings++;
    return *endings;
}

static sb_status add(sb_list *list, const char *path, const struct stat *about, sb_error *err)
{
    if (list->count == MOST_FILES)
        return sb_fail(err, SB_BAD_OPTION, "there are more files than the limit of %d; name a smaller folder",
                       MOST_FILES);
    if (list->count == list->room) {
        sb_listed *more = realloc(list->items, (2 * list->room + 64) * sizeof *more);
        list->items = more ? more : list->items;
        list->room = more ? 2 * list->room + 64 : list->room;
    }
    char *copy = list->count < list->room ? strdup(path) : NULL;
    if (!copy)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left to list the files; close other programs");
    list->items[list->count++] = (sb_listed){copy, .stamp = stamp_of(path, about)};
    return SB_OK;
}

typedef struct {
    sb_listing *listing;
    const atomic_bool *abort;
    char path[PATH_MAX];
    struct stat barred[MOST_DEPTH + 2]; /* the output, then the folders above, which a link may lead back to */
} walk;

static bool is_barred(const walk *w, int depth, const struct stat *about)
{
    for (int i = 0; i <= depth; i++)
        if (w->barred[i].st_dev == about->st_dev && w->barred[i].st_ino == about->st_ino)
            return true;
    return false;
}

/* A folder below the top that cannot be read, such as lost+found, is passed over. */
static sb_status enter(walk *w, int depth, sb_error *err) /* NOLINT(misc-no-recursion): MOST_DEPTH bounds it */
{
    static const char *const TEMPORARY[] = {".tmp", ".part", ".partial", ".filepart", ".crdownload", "~", NULL};
    if (depth > MOST_DEPTH)
        return sb_fail(err, SB_BAD_OPTION, "%s is deeper than the limit of %d folders; name a folder nearer the scans",
                       w->path, MOST_DEPTH);
    DIR *folder = opendir(w->path);
    if (!folder)
        return depth > 1 ? SB_OK
                         : sb_fail(err, SB_IO, "cannot read the folder %s: %s; check its name, and that it is mounted",
                                   w->path, strerror(errno));
    const size_t length = strlen(w->path), room = sizeof w->path - length;
    fstat(dirfd(folder), &w->barred[depth]);
    sb_status status = add(&w->listing->folders, w->path, &w->barred[depth], err);
    for (const struct dirent *entry; status == SB_OK && !*w->abort && (entry = readdir(folder));) {
        struct stat about;
        const char *name = entry->d_name;
        if (*name == '.' || sb_path_ends_in_any(name, TEMPORARY) ||
            (size_t)snprintf(w->path + length, room, "/%s", name) >= room ||
            fstatat(dirfd(folder), name, &about, 0) != 0)
            continue;
        if (S_ISREG(about.st_mode))
            status = add(&w->listing->files, w->path, &about, err);
        else if (S_ISDIR(about.st_mode) && !is_barred(w, depth, &about))
            status = enter(w, depth + 1, err);
    }
    closedir(folder);
    return status;
}

sb_status sb_listing_add(sb_listing *listing, const char *folder, const char *left_out, const atomic_bool *abort,
                         sb_error *err)
{
    walk w = {.listing = listing, .abort = abort};
    SB_TRY(sb_queue_path(w.path, err, "%s", folder));
    for (size_t end = strlen(w.path); end > 1 && w.path[end - 1] == '/';)
        w.path[--end] = '\0';
    stat(left_out, &w.barred[0]);
    return enter(&w, 1, err);
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const sb_listed *)a)->path, ((const sb_listed *)b)->path);
}

void sb_listing_sort(sb_listing *listing)
{
    if (listing->files.count)
        qsort(listing->files.items, listing->files.count, sizeof(sb_listed), by_path);
}

int sb_natural_order(const char *a, const char *b)
{
    static const char DIGITS[] = "0123456789";
    const int plain = strcmp(a, b);
    while (*a && *b) {
        size_t length = 1;
        if (strchr(DIGITS, *a) && strchr(DIGITS, *b)) {
            a += strspn(a, "0");
            b += strspn(b, "0");
            length = strspn(a, DIGITS);
            if (length != strspn(b, DIGITS))
                return length < strspn(b, DIGITS) ? -1 : 1;
        }
        const int order = strncmp(a, b, length);
        if (order)
            return order;
        a += length;
        b += length;
    }
    return *a || *b ? strcmp(a, b) : plain;
}

static int by_natural_order(const void *a, const void *b)
{
    return sb_natural_order(((const sb_listed *)a)->path, ((const sb_listed *)b)->path);
}

void sb_listing_sort_naturally(sb_listing *listing)
{
    if (listing->files.count)
        qsort(listing->files.items, listing->files.count, sizeof(sb_listed), by_natural_order);
}

static void clear(sb_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].path);
    free(list->items);
    *list = (sb_list){0};
}

void sb_listing_clear(sb_listing *listing)
{
    clear(&listing->files);
    clear(&listing->folders);
}

/* Each is opened, since a share's client may answer stat() from its cache. */
bool sb_listing_is_outdated(const sb_listing *listing)
{
    bool same = true;
    for (size_t i = 0; i < listing->folders.count && same; i++) {
        const sb_listed *listed = &listing->folders.items[i];
        const int folder = open(listed->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        struct stat about;
        same = folder >= 0 && fstat(folder, &about) == 0 && stamp_of(listed->path, &about).hash == listed->stamp.hash;
        if (folder >= 0)
            close(folder);
    }
    return !same;
}

/* The first file that does not sort before this path. */
static size_t position_of(const sb_list *files, const char *path)
{
    size_t low = 0, high = files->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (strcmp(files->items[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const sb_listed *sb_listing_find(const sb_listing *listing, const char *path)
{
    if (!listing)
        return NULL;
    const sb_list *files = &listing->files;
    const size_t at = position_of(files, path);
    return at < files->count && strcmp(files->items[at].path, path) == 0 ? &files->items[at] : NULL;
}

uint64_t sb_stamp_namesakes(const sb_listing *listing, const char *lead)
{
    static const char *const JOINTS[] = {".", "_master.", "_data_"};
    const int stem = sb_path_ends(lead, SB_MASTER) ? (int)(strlen(lead) - strlen(SB_MASTER)) : sb_path_stem(lead);
    const sb_list *files = &listing->files;
    uint64_t hash = 0;
    for (size_t i = 0; i < SB_COUNT(JOINTS); i++) {
        char start[PATH_MAX];
        sb_queue_path(start, NULL, "%.*s%s", stem, lead, JOINTS[i]);
        for (size_t at = position_of(files, start);
             at < files->count && strncmp(files->items[at].path, start, strlen(start)) == 0; at++)
            hash = mix(hash, files->items[at].stamp.hash);
    }
    return hash;
}

sb_stamp sb_stamp_files(const sb_listing *listing, const char *const *paths)
{
    sb_stamp all = {.hash = 1};
    for (; paths && *paths; paths++) {
        const sb_listed *listed = sb_listing_find(listing, *paths);
        struct stat about = {0};
        if (!listed)
            stat(*paths, &about);
        const sb_stamp one = listed ? listed->stamp : stamp_of(*paths, &about);
        all =
            (sb_stamp){mix(all.hash, one.hash), fmax(all.written_s, one.written_s), fmax(all.arrived_s, one.arrived_s)};
    }
    return all;
}
