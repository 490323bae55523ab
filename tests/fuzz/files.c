/* Opens the input as a scan and reads some of its frames, and opens it as a mask. "<next file>" parts it into the files
 * FILE_NAMES, and then lines of options. */
#define _GNU_SOURCE /* NOLINT: for memmem */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "fuzz.h"
#include "read/mask.h"
#include "read/reader.h"
#include "runtime/options.h"

static const char *const NAMES[] = {FILE_NAMES};
static char folder[] = "/tmp/sideband-fuzz-XXXXXX", paths[SB_COUNT(NAMES)][64];

static void remove_files(void)
{
    for (size_t i = 0; i < SB_COUNT(NAMES); i++)
        unlink(paths[i]);
    rmdir(folder);
}

/* Returns how many bytes are left over. */
static size_t write_files(const uint8_t *data, size_t size)
{
    static const char NEXT[] = "<next file>";
    if (!paths[0][0])
        REQUIRE(mkdtemp(folder) && atexit(remove_files) == 0);
    for (size_t i = 0; i < SB_COUNT(NAMES); i++) {
        const uint8_t *end = memmem(data, size, NEXT, strlen(NEXT));
        const size_t bytes = end ? (size_t)(end - data) : size, used = end ? bytes + strlen(NEXT) : size;
        snprintf(paths[i], sizeof paths[i], "%s/%s", folder, NAMES[i]);
        unlink(paths[i]);
        FILE *file = bytes || i == 0 ? fopen(paths[i], "wb") : NULL;
        REQUIRE(!file || (fwrite(data, 1, bytes, file) == bytes && fclose(file) == 0));
        data += used;
        size -= used;
    }
    return size;
}

/* Each line is a name, a space and a value. */
static sb_read_options read_options(const uint8_t *data, size_t size)
{
    sb_options options = sb_options_or_defaults(NULL);
    char *text = strndup((const char *)data, size), *rest = text;
    for (char *value, *name; (value = strsep(&rest, "\n")) && (name = strsep(&value, " "));)
        if (strcmp(name, "calibration") != 0) /* it would open any file */
            sb_options_set(&options, name, value, &(sb_error){""});
    free(text);
    return options.read;
}

static void read_as_mask(sb_host *host)
{
    sb_scope scope = {.host = host};
    uint8_t mask[4 * 5];
    sb_scope_end(&scope, sb_read_mask(&scope, paths[0], (int[]){4, 5}, mask, &(sb_error){""}));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    sb_host host = {.threads = 1, .limit_bytes = 256 << 20};
    sb_reader *reader = NULL;
    sb_error err = {""};
    const size_t left = write_files(data, size);
    if (memmem(data, size, "\x89HDF", 4)) /* that parser is the HDF5 library's */
        return 0;
    sb_read_options options = read_options(data + size - left, left);
    options.whole_rows |= size % 2;
    read_as_mask(&host);
    if (sb_reader_open(&host, paths[0], &options, &reader, &err) == SB_OK) {
        const size_t frames = sb_area(reader->info.scan), count = SB_MIN(frames, 3);
        const size_t frame_bytes = sb_area(reader->info.detector) * sb_type_bytes(reader->info.type);
        const char *format = json_string_value(json_object_get(reader->about, "format"));
        const bool compressed = strcmp(format, "TIFF") == 0 || strcmp(format, "MATLAB") == 0;
        REQUIRE(frames * frame_bytes > 0);
        REQUIRE(compressed || frames * frame_bytes <= 8 * size); /* a pixel takes a bit at least */
        void *values = sb_alloc(&host, count, frame_bytes, "frames", &err);
        if (values) {
            reader->frames->read(reader->frames, 0, count, values, &err);
            reader->frames->read(reader->frames, frames - count, count, values, &err);
        }
        sb_free(values);
        reader->close(reader);
    } else {
        REQUIRE(err.message[0]);
    }
    REQUIRE(host.used_bytes == 0);
    return 0;
}
