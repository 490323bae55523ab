#include "read/formats/tiff_file.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/numbers.h"

enum { LIBTIFF_4_5 = 20221213, MOST_ALLOCATION_BYTES = 1 << 28 };

typedef struct {
    int fd;
    uint64_t at, bytes;
} handle;

bool sb_tiff_fetch(TIFF *tiff, uint64_t offset, size_t bytes, void *out)
{
    return sb_input_read(((handle *)TIFFClientdata(tiff))->fd, "", offset, bytes, out, NULL) == SB_OK;
}

static tmsize_t read_bytes(thandle_t user, void *out, tmsize_t wanted)
{
    handle *h = user;
    const size_t bytes = SB_MIN((uint64_t)wanted, h->bytes - SB_MIN(h->at, h->bytes));
    if (sb_input_read(h->fd, "", h->at, bytes, out, NULL) != SB_OK)
        return -1;
    h->at += bytes;
    return (tmsize_t)bytes;
}

static tmsize_t write_nothing(thandle_t user, void *bytes, tmsize_t count)
{
    return -1;
}

static toff_t seek(thandle_t user, toff_t offset, int from)
{
    handle *h = user;
    return h->at = offset + (from == SEEK_CUR ? h->at : from == SEEK_END ? h->bytes : 0);
}

static toff_t size(thandle_t user)
{
    return ((handle *)user)->bytes;
}

static int release(thandle_t user)
{
    close(((handle *)user)->fd);
    free(user);
    return 0;
}

/* Neither mapped, nor with its strips cut up. */
#define OPENING(path, h) path, "rmc", h, read_bytes, write_nothing, seek, release, size, NULL, NULL

#if TIFFLIB_VERSION >= LIBTIFF_4_5
static int say_nothing(TIFF *tiff, void *user, const char *module, const char *format, va_list arguments)
{
    return 1;
}

static TIFF *open_quietly(const char *path, handle *h)
{
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options)
        return NULL;
    TIFFOpenOptionsSetErrorHandlerExtR(options, say_nothing, NULL);
    TIFFOpenOptionsSetWarningHandlerExtR(options, say_nothing, NULL);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, MOST_ALLOCATION_BYTES);
    TIFF *tiff = TIFFClientOpenExt(OPENING(path, h), options);
    TIFFOpenOptionsFree(options);
    return tiff;
}
#else
static TIFF *open_quietly(const char *path, handle *h)
{
    TIFFSetErrorHandler(NULL); /* older versions have only handlers for the whole process */
    TIFFSetWarningHandler(NULL);
    return TIFFClientOpen(OPENING(path, h));
}
#endif

sb_status sb_tiff_open(const sb_input *file, TIFF **tiff, sb_error *err)
{
    int fd = -1;
    SB_TRY(sb_input_open(file->path, &fd, err));
    handle *h = malloc(sizeof *h);
    if (!h) {
        close(fd);
        return sb_fail(err, SB_NO_MEMORY, "no memory is left to open %s; close other programs", file->path);
    }
    *h = (handle){.fd = fd, .bytes = file->bytes};
    if ((*tiff = open_quietly(file->path, h)))
        return SB_OK;
    release(h);
    return sb_fail(err, SB_INCOMPLETE, "%s is cut short or damaged: its first page does not open", file->path);
}
