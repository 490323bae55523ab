/* A session: one scan, redrawn as its optics change. */
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "optics/optics.h"
#include "recon/exposure.h"
#include "session/beam.h"

enum { MOST_UPSAMPLE = 8 };

struct sb_session {
    sb_scan *scan;
    sb_host *host;
    sb_optics optics;
    double strength;
    sb_beam beam;
    sb_field field;
    float *image;
    size_t image_count;
    char plan[256];
};

static sb_status start_optics(const sb_scan *scan, const sb_options *options, sb_optics *optics, sb_error *err)
{
    *optics = options->given;
    sb_optics_fill(optics, &options->calibration);
    sb_optics_fill(optics, &sb_scan_describe(scan)->recorded);
    if (isnan(optics->voltage_kV + optics->semiangle_mrad + optics->scan_step_A[0] + optics->scan_step_A[1]))
        return sb_fail(err, SB_BAD_OPTION, "the file does not record its optics; give --kv, --semiangle and --step");
    return SB_OK;
}

/* Takes what a view may change, with zero for what it leaves unknown. */
static sb_optics shown_optics(const sb_optics *held, const sb_optics *wanted)
{
    sb_optics optics = *wanted;
    optics.voltage_kV = held->voltage_kV;
    optics.semiangle_mrad = held->semiangle_mrad;
    optics.detector_step_mrad = held->detector_step_mrad;
    for (int axis = 0; axis < 2; axis++) {
        optics.scan_step_A[axis] = held->scan_step_A[axis];
        optics.center_px[axis] = held->center_px[axis];
    }
    optics.flip = optics.flip > 0;
    optics.rotation_deg = isnan(optics.rotation_deg) ? 0 : optics.rotation_deg - 360 * floor(optics.rotation_deg / 360);
    sb_optics_zero_unknown(&optics);
    return optics;
}

static sb_status show(sb_session *session, sb_region region, sb_error *err)
{
    sb_field_release(&session->field);
    SB_TRY(sb_field_open(session->beam.counts, region, &session->optics, &session->field, err));
    snprintf(session->plan, sizeof session->plan, "Spectra are made from the compressed scan for each image.");
    return SB_OK;
}

static sb_status open_session(sb_session *session, const sb_options *options, sb_error *err)
{
    SB_TRY(start_optics(session->scan, options, &session->optics, err));
    SB_TRY(sb_scan_need(session->scan, true, &session->optics, err));
    SB_TRY(sb_beam_measure(session->scan, options, &session->optics, &session->beam, NULL, err));
    session->optics = shown_optics(&session->optics, &session->optics);
    return show(session, session->beam.region, err);
}

sb_status sb_session_open(sb_scan *scan, const sb_options *options, sb_session **session, sb_error *err)
{
    const sb_options chosen = sb_options_or_defaults(options);
    SB_NEW(*session, &scan->context->host, 1, "a session", err);
    **session = (sb_session){.scan = scan, .host = &scan->context->host, .strength = chosen.strength};
    const sb_status status = open_session(*session, &chosen, err);
    if (status != SB_OK) {
        sb_session_close(*session);
        *session = NULL;
    }
    return status;
}

const sb_optics *sb_session_optics(const sb_session *session)
{
    return &session->optics;
}

const char *sb_session_plan(const sb_session *session)
{
    return session->plan;
}

sb_status sb_session_crop(sb_session *session, const sb_region *region, sb_error *err)
{
    const int *scan = sb_scan_describe(session->scan)->scan;
    for (int axis = 0; region && axis < 2; axis++)
        if (region->first[axis] < 0 || region->size[axis] < 2 || region->size[axis] > scan[axis] - region->first[axis])
            return sb_fail(err, SB_BAD_OPTION, "choose a region of at least 2 x 2 positions within 0:%d,0:%d", scan[0],
                           scan[1]);
    return show(session, region ? *region : session->beam.region, err);
}

static sb_status make_room_for_image(sb_session *session, size_t count, sb_error *err)
{
    if (session->image && session->image_count == count)
        return SB_OK;
    sb_free(session->image);
    SB_NEW(session->image, session->host, count, "the image", err);
    session->image_count = count;
    return SB_OK;
}

sb_status sb_session_draw(sb_session *session, const sb_view *view, sb_drawing *drawing, sb_error *err)
{
    if (view->upsample < 0 || view->upsample > MOST_UPSAMPLE || (unsigned)view->method > SB_METHOD_COMPLEX)
        return sb_fail(err, SB_BAD_OPTION,
                       "choose ssb, phase or complex, and an upsampling from 1 to 8, or 0 for auto");
    const sb_optics optics = shown_optics(&session->optics, &view->optics);
    const int upsample = view->upsample ? view->upsample : sb_auto_upsample(&optics),
              *size = session->field.region.size;
    const sb_recipe recipe = {view->method, upsample, session->strength, .agreement = !view->preview,
                              .loss = view->loss && !view->preview};
    SB_TRY(make_room_for_image(session, sb_area(size) * (size_t)(upsample * upsample), err));
    sb_exposure exposure;
    sb_status status = sb_expose(&session->field, &optics, &recipe, &exposure, err);
    if (status == SB_OK)
        status = sb_exposure_phase(&exposure, session->image, err);
    *drawing = (sb_drawing){{"phase",
                             session->image,
                             {size[0] * upsample, size[1] * upsample},
                             {optics.scan_step_A[0] / upsample, optics.scan_step_A[1] / upsample}},
                            exposure.agreement,
                            exposure.loss};
    sb_exposure_release(&exposure);
    return status;
}

void sb_session_close(sb_session *session)
{
    if (!session)
        return;
    sb_field_release(&session->field);
    sb_beam_release(&session->beam);
    sb_free(session->image);
    sb_free(session);
}
