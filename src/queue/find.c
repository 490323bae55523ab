/* Which of the files may be scans. Each gets an entry in the queue. */
#include "queue/find.h"

#include <stdlib.h>
#include <string.h>

#include "base/input.h"
#include "queue/index.h"
#include "queue/queue.h"
#include "read/formats/npy.h"
#include "read/reader.h"
#include "result/record.h"
#include "runtime/context.h"

static sb_status add_scan(sb_poller *s, const char *path, bool named, sb_error *err)
{
    sb_queue *queue = s->queue;
    const json_t *id = json_object_get(s->ids, path);
    if (id) {
        queue->entries[json_integer_value(id)]->present = true;
        return SB_OK;
    }
    sb_entry *entry = NULL;
    SB_TRY(sb_queue_add(queue, path, NULL, &entry, err));
    entry->named = named;
    entry->present = true;
    if (json_object_set_new_nocheck(s->ids, path, json_integer((json_int_t)queue->count - 1)) != 0)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for the queue; close other programs");
    return SB_OK;
}

/* An Arina's data files stand for their master, which need not exist yet; any other file stands for itself. */
static const char *main_file_of(const char *path, char master[PATH_MAX])
{
    int set = 0;
    const bool is_data = sb_path_ends(path, ".h5") && sb_arina_data_file_number(path, &set);
    return is_data && sb_queue_path(master, NULL, "%.*s" SB_MASTER, set, path) == SB_OK ? master : path;
}

/* Any file of a set names the set, and *.h5 names it several times. */
static sb_status add_named(sb_poller *s, const char *path, sb_error *err)
{
    char lead[PATH_MAX];
    sb_scan *scan = NULL;
    if (sb_file_role_of(path) != SB_FILE_PART)
        return add_scan(s, path, true, err);
    if (sb_scan_open(s->context, path, &s->options, &scan, err) != SB_OK)
        return add_scan(s, main_file_of(path, lead), true, err);
    const sb_status status = sb_queue_path(lead, err, "%.*s%s", (int)(sb_path_name(path) - path), path,
                                           sb_path_name(sb_scan_files(scan)[0]));
    sb_scan_close(scan);
    return status == SB_OK ? add_scan(s, lead, true, err) : status;
}

/* An image or a mask, as `sideband image` writes and reads. */
static bool is_flat_npy(sb_host *host, const char *path)
{
    sb_scope scope = {.host = host};
    sb_input file;
    sb_npy_layout layout;
    sb_error ignored;
    return sb_input_look(path, &file, NULL) == SB_OK &&
           sb_scope_end(&scope, sb_npy_describe(&scope, &file, &layout, &ignored)) == SB_OK && layout.rank < 3;
}

/* Content decides. A scan's usual ending counts too, so that one that is damaged or has only just begun is listed with
 * the reason. */
static bool looks_like_scan(sb_host *host, const char *path)
{
    static const char *const USUAL[] = {".h5",  ".hdf5", ".hdf", ".nxs", ".emd",  ".hspy", ".mat", ".mib",
                                        ".npy", ".dm3",  ".dm4", ".mrc", ".mrcs", ".raw",  NULL};
    char master[PATH_MAX];
    if (main_file_of(path, master) != path)
        return true;
    if (!sb_path_ends_in_any(path, USUAL) && !sb_reader_reads(path))
        return false;
    const bool is_sidecar = sb_path_ends(path, ".h5") && sb_file_role_of(path) == SB_FILE_PART;
    return !is_sidecar && !is_flat_npy(host, path) && !sb_result_file_holds(path, "phase");
}

static const char *const BARE[] = {".raw", ".bin", ".dat", NULL};

bool sb_stands_for_scan(sb_host *host, const sb_options *options, const char *path)
{
    char master[PATH_MAX];
    if (options->read.raw_type.given)
        return sb_path_ends_in_any(path, BARE);
    return main_file_of(path, master) == path && looks_like_scan(host, path);
}

/* A file is read once for each state of it. Bare frames have no content to tell by. */
static bool may_be_scan(const sb_poller *s, const sb_listing *earlier, sb_listed *file)
{
    if (s->options.read.raw_type.given)
        return sb_path_ends_in_any(file->path, BARE);
    const sb_listed *known = sb_listing_find(earlier, file->path);
    const bool same = known && known->stamp.hash == file->stamp.hash;
    return file->is_scan = same ? known->is_scan : looks_like_scan(&s->context->host, file->path);
}

static sb_status add_all(sb_poller *s, const sb_listing *earlier, sb_error *err)
{
    sb_queue *queue = s->queue;
    for (const char *const *path = queue->plan.paths; *path; path++) {
        struct stat about;
        const bool is_folder = queue->plan.watch || (stat(*path, &about) == 0 && S_ISDIR(about.st_mode));
        SB_TRY(is_folder ? sb_listing_add(&s->listing, *path, queue->plan.out, &queue->stopping, err)
                         : add_named(s, *path, err));
    }
    sb_listing_sort_naturally(&s->listing);
    for (size_t i = 0; i < s->listing.files.count; i++) {
        sb_listed *file = &s->listing.files.items[i];
        char master[PATH_MAX];
        SB_TRY(sb_poll(&s->context->host, err));
        if (may_be_scan(s, earlier, file))
            SB_TRY(add_scan(s, main_file_of(file->path, master), false, err));
    }
    sb_listing_sort(&s->listing);
    return SB_OK;
}

sb_status sb_find_scans(sb_poller *s, sb_error *err)
{
    sb_listing earlier = s->listing;
    s->listing = (sb_listing){0};
    for (size_t i = 0; i < s->queue->count; i++)
        s->queue->entries[i]->present = false;
    const sb_status status = add_all(s, &earlier, err);
    sb_listing_clear(&earlier);
    if (status != SB_OK)
        sb_listing_clear(&s->listing);
    return status;
}
