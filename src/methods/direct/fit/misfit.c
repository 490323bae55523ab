#include "methods/direct/fit/misfit.h"

#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "math/scalar.h"

#include "math/transfer.h"

/* Beyond this many aperture radii the sidebands hold next to nothing. */
static const double HIGHEST_ALIAS_Q = 1.7;
/* Faint aliases lie at every frequency, so up to this many times the noise they are part of the floor already. */
static const double ALIAS_NOISES = 8;
/* The dark field counts if the probe is sharp enough to pass this share of the contrast, if the two images correlate
 * this well, and if noise cannot explain it. */
static const double LEAST_TRANSFER = 0.12, LEAST_CORRELATION = 0.6, LEAST_CONTRAST_SIGMAS = 4;

typedef struct {
    sb_probe probe;
    size_t count;
    sb_ray *rays;
    uint32_t *cells;
    sb_c *residual, *gamma;
    double area;
} disk;

typedef struct {
    double explained;
    double complex phase;    /* of the specimen, but for a constant factor */
    double complex transfer; /* of an incoherent image */
} component;

static sb_status list_cells(const sb_binned *b, sb_scope *scope, disk *d, sb_error *err)
{
    const size_t squares = (size_t)b->side * (size_t)b->side;
    SB_NEW_IN(d->rays, scope, squares, "the fit's residuals", err);
    SB_NEW_IN(d->cells, scope, squares, "the fit's residuals", err);
    SB_NEW_IN(d->residual, scope, squares, "the fit's residuals", err);
    SB_NEW_IN(d->gamma, scope, squares, "the fit's residuals", err);
    for (int row = 0; row < b->side; row++)
        for (int column = 0; column < b->side; column++) {
            const size_t cell = (size_t)row * b->side + column;
            if (b->cells[2 * cell] == 0 && b->cells[2 * cell + 1] == 0)
                continue;
            const sb_ray u =
                sb_ray_at(&d->probe, d->probe.degree, (float)row - b->center_px[0], (float)column - b->center_px[1]);
            d->area += u.aperture * u.aperture;
            d->rays[d->count] = u;
            d->cells[d->count++] = (uint32_t)cell;
        }
    return SB_OK;
}

/* Takes the specimen's frequency q out of the residual. */
static component take_out(disk *d, double q_row, double q_column)
{
    const sb_probe *probe = &d->probe;
    const int thick = probe->depth != 0;
    double complex overlap = 0, transfer = 0;
    double weight = 0;
    for (size_t i = 0; i < d->count; i++) {
        const sb_sideband lower = sb_lower(probe, probe->degree, thick, d->rays[i], (float)q_row, (float)q_column);
        d->gamma[i] =
            sb_gamma(lower, sb_lower(probe, probe->degree, thick, d->rays[i], (float)-q_row, (float)-q_column));
        const sb_c product = sb_mul(d->residual[i], sb_conj(d->gamma[i])), value = sb_sideband_value(lower);
        overlap += product.re + I * product.im;
        transfer += value.re + I * value.im;
        weight += sb_norm(d->gamma[i]);
    }
    if (!(weight > 0))
        return (component){0};
    const double complex object = overlap / weight;
    const sb_c factor = sb_complex((float)creal(object), (float)cimag(object));
    for (size_t i = 0; i < d->count; i++)
        d->residual[i] = sb_sub(d->residual[i], sb_mul(factor, d->gamma[i]));
    return (component){
        .explained = creal(object * conj(overlap)), .phase = -I * object, .transfer = transfer / d->area};
}

/* A coarse scan folds other frequencies onto q, and a weak object has those too. */
static double take_out_aliases(disk *d, const double q[2], const int scan[2], double noise)
{
    double explained = 0;
    for (int i = 0; i < 9; i++) {
        const int down = i / 3 - 1, across = i % 3 - 1;
        const double row = q[0] + down * scan[0] * (double)d->probe.frequency_step[0];
        const double column = q[1] + across * scan[1] * (double)d->probe.frequency_step[1];
        if ((down || across) && hypot(row, column) < HIGHEST_ALIAS_Q)
            explained += fmax(0, take_out(d, row, column).explained - ALIAS_NOISES * noise);
    }
    return explained;
}

/* The dark field beside the incoherent image that the fitted probe would make of the fitted specimen. */
static double contrast_sigmas(const sb_sampling *s, const component *parts, size_t count, const sb_witnesses *w)
{
    double cross = 0, sharp = 0, blurred = 0, dark = 0;
    for (size_t i = 0; i < count; i++) {
        const double complex expected = parts[i].phase * parts[i].transfer,
                             seen = sb_dark_field_at(w, s->frequencies[i]);
        cross += creal(seen * conj(expected));
        sharp += pow(cabs(parts[i].phase), 2);
        blurred += pow(cabs(expected), 2);
        dark += pow(cabs(seen), 2) - w->dark_noise;
    }
    const double matched = cross * cross / blurred, sigmas = sqrt(2 * matched / w->dark_noise);
    const bool sees = blurred > LEAST_TRANSFER * LEAST_TRANSFER * sharp &&
                      matched > LEAST_CORRELATION * LEAST_CORRELATION * dark && sigmas > LEAST_CONTRAST_SIGMAS;
    return sees && isfinite(sigmas) ? copysign(sigmas, cross) : 0;
}

/* Over the frequencies that stand out, in all scans. */
typedef struct {
    double explained, power, count, contrast_sigmas;
} tally;

static void weigh(const sb_sampling *s, const sb_binned *b, size_t scan, disk *d, const sb_witnesses *witnesses,
                  tally *t)
{
    const sb_ranking *ranking = s->ranking;
    const double noise = ranking->floor_power / d->area * sb_noise_excess(&s->bright->noise, b->bin);
    component parts[SB_STRONGEST_FREQUENCIES];
    for (size_t f = 0; f < b->samples.count; f++) {
        const float *cells = b->cells + 2 * (f * s->scans + scan) * (size_t)b->side * (size_t)b->side;
        for (size_t i = 0; i < d->count; i++)
            d->residual[i] = sb_complex(cells[2 * (size_t)d->cells[i]], cells[2 * (size_t)d->cells[i] + 1]);
        const double q[2] = {s->fine[f].row * (double)s->fine_step[0], s->fine[f].column * (double)s->fine_step[1]};
        parts[f] = take_out(d, q[0], q[1]);
        if (!sb_stands_out(ranking, s->power[f]))
            continue;
        t->explained += parts[f].explained - noise + take_out_aliases(d, q, s->bright->region.size, noise);
        t->power += s->power[f] - ranking->floor_power;
        t->count++;
    }
    if (witnesses && scan == 0)
        t->contrast_sigmas = contrast_sigmas(s, parts, b->samples.count, witnesses);
}

sb_status sb_find_misfit(const sb_sampling *sampling, const sb_binned *strongest, const sb_optics *optics,
                         const sb_witnesses *witnesses, sb_misfit *misfit, sb_error *err)
{
    tally t = {0};
    for (size_t scan = 0; scan < sampling->scans; scan++) {
        sb_optics binned = sb_sampled_optics(sampling, scan, optics);
        binned.detector_step_mrad *= strongest->bin;
        disk d = {.probe = sb_probe_from(&binned, sampling->bright->region.size)};
        sb_scope scope = {.host = strongest->device->host};
        const sb_status status = list_cells(strongest, &scope, &d, err);
        if (status == SB_OK)
            weigh(sampling, strongest, scan, &d, witnesses, &t);
        SB_TRY(sb_scope_end(&scope, status));
    }
    /* Part of a disk is easier to explain than the whole: behind a beam stop, the misfit falls about as the area does.
     */
    const double seen = 1 - sampling->bright->hole_share;
    const double sigma = sqrt(t.count * (double)sampling->scans) * sampling->ranking->floor_sigma;
    *misfit = (sb_misfit){.share = t.count ? fmax(0, 1 - t.explained / t.power) / seen : NAN,
                          .share_sigma = t.count ? sigma / t.power / seen : NAN,
                          .contrast_sigmas = t.contrast_sigmas};
    return SB_OK;
}
