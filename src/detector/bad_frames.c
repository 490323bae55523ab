/* Finds the frames that are not pictures of the specimen. One such frame would spread over every frequency. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "base/regression.h"
#include "detector/steps.h"

enum { SAMPLES = 2048 };
static const double BLANK_SHARE = 0.02, FLASH_SHARE = 0.05, FLASH_STEPS = 7, SURE_ELECTRONS = 25;
/* The upper quartile of the step between two Poisson counts, squared, over their mean. */
static const double STEP_SQUARED_PER_COUNT = 2.65;
static const double MOST_BLUR_PIXELS = 16;

/* Upper quartiles among the lit frames. */
typedef struct {
    double counts, step; /* in a frame, and between it and the next */
} usual_frame;

static usual_frame find_usual(const double *bright, size_t positions)
{
    double counts[SAMPLES], steps[SAMPLES];
    size_t found = 0;
    for (size_t at = 0; at + 1 < positions; at += sb_div_up(positions, SAMPLES) | 1)
        if (bright[at] > 0 && isfinite(bright[at] + bright[at + 1])) {
            counts[found] = bright[at];
            steps[found++] = fabs(bright[at + 1] - bright[at]);
        }
    return (usual_frame){sb_quantile(counts, found, 0.75), sb_quantile(steps, found, 0.75)};
}

/* A heavy column can take nearly every electron out of the disk. So a run of dark frames is blank only if frames as
 * bright as the dimmer of the two beside it would have held enough. Returns the number of blank frames. */
static size_t mark_blank_runs(const double *bright, size_t positions, double dark, double sure, uint8_t *unusable)
{
    size_t count = 0;
    for (size_t first = 0, end = 0; first < positions; first = end + 1) {
        for (end = first; end < positions && !(bright[end] >= dark);)
            end++;
        const double beside = fmin(first ? bright[first - 1] : INFINITY, end < positions ? bright[end] : INFINITY);
        if (end > first && beside * (double)(end - first) >= sure) {
            memset(unusable + first, SB_FRAME_BLANK, end - first);
            count += end - first;
        }
    }
    return count;
}

double sb_find_bad_frames(const sb_scan *scan, sb_detector *measured)
{
    const sb_scan_info *info = &scan->reader->info;
    const size_t positions = sb_area(info->scan), columns = (size_t)info->scan[1];
    const double *bright = measured->bright, electron = sb_type_is_float(info->type) ? scan->survey.grain : 1;
    const usual_frame usual = find_usual(bright, positions);
    /* A detector's gain and blur hide what one electron adds to a frame, but shot noise shows it. The specimen adds to
     * the steps as well, hence the limit. */
    const double by_noise = usual.step * usual.step / (STEP_SQUARED_PER_COUNT * usual.counts);
    const double sure = SURE_ELECTRONS * fmax(electron, fmin(by_noise, MOST_BLUR_PIXELS * scan->survey.grain));
    if (usual.counts >= sure)
        measured->blank_frames =
            mark_blank_runs(bright, positions, BLANK_SHARE * usual.counts, sure, measured->unusable);
    /* A specimen only takes electrons out of the disk, and a hole in it is wider than one step. */
    const double flash = fmax(fmax(FLASH_SHARE * usual.counts, FLASH_STEPS * usual.step), SURE_ELECTRONS * electron);
    for (size_t at = 0; at < positions; at++) {
        if (bright[at] > usual.counts + flash && columns > 1 &&
            (at % columns == 0 || bright[at] > bright[at - 1] + flash) &&
            ((at + 1) % columns == 0 || bright[at] > bright[at + 1] + flash)) {
            measured->unusable[at] = SB_FRAME_FLASH;
            measured->flash_frames++;
        }
    }
    return (double)positions * usual.counts / electron;
}
