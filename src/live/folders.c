/* The scans' folders, which are numbered in the order of arrival. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/output.h"
#include "live/state.h"
#include "queue/index.h"

#define PREFIX "scan_"
enum { DIGITS = 6, LAST_NUMBER = 999999 };

double sb_free_disk_bytes(const char *folder)
{
    struct statvfs about;
    return statvfs(folder, &about) == 0 ? (double)about.f_bavail * (double)about.f_frsize : INFINITY;
}

static sb_status master_of(const char *folder, bool kept, char master[PATH_MAX], sb_error *err)
{
    char passing[PATH_MAX];
    SB_TRY(sb_index_path(folder, ".frames", passing, err));
    return sb_queue_path(master, err, "%s/%s" SB_MASTER, kept ? folder : passing, sb_path_name(folder));
}

bool sb_live_drop_frames(const char *folder)
{
    char passing[PATH_MAX];
    if (sb_index_path(folder, ".frames", passing, NULL) != SB_OK || !sb_input_exists(passing))
        return false;
    sb_remove_tree(AT_FDCWD, passing);
    return true;
}

/* Of two processes that want a name, one makes the folder. */
sb_status sb_live_claim_folder(sb_live *live, char folder[PATH_MAX], char master[PATH_MAX], sb_error *err)
{
    for (;; live->last_scan_number++) {
        if (live->last_scan_number >= LAST_NUMBER)
            return sb_fail(err, SB_IO, "%s has no scan number left; choose another output", live->out);
        SB_TRY(sb_queue_path(folder, err, "%s/" PREFIX "%0*zu", live->out, DIGITS, live->last_scan_number + 1));
        if (!sb_index_is_free(folder))
            continue;
        if (mkdir(folder, 0777) == 0)
            break;
        if (errno != EEXIST)
            return sb_write_failed(folder, err);
    }
    sb_status status = master_of(folder, !live->plan.drop_frames, master, err);
    if (status == SB_OK)
        status = sb_index_note(folder, ".scan", master, err);
    if (status == SB_OK)
        live->last_scan_number++;
    else
        rmdir(folder);
    return status;
}

static int is_scan_folder(const struct dirent *entry)
{
    const char *number = entry->d_name + strlen(PREFIX);
    return strncmp(entry->d_name, PREFIX, strlen(PREFIX)) == 0 && strspn(number, "0123456789") == DIGITS &&
           !number[DIGITS];
}

static sb_status take_on(sb_live *live, const char *name, sb_error *err)
{
    char folder[PATH_MAX], master[PATH_MAX], calibration[PATH_MAX];
    SB_TRY(sb_queue_path(folder, err, "%s/%s", live->out, name));
    SB_TRY(sb_queue_path(calibration, err, "%s/calibration.json", folder));
    SB_TRY(master_of(folder, false, master, err));
    if (!sb_input_exists(master))
        SB_TRY(master_of(folder, true, master, err));
    live->last_scan_number = strtoul(name + strlen(PREFIX), NULL, 10);
    const bool done = sb_input_exists(calibration), recorded = sb_input_exists(master);
    if (done)
        sb_live_drop_frames(folder);
    if (!done && !recorded)
        return SB_OK;
    sb_entry *entry = NULL;
    SB_TRY(sb_queue_add(live->queue, master, folder, &entry, err));
    sb_scan_status status = {.state = done ? SB_QUEUE_DONE : SB_QUEUE_QUEUED,
                             .skipped = done,
                             .stamp = sb_stamp_files(NULL, (const char *[]){recorded ? master : calibration, NULL})};
    status.stamp.hash = 0;
    sb_entry_update(live->queue, entry, &status, NULL);
    return SB_OK;
}

sb_status sb_live_take_stock(sb_live *live, sb_error *err)
{
    struct dirent **entries = NULL;
    const int count = scandir(live->out, &entries, is_scan_folder, alphasort);
    sb_status status = count < 0 ? sb_write_failed(live->out, err) : SB_OK;
    for (int i = 0; i < count; free(entries[i++]))
        if (status == SB_OK)
            status = take_on(live, entries[i]->d_name, err);
    free(entries);
    return status;
}
