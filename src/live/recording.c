#include "live/recording.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/input.h"
#include "base/text.h"
#include "queue/index.h"
#include "queue/listing.h"
#include "write/arina.h"

/* How a report begins tells its kind. */
#define WHOLE "All "
#define ARRIVING "At least "

enum { MOST_LISTED_GAPS = 20 };

sb_status sb_recording_open_data(const char *master, sb_data_file **file, sb_error *err)
{
    char path[PATH_MAX];
    *file = NULL;
    SB_TRY(sb_queue_path(path, err, "%.*s_data_000001.h5", (int)(strlen(master) - strlen(SB_MASTER)), master));
    return sb_data_file_open(path, file, err);
}

static sb_status make_files(sb_recording *r, const sb_scan_output *output, sb_error *err)
{
    const size_t pixels = sb_area(output->info.detector);
    if (output->flagged && (r->flagged = malloc(pixels)))
        memcpy(r->flagged, output->flagged, pixels);
    sb_host host;
    sb_host_init(&host, 1, SIZE_MAX);
    const sb_status status = sb_arina_begin(&host, r->master, output, r->layout.frames, err);
    sb_host_finish(&host);
    SB_TRY(status);
    SB_TRY(sb_recording_open_data(r->master, &r->file, err));
    sb_write_frames_report(r->master, r->file, &(sb_tally){0});
    return SB_OK;
}

sb_status sb_recording_begin(const char *folder, const char *master, const sb_scan_layout *layout, sb_scan_info info,
                             const uint8_t *flagged, sb_recording **recording, sb_error *err)
{
    sb_recording *r = *recording = calloc(1, sizeof *r);
    if (!r)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for a scan; close other programs");
    snprintf(r->name, sizeof r->name, "%s", sb_path_name(folder));
    snprintf(r->folder, sizeof r->folder, "%s", folder);
    snprintf(r->master, sizeof r->master, "%s", master);
    r->layout = *layout;
    r->began_s = sb_now_s();
    r->voltage_kV = info.recorded.voltage_kV;
    r->users = 1;
    for (int axis = 0; axis < 2; axis++)
        info.scan[axis] = layout->guessed ? 0 : layout->scan[axis];
    const sb_status status = make_files(r, &(sb_scan_output){.info = info, .flagged = flagged, .overwrite = true}, err);
    if (status != SB_OK) {
        sb_recording_release(r);
        *recording = NULL;
    }
    return status;
}

sb_recording *sb_recording_share(sb_recording *r)
{
    if (r)
        r->users++;
    return r;
}

void sb_recording_release(sb_recording *r)
{
    if (!r || --r->users)
        return;
    sb_data_file_close(r->file);
    free(r->flagged);
    free(r);
}

int sb_layout_rows_within(const sb_scan_layout *layout, size_t frames)
{
    const size_t skip = (size_t)layout->read.skip, flyback = (size_t)layout->read.flyback;
    if (!layout->scan[1] || frames < skip)
        return 0;
    return (int)SB_MIN((frames - skip + flyback) / ((size_t)layout->scan[1] + flyback), (size_t)layout->scan[0]);
}

/* ---- The report ---- */

#define ADD(report, ...) sb_append((report)->text, sizeof(report)->text, __VA_ARGS__)

static void list_gaps(sb_frames_report *report, const sb_data_file *file, sb_data_counts counts)
{
    size_t left = counts.extent - counts.held;
    ADD(report, " %zu %s missing and stored as blank; counting from 0:", left, left == 1 ? "is" : "are");
    for (size_t frame = 0, gaps = 0; left && frame < counts.extent && gaps < MOST_LISTED_GAPS; frame++) {
        const size_t first = frame;
        while (frame < counts.extent && !sb_data_file_has(file, frame))
            frame++;
        if (frame > first)
            ADD(report, "%s %zu", gaps++ ? "," : "", first);
        if (frame > first + 1)
            ADD(report, " to %zu", frame - 1);
        left -= SB_MIN(left, frame - first);
    }
    ADD(report, left ? " and %zu more." : ".", left);
}

static sb_frames_report describe(sb_data_file *file, const sb_tally *tally)
{
    const sb_data_counts counts = sb_data_file_counts(file);
    const size_t frames = sb_data_file_frames(file)->count;
    sb_frames_report report = {0};
    if (counts.held == frames) {
        report.kind = tally->late + tally->repeated + tally->malformed ? SB_REPORT_WHOLE : SB_REPORT_FLAWLESS;
        ADD(&report, WHOLE "%zu frames arrived.", frames);
    } else if (!tally->ending) {
        report.kind = SB_REPORT_ARRIVING;
        ADD(&report, ARRIVING "%zu of %zu frames arrived, and the series had not ended.", counts.held, frames);
    } else {
        report.kind = SB_REPORT_LACKING;
        ADD(&report, "Only %zu of %zu frames arrived.", counts.held, frames);
    }
    if (tally->ending && counts.extent < frames)
        ADD(&report, " It was cut off, and lacks the last %zu, because %s.", frames - counts.extent, tally->ending);
    if (counts.held < counts.extent)
        list_gaps(&report, file, counts);
    if (tally->late)
        ADD(&report, " Late, and put in place: %zu.", tally->late);
    if (tally->repeated)
        ADD(&report, " Repeated, and kept once: %zu.", tally->repeated);
    if (tally->malformed)
        ADD(&report, " Malformed, and skipped: %zu.", tally->malformed);
    return report;
}

static int open_report(const char *master, int flags)
{
    char path[PATH_MAX];
    if (sb_queue_path(path, NULL, "%.*s" SB_FRAMES_REPORT, (int)(sb_path_name(master) - master), master) != SB_OK)
        return -1;
    return open(path, flags | O_CLOEXEC, 0666);
}

sb_frames_report sb_write_frames_report(const char *master, sb_data_file *file, const sb_tally *tally)
{
    sb_frames_report report = describe(file, tally);
    char line[sizeof report.text + 1];
    const int length = snprintf(line, sizeof line, "%s\n", report.text), fd = open_report(master, O_WRONLY | O_CREAT);
    const bool written = fd >= 0 && write(fd, line, (size_t)length) == length && ftruncate(fd, length) == 0;
    if (fd >= 0)
        close(fd);
    if (!written)
        ADD(&report, " " SB_FRAMES_REPORT " could not be written.");
    return report;
}

sb_frames_report sb_read_frames_report(const char *master)
{
    sb_frames_report report = {.kind = SB_REPORT_ARRIVING};
    const int fd = open_report(master, O_RDONLY);
    if (fd < 0)
        return report;
    if (read(fd, report.text, sizeof report.text - 1) > 0 && strncmp(report.text, ARRIVING, strlen(ARRIVING)) != 0)
        report.kind = strncmp(report.text, WHOLE, strlen(WHOLE)) == 0 ? SB_REPORT_WHOLE : SB_REPORT_LACKING;
    report.text[strcspn(report.text, "\n")] = '\0';
    close(fd);
    return report;
}
