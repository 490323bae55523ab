/* One interface to the frames of every file format. */
#pragma once
#include <jansson.h>

#include "base/host.h"
#include "base/packing.h"
#include "runtime/read_options.h"

typedef struct sb_reader sb_reader;

/* Frames are numbered by scan position, row-major: skipped and flyback frames are already left out. Any number of
 * threads may read at once. Errors name the file. */
struct sb_reader {
    sb_scan_info info;
    const uint8_t *flagged;   /* a byte for each detector pixel, non-zero if the file calls it bad; or NULL */
    json_t *about;            /* the format, the files, and where each recorded value came from */
    const char *const *files; /* absolute paths, ending with NULL; the first stands for the set */
    bool shape_unconfirmed;   /* the scan's shape is a guess that its frames could not confirm */
    bool proven_whole;        /* the files themselves say how many frames there should be */

    /* The stored values, as info.type in this machine's byte order. */
    sb_status (*read)(sb_reader *, size_t first_frame, size_t frames, void *out, sb_error *);

    /* Where each frame is one little-endian chunk that a device can decode, `packing` is not SB_PACKING_NONE and
     * read_packed() gives the chunks as they are: frame i at bytes[starts[i]], sizes[i] long. Room for `frames` times
     * packed_frame_bytes always suffices. */
    sb_packing packing;
    size_t packed_frame_bytes;
    sb_status (*read_packed)(sb_reader *, size_t first_frame, size_t frames, uint8_t *bytes, size_t *starts,
                             uint32_t *sizes, sb_error *);
    /* The error for a chunk that did not decode. */
    sb_status (*damaged)(sb_reader *, size_t frame, sb_error *);

    void (*close)(sb_reader *);
};

sb_status sb_reader_open(sb_host *host, const char *path, const sb_read_options *options, sb_reader **reader,
                         sb_error *err);
sb_status sb_reader_wrap(sb_host *host, const sb_frame_source *source, sb_reader **reader, sb_error *err);
/* Also arranges the frames as the options say. */
sb_status sb_reader_wrap_with(sb_host *host, const sb_frame_source *source, const sb_read_options *options,
                              sb_reader **reader, sb_error *err);
sb_file_role sb_reader_role(const char *path);
/* Whether the file stands for a scan in a format that is read, and not only recognised, as a zip archive is. */
bool sb_reader_reads(const char *path);
