/* A scan in a file of any format: its description, and its frames. */
#pragma once
#include <jansson.h>

#include "base/frames.h"
#include "base/host.h"
#include "base/input.h"
#include "runtime/read_options.h"

typedef struct sb_reader sb_reader;

/* How the stored frames were laid out as a scan. */
typedef struct {
    bool guessed;         /* nothing gave the scan's shape */
    bool unconfirmed;     /* and its frames could not confirm the guess */
    int overridden[2];    /* the shape that the file records, if the options gave rows of another length; or 0 */
    size_t skip, flyback; /* frames left out before the scan, and after each row */
    bool serpentine, transposed, keep_order;
} sb_layout;

struct sb_reader {
    sb_scan_info info;
    const uint8_t *flagged;   /* a byte for each detector pixel, non-zero if the file calls it bad; or NULL */
    json_t *about;            /* the format, the files, and where each recorded value came from */
    const char *const *files; /* absolute paths, ending with NULL; the first stands for the set */
    sb_layout layout;
    bool proven_whole; /* the files themselves say how many frames there should be */

    const sb_file_state *file_states; /* of `files` when they were opened; NULL if they are free to change */

    /* Numbered by scan position, row-major: skipped and flyback frames are already left out. */
    sb_frames *frames;

    void (*close)(sb_reader *);
};

sb_status sb_reader_open(sb_host *host, const char *path, const sb_read_options *options, sb_reader **reader,
                         sb_error *err);
sb_status sb_reader_wrap(sb_host *host, const sb_frame_source *source, sb_reader **reader, sb_error *err);
/* Also arranges the frames as the options say. */
sb_status sb_reader_wrap_with(sb_host *host, const sb_frame_source *source, const sb_read_options *options,
                              sb_reader **reader, sb_error *err);
/* For the path of an Arina's data file, like X_data_000012.h5, its number and the length of X; otherwise 0. */
long sb_arina_data_file_number(const char *path, int *base_length);
/* Ends a pass over the frames: passes its status through, unless a file has changed since the reader was opened. */
sb_status sb_reader_verify(const sb_reader *reader, sb_status status, sb_error *err);
/* Arranges a stack of frames, which must outlive the reader. The options must give the scan's shape; no frame is read.
 */
sb_status sb_reader_arrange(sb_host *host, sb_frames *frames, const sb_read_options *options, sb_reader **reader,
                            sb_error *err);
sb_file_role sb_reader_role(const char *path);
/* Whether the file stands for a scan in a format that is read, and not only recognised, as a zip archive is. */
bool sb_reader_reads(const char *path);
