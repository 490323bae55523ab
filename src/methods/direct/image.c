#include "methods/direct/image.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "math/scalar.h"
#include "methods/direct/shares.h"
#include "optics/optics.h"

#include "math/grid.h"
#include "math/transfer.h"

/* The range of the strength that is chosen. Below it the scan's jitter is amplified however bright the scan, and above
 * it the phase would lose over a quarter of its height. */
static const double LEAST_STRENGTH = 0.001, MOST_STRENGTH = 0.03;

typedef struct {
    sb_bright_field *bright;
    sb_device *device;
    const sb_image_request *request;
    const sb_optics *optics;
    sb_probe probe;
    sb_scope scope;
    sb_direct_image *out;
    sb_sums band;
    sb_buffer moments;
    float *unfolded, *native[2];
} job;

static sb_status unfold_native(const job *j, float *native, sb_error *err)
{
    SB_TRY(j->device->image->unfold(j->device, j->out->has_ssb ? &j->out->ssb : &j->out->sums, 0, j->unfolded, err));
    sb_native_part(j->unfolded, j->bright->region.size, j->request->upsample, native);
    return SB_OK;
}

static sb_status add_moments(void *user, const sb_spectra *spectra, size_t first, sb_error *err)
{
    job *j = user;
    const float zero = (float)(sb_bright_field_total(j->bright) / (double)j->bright->count);
    const sb_probe probe =
        sb_probe_from(j->optics, j->bright->region.size); /* the loss depends on the branch, a little */
    return j->device->image->phase_moments(j->device, spectra, j->bright->offsets + first, &probe, zero, &j->moments,
                                           err);
}

static sb_status add_to_sums(void *user, sb_device *device, const sb_spectra *spectra, size_t first, sb_sums *sums,
                             sb_error *err)
{
    const job *j = user;
    for (int i = 0; i < SB_MOST_SHARED_SUMS; i++) {
        sb_probe probe = j->probe;
        if (sums[i].kind == SB_SUM_PARALLAX || sums[i].kind == SB_SUM_WDD)
            probe.depth = 0; /* their formulas are for one plane */
        if (sums[i].values.bytes)
            SB_TRY(device->image->accumulate(device, spectra, j->bright->offsets + first, &probe, &sums[i], err));
    }
    return j->request->spots ? sb_spot_samples_take(j->request->spots, spectra, first, err) : SB_OK;
}

static sb_shared_pass pass_of(job *j)
{
    return (sb_shared_pass){"image", add_to_sums, j, {j->out->sums, j->out->ssb, j->band}};
}

static sb_status add_terms(job *j, const sb_spectra *spectra, size_t first, sb_error *err)
{
    sb_shared_pass pass = pass_of(j);
    if (j->request->rings && first == j->bright->half)
        SB_TRY(unfold_native(j, j->native[0], err));
    SB_TRY(add_to_sums(j, j->device, spectra, first, pass.sums, err));
    return j->request->loss && j->bright->has_totals ? add_moments(j, spectra, first, err) : SB_OK;
}

static sb_status add_terms_in_shares(job *j, sb_error *err)
{
    const sb_shared_pass pass = pass_of(j);
    SB_TRY(sb_add_shares(j->bright, 0, j->bright->half, &pass, err));
    if (j->request->rings)
        SB_TRY(unfold_native(j, j->native[0], err));
    SB_TRY(sb_add_shares(j->bright, j->bright->half, j->bright->count, &pass, err));
    j->bright->has_totals = true;
    return SB_OK;
}

static sb_status find_agreement(job *j, sb_error *err)
{
    const int *scan = j->bright->region.size;
    for (int channel = 0; channel < 2; channel++)
        SB_TRY(j->device->image->unfold(j->device, &j->band, channel, j->native[channel], err));
    const double aperture_per_A = sb_aperture_per_A(j->optics);
    double explained = 0, power = 0, step[2];
    for (int axis = 0; axis < 2; axis++)
        step[axis] = 1 / (scan[axis] * j->optics->scan_step_A[axis] * aperture_per_A);
    const float *n = j->native[0], *d = j->native[1];
    for (int row = 0; row < scan[0]; row++)
        for (int column = 0; column < scan[1]; column++, n += 2, d += 2) {
            const double down = sb_signed_index(row, scan[0]) * step[0];
            const double across = sb_signed_index(column, scan[1]) * step[1], q2 = down * down + across * across;
            if (q2 <= SB_BAND_LOW * SB_BAND_LOW || q2 >= SB_BAND_HIGH * SB_BAND_HIGH)
                continue;
            explained += d[0] != 0 ? ((double)n[0] * n[0] + (double)n[1] * n[1]) / fabsf(d[0]) : 0;
            power += d[1];
            j->out->band_count++;
        }
    j->out->agreement = power > 0 ? explained / power : NAN;
    return SB_OK;
}

static sb_status find_loss(job *j, sb_error *err)
{
    const size_t positions = sb_area(j->bright->region.size);
    const double pixels = (double)j->bright->count;
    float *moments = j->native[0];
    SB_TRY(j->device->memory->download(j->device, &j->moments, 0, moments, 2 * positions * sizeof *moments, err));
    double squares = 0, squared_sums = 0;
    for (size_t i = 0; i < positions; i++) {
        squares += moments[positions + i];
        squared_sums += (double)moments[i] * moments[i];
    }
    j->out->loss = (squares - squared_sums / pixels) / pixels / (double)positions;
    return SB_OK;
}

bool sb_method_is_damped(sb_method method)
{
    return method == SB_METHOD_PHASE || method == SB_METHOD_COMPLEX;
}

static bool chooses_strength(const sb_image_request *request)
{
    return sb_method_is_damped(request->method) && request->strength == 0;
}

/* Wiener's damping is the noise's power over the specimen's. The sum N of G conj(gamma) has the power P D^2 + noise D,
 * where D is near the area that two apertures q apart share. P is taken to fall as the damping rises. */
static double choose_strength(const job *j, const float *n)
{
    const sb_bright_field *bright = j->bright;
    const int *scan = bright->region.size;
    const double noise =
        bright->noise.variance * sb_noise_excess(&bright->noise, 1) * (double)sb_area(scan) * bright->area_px;
    double signal = 0, expected = 0;
    for (int row = 0; row < scan[0]; row++)
        for (int column = 0; column < scan[1]; column++, n += 2) {
            const double down = sb_signed_index(row, scan[0]) * (double)j->probe.frequency_step[0];
            const double across = sb_signed_index(column, scan[1]) * (double)j->probe.frequency_step[1];
            const double q2 = down * down + across * across, shared = fmax(0, 1 - 0.58 * sqrt(q2));
            signal += (double)n[0] * n[0] + (double)n[1] * n[1] - noise * shared;
            expected += shared * shared / sb_damping(1, (float)q2);
        }
    return signal > 0 && noise > 0 ? fmin(MOST_STRENGTH, fmax(LEAST_STRENGTH, noise * expected / signal))
                                   : MOST_STRENGTH;
}

static sb_status allocate_sums(sb_device *device, sb_sums *sums, sb_error *err)
{
    return device->memory->allocate(device, device->image->sums_bytes(device, sums), "the image's sums", &sums->values,
                                    err);
}

static sb_sums sums_for(const sb_bright_field *bright, sb_method method, const sb_image_request *request)
{
    static const sb_sum_kind KINDS[SB_METHOD_COUNT] = {
        [SB_METHOD_SSB] = SB_SUM_SSB,           [SB_METHOD_PHASE] = SB_SUM_PHASE, [SB_METHOD_COMPLEX] = SB_SUM_COMPLEX,
        [SB_METHOD_PARALLAX] = SB_SUM_PARALLAX, [SB_METHOD_OBF] = SB_SUM_OBF,     [SB_METHOD_WDD] = SB_SUM_WDD,
    };
    return (sb_sums){.kind = KINDS[method],
                     .scan = {bright->region.size[0], bright->region.size[1]},
                     .upsample = request->upsample,
                     .reach = 4,
                     .wdd_table = method == SB_METHOD_WDD ? &request->wdd->on_device : NULL};
}

size_t sb_direct_image_bytes(const sb_bright_field *bright, const sb_image_request *request)
{
    const sb_sums shape = sums_for(bright, request->method, request);
    return bright->device->image->sums_bytes(bright->device, &shape);
}

static sb_status allocate(job *j, sb_error *err)
{
    const sb_image_request *request = j->request;
    const int *scan = j->bright->region.size;
    const size_t positions = sb_area(scan), upsample = (size_t)request->upsample;
    j->out->sums = sums_for(j->bright, request->method, request);
    j->out->ssb = sums_for(j->bright, SB_METHOD_SSB, request);
    j->out->has_ssb = request->rings && request->method != SB_METHOD_SSB && !sb_method_is_damped(request->method);
    j->band =
        (sb_sums){.kind = SB_SUM_AGREEMENT, .scan = {scan[0], scan[1]}, .upsample = 1, .reach = (float)SB_BAND_HIGH};
    SB_TRY(allocate_sums(j->device, &j->out->sums, err));
    if (j->out->has_ssb)
        SB_TRY(allocate_sums(j->device, &j->out->ssb, err));
    if (request->agreement)
        SB_TRY(allocate_sums(j->device, &j->band, err));
    if (request->loss)
        SB_TRY(j->device->memory->allocate(j->device, 2 * positions * sizeof(float), "the loss", &j->moments, err));
    const bool unfolds = request->rings || chooses_strength(request);
    if (unfolds)
        SB_NEW_IN(j->unfolded, &j->scope, 2 * positions * upsample * upsample, "the image's spectrum", err);
    for (int i = 0; i < (request->agreement || unfolds ? 2 : request->loss); i++)
        SB_NEW_IN(j->native[i], &j->scope, 2 * positions, "the image's scores", err);
    return SB_OK;
}

static sb_status find_scores(job *j, sb_error *err)
{
    const sb_bright_field *bright = j->bright;
    const sb_image_request *request = j->request;
    if (j->unfolded)
        SB_TRY(unfold_native(j, j->native[1], err));
    if (request->rings)
        j->out->rings = sb_correlate_rings(j->native[0], j->native[1], bright->region.size, j->optics,
                                           sb_noise_between_squares(&bright->noise, bright->square_px));
    if (sb_method_is_damped(request->method))
        j->out->strength = chooses_strength(request) ? choose_strength(j, j->native[1]) : request->strength;
    if (request->agreement)
        SB_TRY(find_agreement(j, err));
    return request->loss ? find_loss(j, err) : SB_OK;
}

/* Makes the sums ready to be read out. A perfect transfer would give `obf` and `parallax` in radians. */
static sb_status finish_sums(job *j, double total, sb_error *err)
{
    const sb_bright_field *bright = j->bright;
    const sb_method method = j->request->method;
    sb_direct_image *out = j->out;
    out->readout = out->ssb_readout = sb_ssb_readout(total);
    if (method == SB_METHOD_SSB)
        return SB_OK;
    const double scale = method == SB_METHOD_OBF        ? sqrt(bright->area_px) / total
                         : method == SB_METHOD_PARALLAX ? 0.5 / total
                         : method == SB_METHOD_WDD      ? 0.5 / sb_wdd_mean(j->request->wdd, bright, &j->probe)
                                                        : bright->area_px / total;
    out->readout = (sb_readout){.scale = (float)scale};
    if (!sb_method_is_damped(method))
        return j->device->image->weigh(j->device, &j->probe, &out->sums, err);
    SB_TRY(sb_report(j->device->host, "solve", 0, err));
    return j->device->image->solve(j->device, bright->offsets, bright->count, &j->probe,
                                   (float)(out->strength * bright->area_px), &out->sums, err);
}

typedef struct {
    job jobs[SB_MOST_IMAGES_AT_ONCE];
    size_t count;
} job_list;

static sb_status add_to_all(void *user, const sb_spectra *spectra, size_t first, sb_error *err)
{
    job_list *list = user;
    for (size_t i = 0; i < list->count; i++)
        SB_TRY(add_terms(&list->jobs[i], spectra, first, err));
    return SB_OK;
}

static sb_status make_images(sb_bright_field *bright, job_list *list, sb_error *err)
{
    const bool loss_must_wait = list->jobs->request->loss && !bright->has_totals; /* for the mean of G(0) */
    for (size_t i = 0; i < list->count; i++)
        SB_TRY(allocate(&list->jobs[i], err));
    const sb_image_request *request = list->jobs->request;
    if (list->count == 1 && !request->loss && sb_adds_in_shares(bright))
        SB_TRY(add_terms_in_shares(list->jobs, err));
    else
        SB_TRY(sb_bright_field_pass(bright, (sb_pass){"image", add_to_all, .user = list}, err));
    if (request->spots)
        SB_TRY(sb_spot_samples_finish(request->spots, err));
    const double total = sb_bright_field_total(bright);
    if (!(total > 0) || !isfinite(total))
        return sb_fail(err, SB_BAD_INPUT,
                       "the counts in the bright-field disk add up to %g; check the --region, the centre in the "
                       "--calibration, and that --bad-pixels is not none",
                       total);
    for (job *j = list->jobs; j < list->jobs + list->count; j++) {
        if (loss_must_wait)
            SB_TRY(sb_bright_field_pass(bright, (sb_pass){"loss", add_moments, .user = j}, err));
        SB_TRY(find_scores(j, err));
        SB_TRY(finish_sums(j, total, err));
    }
    return SB_OK;
}

/* The two branches differ only in the sign of gamma, so both are summed as the one below 180 degrees. */
static bool is_turned(const sb_optics *optics)
{
    return optics->rotation_deg >= 180;
}

sb_status sb_direct_images_make(sb_bright_field *bright, const sb_optics *optics, size_t count,
                                const sb_image_request *request, sb_direct_image *images, sb_error *err)
{
    sb_device *device = bright->device;
    job_list list = {.count = count};
    for (size_t i = 0; i < count; i++) {
        const sb_optics summed = is_turned(&optics[i]) ? sb_optics_other_branch(&optics[i]) : optics[i];
        images[i] = (sb_direct_image){.device = device, .agreement = NAN, .loss = NAN, .strength = NAN};
        list.jobs[i] = (job){.bright = bright,
                             .device = device,
                             .request = request,
                             .optics = &optics[i],
                             .probe = sb_probe_from(&summed, bright->region.size),
                             .scope = {.host = device->host},
                             .out = &images[i]};
    }
    sb_status status = make_images(bright, &list, err);
    for (job *j = list.jobs; j < list.jobs + count; j++) {
        device->memory->release(device, &j->band.values);
        device->memory->release(device, &j->moments);
        if (is_turned(j->optics))
            sb_direct_image_change_branch(j->out);
        status = sb_scope_end(&j->scope, status);
    }
    return status;
}

sb_status sb_direct_image_make(sb_bright_field *bright, const sb_optics *optics, const sb_image_request *request,
                               sb_direct_image *direct, sb_error *err)
{
    return sb_direct_images_make(bright, optics, 1, request, direct, err);
}

void sb_direct_image_change_branch(sb_direct_image *direct)
{
    direct->readout.scale = -direct->readout.scale;
    direct->ssb_readout.scale = -direct->ssb_readout.scale;
}

static sb_status read_second_channel(const sb_direct_image *direct, float *image, sb_error *err)
{
    const sb_readout readout = {.channel = 1, .scale = fabsf(direct->readout.scale)};
    return direct->device->image->image(direct->device, &direct->sums, readout, image, err);
}

/* The channels of `wdd` are the imaginary part of the transmission, and its real part less 1. */
static sb_status take_angle(sb_scope *scope, const sb_direct_image *direct, float *image, sb_error *err)
{
    const size_t count = sb_area(direct->sums.scan) * (size_t)(direct->sums.upsample * direct->sums.upsample);
    float *real = NULL;
    SB_NEW_IN(real, scope, count, "the image", err);
    SB_TRY(read_second_channel(direct, real, err));
    for (size_t i = 0; i < count; i++)
        image[i] = atan2f(image[i], 1 + real[i]);
    return SB_OK;
}

sb_status sb_direct_image_phase(const sb_direct_image *direct, float *image, sb_error *err)
{
    sb_scope scope = {.host = direct->device->host};
    SB_TRY(direct->device->image->image(direct->device, &direct->sums, direct->readout, image, err));
    return direct->sums.kind == SB_SUM_WDD ? sb_scope_end(&scope, take_angle(&scope, direct, image, err)) : SB_OK;
}

sb_status sb_direct_image_ssb(const sb_direct_image *direct, float *image, sb_error *err)
{
    return direct->device->image->image(direct->device, &direct->ssb, direct->ssb_readout, image, err);
}

sb_status sb_direct_image_log_amplitude(const sb_direct_image *direct, float *image, sb_error *err)
{
    return read_second_channel(direct, image, err);
}

void sb_direct_image_release(sb_direct_image *direct)
{
    if (!direct->device)
        return;
    direct->device->memory->release(direct->device, &direct->sums.values);
    direct->device->memory->release(direct->device, &direct->ssb.values);
}
