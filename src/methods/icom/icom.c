/* The integrated centre of mass, in radians. It needs the orientation, so it runs after the chosen method. */
#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "methods/icom/integrate.h"
#include "methods/method.h"
#include "optics/optics.h"

/* The phase's slope along one scan axis, in radians an angstrom: 2 pi times the centre of mass as a frequency. */
static void phase_slope(const sb_detector *measured, const sb_optics *optics, const int scan[2], int axis, float *slope)
{
    const sb_region *region = &measured->region;
    const sb_probe probe = sb_probe_from(optics, scan);
    const double scale = 2 * SB_PI * sb_aperture_per_A(optics) / (1 - measured->pedestal_share);
    const sb_plane removed = measured->drift_removed ? measured->mass_drift : (sb_plane){0};
    for (int row = region->first[0]; row < region->first[0] + region->size[0]; row++)
        for (int column = region->first[1]; column < region->first[1] + region->size[1]; column++) {
            const double place[2] = {sb_scan_place(row, scan[0]), sb_scan_place(column, scan[1])};
            double sum = 0;
            for (int i = 0; i < 2; i++)
                sum += probe.to_scan[axis][i] *
                       (measured->moves_px[i][(size_t)row * scan[1] + column] - sb_plane_at(&removed, place, i));
            *slope++ = (float)(scale * sum);
        }
}

static sb_status add_icom(sb_scope *scope, sb_job *job, sb_error *err)
{
    const sb_scan *scan = job->scan;
    const sb_detector *measured = &job->measured;
    const sb_optics *optics = &job->optics;
    const int *size = measured->region.size;
    float *image = NULL, *slopes = NULL;
    SB_TRY(sb_image_list_add(job->images, "icom", size, optics->scan_step_A, &image, err));
    SB_NEW_IN(slopes, scope, 2 * sb_area(size), "the integrated centre of mass", err);
    for (int axis = 0; axis < 2; axis++) {
        float *slope = slopes + (size_t)axis * sb_area(size);
        phase_slope(measured, optics, scan->reader->info.scan, axis, slope);
        sb_fill_unknown(slope, sb_area(size));
    }
    return sb_integrate_slopes(scan->context->cpu, slopes, size, optics->scan_step_A, image, err);
}

static sb_status run(sb_job *job, sb_error *err)
{
    sb_scope scope = {.host = &job->scan->context->host};
    return sb_scope_end(&scope, add_icom(&scope, job, err));
}

const sb_method_steps sb_icom_method = {.run = run, .saved_images = (const char *const[]){"icom", NULL}};
