/* Reading files. They are opened read-only, never locked or mapped, and held open only during a call, since a scan may
 * have thousands. */
#pragma once
#include "base/memory.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

enum { SB_HEAD_BYTES = 1024 };

typedef struct {
    const char *path;
    uint64_t bytes; /* when it was looked at */
    bool is_folder;
    uint8_t head[SB_HEAD_BYTES + 1]; /* its start, padded with zeros */
} sb_input;

/* What tells a file's contents from earlier ones, without reading them. All zero for a file that is missing. */
typedef struct {
    uint64_t inode, bytes, written_ns;
    uint64_t changed_ns, mode, links, owner, group; /* a change to the last four moves changed_ns too */
} sb_file_state;

sb_file_state sb_input_state(const char *path);
/* SB_INCOMPLETE if the file has been written to, replaced or removed since. */
sb_status sb_input_unchanged(const char *path, const sb_file_state *before, sb_error *err);

/* `path` must outlive *input. A missing file is SB_INCOMPLETE. */
sb_status sb_input_look(const char *path, sb_input *input, sb_error *err);
bool sb_input_exists(const char *path);
/* The caller closes *fd. */
sb_status sb_input_open(const char *path, int *fd, sb_error *err);
/* All of the bytes, or an error that names `path`. */
sb_status sb_input_read(int fd, const char *path, uint64_t offset, size_t bytes, void *out, sb_error *err);
/* Opens, reads and closes. */
sb_status sb_input_fetch(const char *path, uint64_t offset, size_t bytes, void *out, sb_error *err);
/* A whole text file, terminated and without a byte-order mark. */
sb_status sb_input_text(sb_scope *scope, const char *path, char **text, sb_error *err);
/* Drops a byte-order mark, and turns UTF-16 into UTF-8. `text` has room for 2 * count + 1. */
void sb_plain_text(const uint8_t *bytes, size_t count, char *text);
/* From Latin-1 or UTF-16. `text` has room for 3 * units + 1. */
void sb_units_to_utf8(const uint8_t *bytes, size_t units, size_t unit_bytes, bool big_endian, char *text);
/* What follows `key` and its separator on the line that starts with it, or "". It ends with the line. */
const char *sb_text_value(const char *text, const char *key);
/* The same as a number, or NaN. */
double sb_text_number(const char *text, const char *key);

/* Paths, in the scope's memory; NULL if there is none left. */
char *sb_path_format(sb_scope *scope, sb_error *err, const char *format, ...) __attribute__((format(printf, 3, 4)));
const char *sb_path_name(const char *path);
/* The length of `path` without its extension. */
int sb_path_stem(const char *path);
bool sb_path_ends(const char *path, const char *ending);

/* Calls `visit` with the path of each entry in the folder that holds `path`. */
sb_status sb_input_neighbours(const char *path, sb_status (*visit)(void *user, const char *path, sb_error *err),
                              void *user, sb_error *err);

static inline uint64_t sb_load_be(const uint8_t *bytes, size_t count)
{
    uint64_t value = 0;
    for (size_t i = 0; i < count; i++)
        value = value << 8 | bytes[i];
    return value;
}

static inline uint64_t sb_load_le(const uint8_t *bytes, size_t count)
{
    uint64_t value = 0;
    while (count--)
        value = value << 8 | bytes[count];
    return value;
}

/* Sizes from a file: the product, or UINT64_MAX if it overflows. */
static inline uint64_t sb_times(uint64_t a, uint64_t b)
{
    uint64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

/* Reverses the bytes of each value; `in` may be `out`. */
void sb_swap_bytes(const void *in, void *out, size_t values, size_t value_bytes);
