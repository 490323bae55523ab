/* Opening and converting scans. */
#ifndef SIDEBAND_SCAN_H
#define SIDEBAND_SCAN_H

#include "optics.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sb_scan sb_scan;

typedef struct {
    int scan[2], detector[2];
    sb_type type;
    sb_optics recorded;         /* what the file says; the rest is unknown */
    bool step_uncertain;        /* the recorded scan step is shown, but not used */
    int scans;                  /* in the file: above 1 for a 5-D series or repeated passes; the option `index` picks */
    double detector_step_per_A; /* if the file gives the detector step as a spatial frequency; otherwise 0 */
} sb_scan_info;

/* Opens the scan that any file of its set belongs to. Reads the metadata, and a few frames if the shape is a guess.
 * A 5-D series opens without `index` too, so that it can be described, but its frames cannot be read then.
 * Frames or files that are lacking give SB_INCOMPLETE. The caller owns *scan until sb_scan_close(). */
SB_API sb_status sb_scan_open(sb_context *context, const char *path, const sb_options *options, sb_scan **scan,
                              sb_error *err);

/* Frames that the caller holds, in this machine's byte order. */
typedef struct {
    sb_scan_info info;
    const void *frames; /* all of them, contiguous; or NULL to have `read` called, by one thread at a time */
    sb_status (*read)(void *user, size_t first_frame, size_t frames, void *out, sb_error *err);
    void *user;
    /* If not NULL, who gave the values below, which are then used as a file's are. Zero and NULL are unknown. */
    const char *described_by;
    double voltage_kV, semiangle_mrad;
    double scales[4];     /* a step along each axis */
    const char *units[4]; /* such as "nm", "1/A" or "mrad" */
    /* The absolute paths of any files behind the frames, ending with NULL. They are inputs, which no output replaces.
     * Reading fails once they have changed, unless the caller itself has them open for writing. */
    const char *const *files;
    bool files_are_writable;
} sb_frame_source;

/* The source's memory must outlive the scan. The options arrange its frames as they do a file's; for a stack of
 * frames with no shape of its own, give info.scan as {0, frames}. With info.scans above 1, that many scans follow
 * one another. */
SB_API sb_status sb_scan_wrap(sb_context *context, const sb_frame_source *source, const sb_options *options,
                              sb_scan **scan, sb_error *err);
SB_API const sb_scan_info *sb_scan_describe(const sb_scan *scan);
/* The same and where each value came from, as JSON that the scan owns. */
SB_API const char *sb_scan_json(const sb_scan *scan);
/* The same as lines for people to read. */
SB_API sb_status sb_scan_summary(const sb_scan *scan, sb_bytes *text, sb_error *err);

typedef enum {
    SB_GUESS_NONE,        /* the file or the options gave the scan's shape */
    SB_GUESS_CONFIRMED,   /* it was taken to be square, and the patterns agree */
    SB_GUESS_UNCONFIRMED, /* it was taken to be square, and the patterns cannot tell */
} sb_shape_guess;

SB_API sb_shape_guess sb_scan_shape_guess(const sb_scan *scan);
/* Sentences on frames or values in the file that were left out, in turn; NULL past the last. The scan owns them. */
SB_API const char *sb_scan_note(const sb_scan *scan, size_t index);
/* Sentences on the voltage, semiangle or step in the file that the options or their calibration replace with another,
 * in turn; false past the last. A result has them as its warnings "file_overridden". */
SB_API bool sb_scan_override(const sb_scan *scan, const sb_options *options, size_t index, sb_error *sentence);
/* Fails now, naming the least memory limit that would do, unless the limit leaves room for a job on this scan. `uses`
 * has SB_FOR_COUNTS for sums, SB_FOR_RECONSTRUCT for fits and sessions, or neither. Those calls check for themselves;
 * this one also counts `own_bytes` of the caller's against the limit, until the scan is closed. */
SB_API sb_status sb_scan_budget(sb_scan *scan, const sb_options *options, unsigned uses, size_t own_bytes,
                                sb_error *err);
SB_API void sb_scan_close(sb_scan *scan);

/* ---- Files ---- */

/* Writes the scan as a 4-D array if `path` ends in .npy, or as an Arina's files if it ends in _master.h5. The options
 * SB_FOR_CONVERT crop it, bin it and add to its calibration. With `repair`, bad pixels are treated as the scan was
 * opened to; without, they stay as stored. */
SB_API sb_status sb_scan_convert(sb_scan *scan, const sb_options *options, bool repair, const char *path,
                                 bool overwrite, sb_error *err);

typedef enum {
    SB_FILE_OTHER, /* not recognised, or too short yet to tell */
    SB_FILE_SCAN,  /* stands for a scan: a master, a .mib, an EMPAD's XML, any file that is a scan by itself */
    SB_FILE_PART,  /* belongs to a scan that another file stands for: a data file, a sidecar, a .hdr */
} sb_file_role;

SB_API sb_file_role sb_file_role_of(const char *path);
/* The absolute paths of the scan's files, which the scan owns, ending with NULL. The first stands for the scan. */
SB_API const char *const *sb_scan_files(const sb_scan *scan);
/* Whether the files state a number of frames, and hold them. If not, only time tells that they have stopped growing. */
SB_API bool sb_scan_proven_whole(const sb_scan *scan);

#ifdef __cplusplus
}
#endif

#endif
