#include "base/input.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/option.h"
#include "base/read_limits.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the readers take this machine to be little-endian");

static sb_status refused(const char *path, sb_error *err)
{
    if (errno == ENOENT)
        return sb_fail(err, SB_INCOMPLETE, "%s is missing", path);
    return sb_fail(err, SB_IO, "cannot read %s: %s", path, strerror(errno));
}

sb_status sb_input_look(const char *path, sb_input *input, sb_error *err)
{
    struct stat about;
    if (stat(path, &about) != 0)
        return refused(path, err);
    *input = (sb_input){.path = path, .bytes = (uint64_t)about.st_size, .is_folder = S_ISDIR(about.st_mode)};
    if (input->is_folder)
        return SB_OK;
    if (!S_ISREG(about.st_mode))
        return sb_fail(err, SB_BAD_INPUT, "%s is a pipe or a device; save the scan as a file", path);
    return sb_input_fetch(path, 0, SB_MIN(input->bytes, SB_HEAD_BYTES), input->head, err);
}

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

sb_file_state sb_input_state(const char *path)
{
    struct stat about;
    if (stat(path, &about) != 0)
        return (sb_file_state){0};
    return (sb_file_state){.inode = about.st_ino,
                           .bytes = (uint64_t)about.st_size,
                           .written_ns = nanoseconds(about.st_mtim),
                           .changed_ns = nanoseconds(about.st_ctim),
                           .mode = about.st_mode,
                           .links = about.st_nlink,
                           .owner = about.st_uid,
                           .group = about.st_gid};
}

sb_status sb_input_unchanged(const char *path, const sb_file_state *before, sb_error *err)
{
    const sb_file_state now = sb_input_state(path);
    /* A writer may put the time of writing back, but cannot do so with the time of change. */
    const bool explained = now.mode != before->mode || now.links != before->links || now.owner != before->owner ||
                           now.group != before->group;
    if (now.inode == before->inode && now.bytes == before->bytes && now.written_ns == before->written_ns &&
        (now.changed_ns == before->changed_ns || explained))
        return SB_OK;
    return sb_fail(err, SB_INCOMPLETE, "%s changed while it was read; wait until it is whole, and open it again", path);
}

bool sb_input_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

sb_status sb_input_open(const char *path, int *fd, sb_error *err)
{
    *fd = open(path, O_RDONLY | O_CLOEXEC);
    return *fd < 0 ? refused(path, err) : SB_OK;
}

sb_status sb_input_read(int fd, const char *path, uint64_t offset, size_t bytes, void *out, sb_error *err)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t got = pread(fd, (char *)out + done, SB_MIN(bytes - done, 1U << 30), (off_t)(offset + done));
        if (got == 0)
            return sb_fail(err, SB_INCOMPLETE, "%s has become shorter", path);
        if (got < 0 && errno != EINTR)
            return refused(path, err);
        done += (size_t)SB_MAX(got, 0);
    }
    return SB_OK;
}

sb_status sb_input_fetch(const char *path, uint64_t offset, size_t bytes, void *out, sb_error *err)
{
    int fd = -1;
    SB_TRY(sb_input_open(path, &fd, err));
    const sb_status status = sb_input_read(fd, path, offset, bytes, out, err);
    close(fd);
    return status;
}

void sb_units_to_utf8(const uint8_t *bytes, size_t units, size_t unit_bytes, bool big_endian, char *text)
{
    for (size_t i = 0; i < units; i++) {
        const unsigned unit = (unsigned)(big_endian ? sb_load_be : sb_load_le)(bytes + i * unit_bytes, unit_bytes);
        if (unit >= 0x800)
            *text++ = (char)(0xe0 | unit >> 12);
        if (unit >= 0x80)
            *text++ = (char)(unit >= 0x800 ? 0x80 | (unit >> 6 & 63) : 0xc0 | unit >> 6);
        *text++ = (char)(unit >= 0x80 ? 0x80 | (unit & 63) : unit);
    }
    *text = '\0';
}

void sb_plain_text(const uint8_t *bytes, size_t count, char *text)
{
    const size_t mark = count >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    if (count >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0))
        sb_units_to_utf8(bytes + 2, count / 2 - 1, 2, bytes[0] == 0xfe, text);
    else
        ((char *)memcpy(text, bytes + mark, count - mark))[count - mark] = '\0';
}

sb_status sb_input_text(sb_scope *scope, const char *path, char **text, sb_error *err)
{
    sb_input input;
    SB_TRY(sb_input_look(path, &input, err));
    if (input.bytes > SB_MOST_TEXT_BYTES)
        return sb_fail(err, SB_BAD_INPUT, "%s is over the limit of %d MiB for a header; is it the right file?", path,
                       SB_MOST_TEXT_BYTES >> 20);
    uint8_t *bytes = NULL;
    SB_NEW_IN(bytes, scope, input.bytes, "a header", err);
    SB_NEW_IN(*text, scope, 2 * input.bytes + 1, "a header", err);
    SB_TRY(sb_input_fetch(path, 0, input.bytes, bytes, err));
    sb_plain_text(bytes, input.bytes, *text);
    return SB_OK;
}

const char *sb_text_value(const char *text, const char *key)
{
    const size_t length = strlen(key);
    for (; *(text += strspn(text, "\r\n\t ")); text += strcspn(text, "\r\n")) {
        if (strncasecmp(text, key, length) != 0)
            continue;
        const char *separator = text + length + strspn(text + length, "\t ");
        if (*separator == ':' || *separator == '=')
            return separator + 1 + strspn(separator + 1, "\t ");
    }
    return "";
}

double sb_text_number(const char *text, const char *key)
{
    const char *value = sb_text_value(text, key);
    char word[64];
    snprintf(word, sizeof word, "%.*s", (int)strcspn(value, "\r\n"), value);
    double number = NAN;
    const char *rest = sb_read_number(word, &number);
    return rest && *rest != ',' ? number : NAN; /* a comma may be a decimal point or part thousands */
}

char *sb_path_format(sb_scope *scope, sb_error *err, const char *format, ...)
{
    char path[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    char *kept = sb_scope_alloc(scope, strlen(path) + 1, 1, "a file's name", err);
    return kept ? memcpy(kept, path, strlen(path) + 1) : NULL;
}

const char *sb_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

int sb_path_stem(const char *path)
{
    const char *dot = strrchr(sb_path_name(path), '.');
    return (int)(dot ? (size_t)(dot - path) : strlen(path));
}

bool sb_path_ends(const char *path, const char *ending)
{
    return strlen(path) >= strlen(ending) && strcasecmp(path + strlen(path) - strlen(ending), ending) == 0;
}

sb_status sb_input_neighbours(const char *path, sb_status (*visit)(void *user, const char *path, sb_error *err),
                              void *user, sb_error *err)
{
    char neighbour[2 * PATH_MAX];
    const int folder_length = (int)(sb_path_name(path) - path);
    snprintf(neighbour, sizeof neighbour, "%.*s.", folder_length, path);
    DIR *folder = opendir(neighbour);
    if (!folder)
        return refused(neighbour, err);
    sb_status status = SB_OK;
    for (const struct dirent *entry; status == SB_OK && (entry = readdir(folder));) {
        snprintf(neighbour, sizeof neighbour, "%.*s%s", folder_length, path, entry->d_name);
        status = visit(user, neighbour, err);
    }
    closedir(folder);
    return status;
}

#define SWAP_EACH(bits, first)                                       \
    for (size_t i = first; i < values; i++) {                        \
        uint##bits##_t value;                                        \
        memcpy(&value, (const char *)in + i * (bits / 8), bits / 8); \
        value = __builtin_bswap##bits(value);                        \
        memcpy((char *)out + i * (bits / 8), &value, bits / 8);      \
    }

/* Two values of eight bytes at a time, as x86's baseline has no shuffle of bytes for the compiler to use. Returns how
 * many it did. */
static size_t swap_pairs(const char *in, char *out, size_t values)
{
    typedef uint16_t lanes __attribute__((vector_size(16)));
    for (size_t at = 0; at < values / 2 * sizeof(lanes); at += sizeof(lanes)) {
        lanes x;
        memcpy(&x, in + at, sizeof x);
        x = (lanes){x[3], x[2], x[1], x[0], x[7], x[6], x[5], x[4]};
        x = x << 8 | x >> 8;
        memcpy(out + at, &x, sizeof x);
    }
    return values / 2 * 2;
}

void sb_swap_bytes(const void *in, void *out, size_t values, size_t value_bytes)
{
    if (value_bytes == 2) {
        SWAP_EACH(16, 0)
    } else if (value_bytes == 4) {
        SWAP_EACH(32, 0)
    } else if (value_bytes == 8) {
        SWAP_EACH(64, swap_pairs(in, out, values))
    } else if (in != out) {
        memcpy(out, in, values);
    }
}
