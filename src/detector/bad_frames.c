/* Finds the frames that are not pictures of the specimen. One such frame would spread over every frequency. */
#include <math.h>

#include "base/numbers.h"
#include "base/regression.h"
#include "detector/steps.h"

enum { SAMPLES = 2048 };
static const double BLANK_SHARE = 0.02, FLASH_SHARE = 0.05, FLASH_STEPS = 7, SURE_ELECTRONS = 25;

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

double sb_find_bad_frames(const sb_scan *scan, sb_detector *measured)
{
    const sb_scan_info *info = &scan->reader->info;
    const size_t positions = sb_area(info->scan), columns = (size_t)info->scan[1];
    const double *bright = measured->bright, electron = sb_type_is_float(info->type) ? scan->survey.grain : 1;
    const usual_frame usual = find_usual(bright, positions);
    const bool can_tell_blank = usual.counts >= SURE_ELECTRONS * electron;
    /* A specimen only takes electrons out of the disk, and a hole in it is wider than one step. */
    const double flash = fmax(fmax(FLASH_SHARE * usual.counts, FLASH_STEPS * usual.step), SURE_ELECTRONS * electron);
    for (size_t at = 0; at < positions; at++) {
        if (can_tell_blank && !(bright[at] >= BLANK_SHARE * usual.counts)) {
            measured->unusable[at] = SB_FRAME_BLANK;
            measured->blank_frames++;
        } else if (bright[at] > usual.counts + flash && columns > 1 &&
                   (at % columns == 0 || bright[at] > bright[at - 1] + flash) &&
                   ((at + 1) % columns == 0 || bright[at] > bright[at + 1] + flash)) {
            measured->unusable[at] = SB_FRAME_FLASH;
            measured->flash_frames++;
        }
    }
    return (double)positions * usual.counts / electron;
}
