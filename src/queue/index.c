/* Gives each scan a folder of its own. */
#include "queue/index.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/input.h"
#include "base/output.h"

/* Two parts and an ending fit the 255 bytes of a file's name. */
enum { MOST_PART_BYTES = 110, MOST_NAMESAKES = 100000 };

sb_status sb_queue_path(char path[PATH_MAX], sb_error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    if (length < PATH_MAX)
        return SB_OK;
    return sb_fail(err, SB_BAD_OPTION, "a path is over %d bytes long; choose shorter names", PATH_MAX);
}

sb_status sb_index_path(const char *folder, const char *ending, char path[PATH_MAX], sb_error *err)
{
    const char *name = sb_path_name(folder);
    return sb_queue_path(path, err, "%.*s" SB_INDEX_FOLDER "/%s%s", (int)(name - folder), folder, name, ending);
}

bool sb_index_read(const char *folder, const char *ending, char text[PATH_MAX])
{
    char path[PATH_MAX];
    FILE *file = sb_index_path(folder, ending, path, NULL) == SB_OK ? fopen(path, "rbe") : NULL;
    text[file ? fread(text, 1, PATH_MAX - 1, file) : 0] = '\0';
    return file && fclose(file) == 0;
}

json_t *sb_index_calibration(const char *folder)
{
    char path[PATH_MAX];
    return sb_queue_path(path, NULL, "%s/calibration.json", folder) == SB_OK ? json_load_file(path, 0, NULL) : NULL;
}

bool sb_index_is_free(const char *folder)
{
    char holder[PATH_MAX];
    struct stat about;
    return lstat(folder, &about) != 0 && !sb_index_read(folder, ".scan", holder);
}

sb_status sb_index_open(const char *out, sb_error *err)
{
    char index_folder[PATH_MAX], summary[PATH_MAX];
    if (!*out)
        return sb_fail(err, SB_BAD_OPTION, "the output has no name; give one with -o");
    SB_TRY(sb_queue_path(index_folder, err, "%s/" SB_INDEX_FOLDER "/", out));
    for (int sheet = 0; sheet < 2; sheet++) {
        SB_TRY(sb_queue_path(summary, err, "%s/%s", out, sheet ? "contact_sheet.html" : "summary.csv"));
        if (sb_input_exists(summary) && !sb_input_exists(index_folder))
            return sb_fail(err, SB_IO, "%s is not one that sideband wrote; move it, or choose another output", summary);
    }
    for (char *slash = index_folder; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (!sb_input_exists(index_folder) && mkdir(index_folder, 0777) != 0 && errno != EEXIST)
            return sb_write_failed(out, err);
    }
    return SB_OK;
}

/* One spelling for the many of a path. Only its folder is resolved, since the file may be yet to come. */
static sb_status identify(const char *path, char identity[PATH_MAX], sb_error *err)
{
    char given[PATH_MAX], resolved[PATH_MAX];
    const char *name = sb_path_name(path);
    SB_TRY(sb_queue_path(given, err, "%.*s.", (int)(name - path), path));
    if (realpath(given, resolved))
        return sb_queue_path(identity, err, "%s/%s", resolved, name);
    const bool relative = *path != '/' && getcwd(resolved, sizeof resolved);
    return sb_queue_path(identity, err, "%s%s%s", relative ? resolved : "", relative ? "/" : "", path);
}

/* Cuts between UTF-8 characters. */
static int shortened(const char *text, size_t length)
{
    if (length > MOST_PART_BYTES)
        for (length = MOST_PART_BYTES; length > 1 && (text[length] & 0xc0) == 0x80;)
            length--;
    return (int)length;
}

/* summary.csv and the contact sheet are UTF-8, and could not spell a name in another encoding. */
static void make_spellable(char *name)
{
    json_t *text = json_string(name);
    for (; !text && *name; name++)
        if (*name & 0x80)
            *name = '_';
    json_decref(text);
}

/* The scan's name; then that and its folder's; then those and a number. */
static sb_status candidate(const char *out, const char *identity, int attempt, char folder[PATH_MAX], sb_error *err)
{
    const char *name = sb_path_name(identity), *parent_end = name - (name > identity), *parent = parent_end;
    while (parent > identity && parent[-1] != '/')
        parent--;
    const size_t stem =
        sb_path_ends(name, "_master.h5") ? strlen(name) - strlen("_master.h5") : (size_t)sb_path_stem(name);
    const bool reserved = stem == 0 || *name == '.' || strncasecmp(name, "summary.csv", strlen("summary.csv")) == 0 ||
                          strncasecmp(name, "contact_sheet.html", strlen("contact_sheet.html")) == 0;
    char number[16] = "";
    if (attempt > 1)
        snprintf(number, sizeof number, "_%d", attempt);
    SB_TRY(sb_queue_path(folder, err, "%s/%s%.*s%s%.*s%s", out, reserved ? "_" : "", shortened(name, stem), name,
                         attempt ? "_" : "", attempt ? shortened(parent, (size_t)(parent_end - parent)) : 0, parent,
                         number));
    make_spellable(folder + strlen(out));
    return SB_OK;
}

/* Of two processes that claim a name at once, one writes the file and both read it. */
static sb_status claim(const char *folder, const char *identity, bool *ours, sb_error *err)
{
    char path[PATH_MAX], holder[PATH_MAX];
    SB_TRY(sb_index_path(folder, ".scan", path, err));
    const sb_status status =
        sb_index_is_free(folder) ? sb_save_bytes(identity, strlen(identity), &(sb_target){.path = path}, err) : SB_OK;
    const bool claimed = sb_index_read(folder, ".scan", holder);
    *ours = claimed && strcmp(holder, identity) == 0;
    return claimed ? SB_OK : status;
}

sb_status sb_write_json(FILE *stream, const void *json, sb_error *err)
{
    json_dumpf(json, stream, 0);
    return SB_OK;
}

sb_status sb_queue_place(const char *out, const char *path, sb_bytes *folder, sb_error *err)
{
    char identity[PATH_MAX], place[PATH_MAX];
    *folder = (sb_bytes){0};
    SB_TRY(sb_index_open(out, err));
    SB_TRY(identify(path, identity, err));
    for (int attempt = 0; attempt < MOST_NAMESAKES; attempt++) {
        bool ours = false;
        SB_TRY(candidate(out, identity, attempt, place, err));
        SB_TRY(claim(place, identity, &ours, err));
        if (ours)
            return sb_write_to_memory(sb_write_text, place, folder, err);
    }
    return sb_fail(err, SB_IO, "%s holds %d scans named as %s is; choose another output", out, MOST_NAMESAKES, path);
}

sb_status sb_index_note(const char *folder, const char *ending, const char *text, sb_error *err)
{
    char path[PATH_MAX];
    SB_TRY(sb_index_path(folder, ending, path, err));
    if (text)
        return sb_save_bytes(text, strlen(text), &(sb_target){.path = path, .overwrite = true}, err);
    return unlink(path) == 0 || errno == ENOENT ? SB_OK : sb_write_failed(path, err);
}

sb_status sb_queue_note_failure(const char *folder, const char *reason, sb_error *err)
{
    SB_TRY(sb_index_note(folder, ".lacks", NULL, err));
    return sb_index_note(folder, ".failed", reason, err);
}

void sb_index_forget(const char *folder)
{
    sb_queue_note_failure(folder, NULL, NULL);
    if (!sb_input_exists(folder))
        sb_index_note(folder, ".scan", NULL, NULL);
}

bool sb_index_lock(const char *folder, bool wait, int *lock)
{
    char path[PATH_MAX];
    *lock = sb_index_path(folder, ".lock", path, NULL) == SB_OK ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (*lock < 0 || flock(*lock, LOCK_EX | (wait ? 0 : LOCK_NB)) == 0)
        return true;
    const bool taken = errno == EWOULDBLOCK;
    close(*lock);
    *lock = -1;
    return !taken;
}

void sb_remove_tree(int parent, const char *name) /* NOLINT(misc-no-recursion): our own folders, four deep */
{
    const int opened = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = opened < 0 ? NULL : fdopendir(opened);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            sb_remove_tree(opened, entry->d_name);
    if (folder)
        closedir(folder);
    unlinkat(parent, name, folder ? AT_REMOVEDIR : 0);
}
