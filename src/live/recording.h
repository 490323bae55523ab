/* One scan on its way to disk: an Arina's files, and the report of which frames they hold. */
#pragma once
#include <limits.h>
#include <stdatomic.h>

#include "live/data_file.h"
#include "runtime/read_options.h"

enum { SB_SCAN_NAME_BYTES = 32 };

/* How a series' frames make scans. */
typedef struct {
    size_t frames; /* of one scan, with those that are left out of it */
    int scan[2];   /* in the order of arrival; zero if it is unknown */
    bool guessed;  /* that shape, which then serves only the preview */
    sb_read_options read;
} sb_scan_layout;

/* What went wrong with a scan's frames. */
typedef struct {
    const char *ending; /* a clause on why no more will come; NULL while they may */
    size_t late, repeated, malformed;
} sb_tally;

/* All of it stays as it is made, but for the last two. */
typedef struct {
    char name[SB_SCAN_NAME_BYTES], folder[PATH_MAX], master[PATH_MAX];
    sb_scan_layout layout;
    uint8_t *flagged;  /* a byte for each detector pixel, or NULL */
    double voltage_kV; /* as recorded */
    double began_s;
    sb_data_file *file;
    atomic_bool ended;
    atomic_int users;
} sb_recording;

/* Makes the files, for frames of the info's size and type. `flagged` is as in sb_scan_output. */
sb_status sb_recording_begin(const char *folder, const char *master, const sb_scan_layout *layout, sb_scan_info info,
                             const uint8_t *flagged, sb_recording **recording, sb_error *err);
/* Counts one more user, and returns it. Both accept NULL. */
sb_recording *sb_recording_share(sb_recording *recording);
void sb_recording_release(sb_recording *recording);
/* How many of the scan's rows lie within so many frames. */
int sb_layout_rows_within(const sb_scan_layout *layout, size_t frames);

/* Opens the data file that belongs to a master, as sb_data_file_open() does. */
sb_status sb_recording_open_data(const char *master, sb_data_file **file, sb_error *err);

typedef enum {
    SB_REPORT_FLAWLESS,
    SB_REPORT_WHOLE, /* though some frames came late or twice */
    SB_REPORT_LACKING,
    SB_REPORT_ARRIVING,
} sb_report_kind;

typedef struct {
    sb_report_kind kind;
    char text[900];
} sb_frames_report;

/* For the file's writer, after a flush. The report is rewritten in place, and so needs no room on a full disk. */
sb_frames_report sb_write_frames_report(const char *master, sb_data_file *file, const sb_tally *tally);
/* One that is absent counts as SB_REPORT_ARRIVING. */
sb_frames_report sb_read_frames_report(const char *master);
