#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

sb_status sb_write_failed(const char *path, sb_error *err)
{
    const int reason = errno;
    const char *advice = reason == ENOSPC || reason == EDQUOT || reason == EFBIG
                             ? "free some space or choose another disk"
                         : reason == ENOENT ? "make its folder first, or choose another place"
                                            : "choose another place";
    return sb_fail(err, SB_IO, "cannot write %s: %s; %s", path, strerror(reason), advice);
}

sb_status sb_fail_foreign(const char *path, const char *whole, sb_error *err)
{
    return sb_fail(err, SB_IO, "%s is not part of %s, so --overwrite leaves it; move it, or choose another output",
                   path, whole);
}

static bool join(char path[PATH_MAX], const char *folder, const char *prefix, const char *name)
{
    if (snprintf(path, PATH_MAX, "%s/%s%s", folder, prefix, name) < PATH_MAX)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

/* Cuts the last name off a path, in place. */
static void go_up(char *path)
{
    size_t end = strlen(path);
    while (end > 1 && path[end - 1] == '/')
        end--;
    while (end > 0 && path[end - 1] != '/')
        end--;
    if (end == 0)
        path[end++] = '.';
    path[end] = '\0';
}

static sb_status copy_path(char copy[PATH_MAX], const char *path, sb_error *err)
{
    if (!path || !*path)
        return sb_fail(err, SB_BAD_OPTION, "the output has no name; give one with -o");
    if (snprintf(copy, PATH_MAX, "%s", path) < PATH_MAX)
        return SB_OK;
    return sb_fail(err, SB_BAD_OPTION, "the output's name is over %d bytes long; choose a shorter one", PATH_MAX);
}

/* Makes a hidden file or folder in `parent`, with the permissions that the user's umask gives. mkstemp() would make it
 * private. Returns what open() or mkdir() does. */
static int make_hidden(char path[PATH_MAX], const char *parent, bool folder)
{
    for (int attempt = 0;; attempt++) {
        char name[64];
        snprintf(name, sizeof name, "%ld-%d.partial", (long)getpid(), attempt);
        if (!join(path, parent, ".sideband-", name))
            return -1;
        const int made = folder ? mkdir(path, 0777) : open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (made >= 0 || errno != EEXIST)
            return made;
    }
}

static sb_status may_replace(const char *path, const sb_target *target, sb_error *err)
{
    struct stat old, input;
    if (lstat(path, &old) != 0)
        return errno == ENOENT ? SB_OK : sb_write_failed(path, err);
    if (stat(path, &old) == 0 && !S_ISREG(old.st_mode))
        return sb_fail(err, SB_IO, "%s is a folder or a device, not a file; choose another name", path);
    for (const char *const *name = target->inputs; name && *name; name++)
        if (stat(*name, &input) == 0 && input.st_dev == old.st_dev && input.st_ino == old.st_ino)
            return sb_fail(err, SB_IO, "%s is an input, which is never replaced; choose another output", path);
    if (!target->overwrite)
        return sb_fail(err, SB_IO, "%s already exists; choose another output, or add --overwrite", path);
    return SB_OK;
}

/* Closes a stream, and tells whether all that was written to it arrived. */
static bool close_whole(FILE *stream)
{
    const bool failed = ferror(stream);
    const int reason = errno;
    if (fclose(stream) != 0)
        return false;
    errno = reason;
    return !failed;
}

/* ---- Files ---- */

sb_status sb_output_open(sb_output *output, const sb_target *target, sb_error *err)
{
    char parent[PATH_MAX];
    SB_TRY(copy_path(parent, target->path, err));
    SB_TRY(may_replace(target->path, target, err));
    go_up(parent);
    output->target = *target;
    const int file = make_hidden(output->temporary, parent, false);
    if (file < 0)
        return sb_write_failed(target->path, err);
    if ((output->stream = fdopen(file, "wb")))
        return SB_OK;
    close(file);
    unlink(output->temporary);
    return sb_fail(err, SB_NO_MEMORY, "no memory is left to write %s; close other programs", target->path);
}

sb_status sb_write_at(int fd, const char *path, const void *data, size_t bytes, uint64_t offset, sb_error *err)
{
    const size_t most_bytes = 1 << 30; /* macOS refuses 2 GiB at once */
    for (size_t done = 0; done < bytes;) {
        const size_t part = bytes - done < most_bytes ? bytes - done : most_bytes;
        const ssize_t written = pwrite(fd, (const char *)data + done, part, (off_t)(offset + done));
        if (written < 0 && errno != EINTR)
            return sb_write_failed(path, err);
        done += written < 0 ? 0 : (size_t)written;
    }
    return SB_OK;
}

sb_status sb_output_write_at(sb_output *output, const void *data, size_t bytes, uint64_t offset, sb_error *err)
{
    return sb_write_at(fileno(output->stream), output->target.path, data, bytes, offset, err);
}

static sb_status name_file(const sb_output *output, sb_error *err)
{
    const char *path = output->target.path;
    /* A link never replaces a file that appeared meanwhile, but not every file system has links. */
    if (link(output->temporary, path) == 0) {
        unlink(output->temporary);
        return SB_OK;
    }
    SB_TRY(may_replace(path, &output->target, err));
    return rename(output->temporary, path) == 0 ? SB_OK : sb_write_failed(path, err);
}

sb_status sb_output_end(sb_output *output, sb_status status, sb_error *err)
{
    if (!close_whole(output->stream) && status == SB_OK)
        status = sb_write_failed(output->target.path, err);
    if (status == SB_OK)
        status = name_file(output, err);
    if (status != SB_OK)
        unlink(output->temporary);
    return status;
}

sb_status sb_target_check(const sb_target *target, sb_error *err)
{
    sb_output output;
    SB_TRY(sb_output_open(&output, target, err));
    sb_output_end(&output, SB_CANCELLED, NULL);
    return SB_OK;
}

sb_status sb_write_text(FILE *stream, const void *text, sb_error *err)
{
    fputs(text, stream);
    return SB_OK;
}

sb_status sb_write_to_file(sb_writer write, const void *subject, const sb_target *target, sb_error *err)
{
    sb_output output;
    SB_TRY(sb_output_open(&output, target, err));
    return sb_output_end(&output, write(output.stream, subject, err), err);
}

sb_status sb_save_bytes(const void *data, size_t size, const sb_target *target, sb_error *err)
{
    sb_output output;
    SB_TRY(sb_output_open(&output, target, err));
    const bool written = fwrite(data, 1, size, output.stream) == size;
    return sb_output_end(&output, written ? SB_OK : sb_write_failed(target->path, err), err);
}

/* ---- Memory ---- */

sb_status sb_write_to_memory(sb_writer write, const void *subject, sb_bytes *bytes, sb_error *err)
{
    *bytes = (sb_bytes){0};
    FILE *stream = open_memstream(&bytes->data, &bytes->size);
    sb_status status = stream ? write(stream, subject, err) : SB_OK;
    if ((!stream || !close_whole(stream)) && status == SB_OK)
        status = sb_fail(err, SB_NO_MEMORY, "no memory is left for the output; close other programs");
    if (status != SB_OK)
        sb_bytes_free(bytes);
    return status;
}

void sb_bytes_free(sb_bytes *bytes)
{
    if (!bytes)
        return;
    free(bytes->data);
    *bytes = (sb_bytes){0};
}

/* ---- Folders ---- */

static sb_status may_replace_all(const sb_output_folder *folder, sb_error *err)
{
    for (const char *const *name = folder->names; *name; name++) {
        char path[PATH_MAX];
        if (!join(path, folder->target.path, "", *name))
            return sb_write_failed(folder->target.path, err);
        SB_TRY(may_replace(path, &folder->target, err));
    }
    return SB_OK;
}

sb_status sb_output_folder_open(sb_output_folder *folder, const sb_target *target, const char *const *names,
                                sb_error *err)
{
    char nearest[PATH_MAX]; /* the folder itself if it exists, or the closest one above it that does */
    struct stat about;
    SB_TRY(copy_path(nearest, target->path, err));
    folder->target = *target;
    folder->names = names;
    if (stat(nearest, &about) == 0 && !S_ISDIR(about.st_mode))
        return sb_fail(err, SB_IO, "%s is a file, not a folder; choose another output", nearest);
    SB_TRY(may_replace_all(folder, err));
    while (lstat(nearest, &about) != 0 && errno == ENOENT && strcmp(nearest, ".") != 0)
        go_up(nearest);
    return make_hidden(folder->staging, nearest, true) == 0 ? SB_OK : sb_write_failed(target->path, err);
}

sb_status sb_output_folder_write(const sb_output_folder *folder, const char *name, sb_writer write, const void *subject,
                                 sb_error *err)
{
    char path[PATH_MAX];
    FILE *stream = join(path, folder->staging, "", name) ? fopen(path, "wbe") : NULL;
    if (!stream)
        return sb_write_failed(folder->target.path, err);
    const sb_status status = write(stream, subject, err);
    return close_whole(stream) || status != SB_OK ? status : sb_write_failed(folder->target.path, err);
}

static void make_parents(const char *path)
{
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%s", path);
    go_up(parent);
    for (char *slash = parent; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(parent, 0777);
    }
}

/* Moves a file, if there is one. */
static bool move(const char *from, const char *from_prefix, const char *to, const char *to_prefix, const char *name)
{
    char source[PATH_MAX], destination[PATH_MAX];
    return join(source, from, from_prefix, name) && join(destination, to, to_prefix, name) &&
           (rename(source, destination) == 0 || errno == ENOENT);
}

/* The old files all leave before a new one comes, so that two results never mix, and they return on a failure. */
static sb_status swap_files(const sb_output_folder *folder, sb_error *err)
{
    const char *const *names = folder->names, *path = folder->target.path, *staging = folder->staging;
    size_t left = 0;
    while (names[left] && move(path, "", staging, "old-", names[left]))
        left++;
    size_t waiting = left;
    while (!names[left] && waiting > 0 && move(staging, "", path, "", names[waiting - 1]))
        waiting--;
    if (!names[left] && waiting == 0)
        return SB_OK;
    const sb_status status = sb_write_failed(path, err);
    for (size_t i = waiting; i < left; i++)
        move(path, "", staging, "", names[i]);
    while (left > 0)
        move(staging, "old-", path, "", names[--left]);
    return status;
}

static void remove_staging(const sb_output_folder *folder)
{
    char path[PATH_MAX];
    for (const char *const *name = folder->names; *name; name++)
        for (int old = 0; old < 2; old++)
            if (join(path, folder->staging, old ? "old-" : "", *name))
                unlink(path);
    rmdir(folder->staging);
}

sb_status sb_output_folder_end(sb_output_folder *folder, sb_status status, sb_error *err)
{
    const char *path = folder->target.path;
    if (status == SB_OK && access(path, F_OK) != 0) {
        make_parents(path);
        if (access(path, F_OK) != 0 && rename(folder->staging, path) == 0)
            return SB_OK;
        mkdir(path, 0777); /* for a name such as "new/.", which rename() refuses */
        if (access(path, F_OK) != 0)
            status = sb_write_failed(path, err);
    }
    if (status == SB_OK)
        status = may_replace_all(folder, err);
    if (status == SB_OK)
        status = swap_files(folder, err);
    remove_staging(folder);
    return status;
}
