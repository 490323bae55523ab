#include "methods/direct/drag.h"

#include <math.h>

#include "base/numbers.h"
#include "device/preview_steps.h"
#include "optics/optics.h"

/* How far the moments serve each way. The first that is left out weighs 2 J_8(4) = 0.8% there. */
static const double REACH_RAD = 4;
/* The moments' middle lies this far ahead of the hand. A step that is longer than the rest of the reach would use them
 * too few times. */
static const double LEAD_RAD = 2.4;

/* The range over the aperture of the phase that a nanometre of the term causes. */
static double range_rad_per_nm(const sb_optics *optics, int term)
{
    const double edge = 1 + 0.5 * optics->detector_step_mrad / optics->semiangle_mrad;
    return sb_rim_rad_per_nm(optics, term) * pow(edge, sb_lens_terms[term].n + 1) * (sb_lens_terms[term].m ? 2 : 1);
}

static double moved_rad(const sb_optics *from, const sb_optics *to, int term)
{
    return (to->lens_nm[term] - from->lens_nm[term]) * range_rad_per_nm(to, term);
}

static bool same_but_for(const sb_optics *a, const sb_optics *b, int dragged)
{
    bool same = a->rotation_deg == b->rotation_deg && a->flip == b->flip && a->depth_nm == b->depth_nm &&
                a->tilt_mrad[0] == b->tilt_mrad[0] && a->tilt_mrad[1] == b->tilt_mrad[1];
    for (int term = 0; term < SB_LENS_TERMS; term++)
        same =
            same && a->lens_deg[term] == b->lens_deg[term] && (term == dragged || a->lens_nm[term] == b->lens_nm[term]);
    return same;
}

int sb_dragged_term(const sb_optics *before, const sb_optics *now)
{
    for (int term = 0; term < SB_LENS_TERMS; term++)
        if (before->lens_nm[term] != now->lens_nm[term])
            return same_but_for(before, now, term) && fabs(moved_rad(before, now, term)) < REACH_RAD - LEAD_RAD ? term
                                                                                                                : -1;
    return -1;
}

static sb_drag drag_of(const sb_optics *optics, int term, const int scan[2])
{
    sb_optics alone = *optics;
    for (int other = 0; other < SB_LENS_TERMS; other++)
        alone.lens_nm[other] = other == term ? 2 * SB_PI / range_rad_per_nm(optics, term) : 0;
    const sb_probe turn = sb_probe_from(&alone, scan);
    sb_drag drag = {.degree = turn.degree};
    for (int i = 0; i < SB_MONOMIALS; i++)
        drag.shape[i] = turn.lens_turns[i];
    return drag;
}

static sb_sums sums_for(const sb_bright_field *bright, int upsample)
{
    return (sb_sums){{0}, SB_SUM_SSB, {bright->region.size[0], bright->region.size[1]}, upsample, .reach = 4};
}

size_t sb_drag_bytes(const sb_bright_field *bright, int upsample)
{
    const sb_sums shape = sums_for(bright, upsample);
    return (SB_DRAG_MOMENTS + 1) * bright->device->image->sums_bytes(bright->device, &shape);
}

typedef struct {
    sb_bright_field *bright;
    sb_probe probe;
    sb_drag drag;
    sb_sums *sums;
} pass;

static sb_status add_moments(void *user, const sb_spectra *spectra, size_t first, sb_error *err)
{
    pass *p = user;
    sb_device *device = p->bright->device;
    return device->preview->add_moments(device, spectra, p->bright->offsets + first, &p->probe, &p->drag, p->sums, err);
}

static sb_status add_paired(void *user, const sb_spectra *spectra, size_t first, sb_error *err)
{
    pass *p = user;
    sb_device *device = p->bright->device;
    return device->preview->add_paired(device, spectra, p->bright->offsets + first, &p->probe, p->sums, err);
}

static sb_status allocate_sums(sb_drag_sums *drag, const sb_bright_field *bright, int upsample, sb_error *err)
{
    sb_device *device = bright->device;
    *drag = (sb_drag_sums){.device = device, .moments = sums_for(bright, upsample), .sums = sums_for(bright, upsample)};
    const size_t bytes = device->image->sums_bytes(device, &drag->sums);
    SB_TRY(device->memory->allocate(device, bytes, "a drag's sums", &drag->sums.values, err));
    return device->memory->allocate(device, SB_DRAG_MOMENTS * bytes, "a drag's sums", &drag->moments.values, err);
}

sb_status sb_drag_prepare(sb_drag_sums *drag, sb_bright_field *bright, int upsample, const sb_optics *before,
                          const sb_optics *now, sb_error *err)
{
    const int term = sb_dragged_term(before, now), *scan = bright->region.size;
    SB_TRY(allocate_sums(drag, bright, upsample, err));
    drag->term = term;
    drag->middle = *now;
    drag->middle.lens_nm[term] += copysign(LEAD_RAD, moved_rad(before, now, term)) / range_rad_per_nm(now, term);
    pass p = {bright, sb_probe_from(&drag->middle, scan), drag_of(now, term, scan), &drag->moments};
    SB_TRY(sb_bright_field_pass(bright, (sb_pass){"image", add_moments, .user = &p}, err));
    drag->ready = true;
    return SB_OK;
}

bool sb_drag_serves(const sb_drag_sums *drag, int upsample, const sb_optics *optics)
{
    return drag->ready && drag->sums.upsample == upsample && same_but_for(&drag->middle, optics, drag->term) &&
           fabs(moved_rad(&drag->middle, optics, drag->term)) <= REACH_RAD;
}

/* exp(-i t x) = J_0(t) + 2 sum of (-i)^n J_n(t) T_n(x) */
static sb_blend blend_at(double t_rad)
{
    sb_blend factors = {0};
    for (int n = 0; n < SB_DRAG_MOMENTS; n++) {
        const double size = (n ? 2 : 1) * jn(n, t_rad) * ((n + 1) & 2 ? -1 : 1);
        (n % 2 ? factors.im : factors.re)[n] = (float)size;
    }
    return factors;
}

sb_status sb_drag_image(sb_drag_sums *drag, sb_bright_field *bright, const sb_optics *optics, float *image,
                        sb_error *err)
{
    sb_device *device = bright->device;
    const sb_blend factors = blend_at(moved_rad(&drag->middle, optics, drag->term));
    pass p = {.bright = bright, .probe = sb_probe_from(optics, bright->region.size), .sums = &drag->sums};
    SB_TRY(device->preview->blend(device, &drag->moments, &factors, &drag->sums, err));
    SB_TRY(sb_bright_field_pass(bright, (sb_pass){"image", add_paired, .user = &p}, err));
    return device->image->image(device, &drag->sums, sb_ssb_readout(sb_bright_field_total(bright)), image, err);
}

void sb_drag_release(sb_drag_sums *drag)
{
    if (drag->device) {
        drag->device->memory->release(drag->device, &drag->moments.values);
        drag->device->memory->release(drag->device, &drag->sums.values);
    }
    *drag = (sb_drag_sums){0};
}
