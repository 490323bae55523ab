/* Lays out the grid of math/search.h and reads its peaks. One branch is enough, so rotations cover half a turn. */
#include "methods/direct/fit/blind.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"

enum { LEAST_ROTATIONS = 12, LEAST_PER_MIRROR = 3 };

typedef struct {
    const sb_blind_plan *plan;
    sb_search search;
    double cell; /* the grid's pitch: it moves the shift of a typical frequency by one cell of its map */
    int rings;
} grid;

typedef struct {
    float score;
    uint32_t trial, astigmatism;
} peak;

static sb_status list_frequencies(const sb_sampling *s, sb_scope *scope, grid *g, sb_error *err)
{
    float(*q)[2] = NULL;
    SB_NEW_IN(q, scope, g->search.frequency_count, "the search", err);
    double weights = 0, squares = 0;
    for (size_t i = 0; i < g->search.frequency_count; i++) {
        const size_t f = i / s->scans;
        q[i][0] = (float)s->fine[f].row * s->fine_step[0];
        q[i][1] = (float)s->fine[f].column * s->fine_step[1];
        const double weight = sqrt(fmax(s->power[f] - s->ranking->floor_power, 1e-30));
        weights += weight;
        squares += weight * (q[i][0] * q[i][0] + q[i][1] * q[i][1]);
    }
    g->search.q = (const float(*)[2])q;
    g->cell = 1 / sqrt(squares / weights);
    return SB_OK;
}

/* Rings of defocus, each with enough rotations to space its shifts a cell apart. Only counts them if `trials` is NULL.
 */
static size_t list_trials(const grid *g, sb_trial *trials)
{
    const sb_blind_plan *plan = g->plan;
    size_t count = 0;
    for (int flip = plan->flip == 1; flip <= (plan->flip != 0); flip++)
        for (int ring = -g->rings; ring <= g->rings; ring++) {
            const int rotations = isnan(plan->rotation_deg) ? (int)fmax(LEAST_ROTATIONS, ceil(SB_PI * abs(ring))) : 1;
            for (int i = 0; i < rotations; i++, count++) {
                const double turns =
                    isnan(plan->rotation_deg) ? (i + 0.5 * (ring & 1)) / (2 * rotations) : plan->rotation_deg / 360;
                const double complex defocus = ring * g->cell * cexp((flip ? 2 : -2) * SB_PI * I * turns);
                if (trials)
                    trials[count] = (sb_trial){{(float)creal(defocus), (float)cimag(defocus)}, (float)turns, flip};
            }
        }
    return count;
}

/* A sunflower's seeds: evenly spread, a cell apart, and as many as asked for. */
static void list_astigmatisms(const grid *g, float (*astigmatisms)[2])
{
    for (int i = 0; i < g->plan->astigmatism_count; i++) {
        const double complex point = g->cell * sqrt(i / SB_PI) * cexp(I * SB_PI * (3 - sqrt(5)) * i);
        astigmatisms[i][0] = (float)creal(point);
        astigmatisms[i][1] = (float)cimag(point);
    }
}

static int highest_first(const void *first, const void *second)
{
    const peak *a = first, *b = second;
    return a->score != b->score ? (a->score < b->score ? 1 : -1) : (a->trial > b->trial) - (a->trial < b->trial);
}

static bool is_same_peak(const grid *g, peak a, peak b)
{
    const sb_trial s = g->search.trials[a.trial], t = g->search.trials[b.trial];
    const float *u = g->search.astigmatisms[a.astigmatism], *v = g->search.astigmatisms[b.astigmatism];
    const double apart =
        hypotf(s.defocus[0] - t.defocus[0], s.defocus[1] - t.defocus[1]) + hypotf(u[0] - v[0], u[1] - v[1]);
    return s.flip == t.flip && apart < 3 * g->cell && fabs(remainder(s.rotation_turns - t.rotation_turns, 0.5)) < 0.1;
}

static sb_model model_at(const grid *g, peak p)
{
    const sb_trial trial = g->search.trials[p.trial];
    const float *offset = g->search.astigmatisms[p.astigmatism];
    const double rad_per_unit = SB_PI * g->search.radius_px / g->search.map_side;
    const double complex to_scan = rad_per_unit * cexp((trial.flip ? -2 : 2) * SB_PI * I * trial.rotation_turns);
    const double complex astigmatism = (offset[0] + I * offset[1]) * to_scan;
    sb_model model = {.flip = trial.flip};
    model.x[0] = creal((trial.defocus[0] + I * trial.defocus[1]) * to_scan);
    model.x[1] = trial.flip ? -creal(astigmatism) : creal(astigmatism);
    model.x[2] = cimag(astigmatism);
    model.x[SB_ROTATION] = 2 * SB_PI * trial.rotation_turns;
    return model;
}

static size_t pick_starts(const grid *g, const peak *peaks, sb_model starts[SB_BLIND_STARTS])
{
    peak picked[SB_BLIND_STARTS];
    size_t count = 0, per_mirror[2] = {0, 0};
    for (size_t i = 0; i < g->search.trial_count && count < SB_BLIND_STARTS; i++) {
        const int flip = g->search.trials[peaks[i].trial].flip;
        bool wanted = per_mirror[flip] < SB_BLIND_STARTS - LEAST_PER_MIRROR;
        for (size_t k = 0; k < count && wanted; k++)
            wanted = !is_same_peak(g, picked[k], peaks[i]);
        if (!wanted)
            continue;
        per_mirror[flip]++;
        picked[count] = peaks[i];
        starts[count++] = model_at(g, peaks[i]);
    }
    return count;
}

/* The best astigmatism of each trial. Trials go in batches, which bounds the memory of a wide search. */
static sb_status find_peaks(sb_device *device, const grid *g, sb_scope *scope, peak *peaks, sb_error *err)
{
    const size_t width = g->search.astigmatism_count,
                 at_once = SB_MIN(((size_t)4 << 20) / width, g->search.trial_count);
    float *scores = NULL;
    SB_NEW_IN(scores, scope, at_once * width, "the search", err);
    for (size_t first = 0; first < g->search.trial_count; first += at_once) {
        sb_search batch = g->search;
        batch.trials += first;
        batch.trial_count = SB_MIN(at_once, batch.trial_count - first);
        SB_TRY(device->fit->search(device, &batch, scores, err));
        for (size_t t = 0; t < batch.trial_count; t++) {
            peak best = {scores[t * width], (uint32_t)(first + t), 0};
            for (uint32_t a = 1; a < width; a++)
                if (scores[t * width + a] > best.score)
                    best = (peak){scores[t * width + a], best.trial, a};
            peaks[first + t] = best;
        }
    }
    qsort(peaks, g->search.trial_count, sizeof *peaks, highest_first);
    return SB_OK;
}

/* The maps need a round disk, so each cell of an elliptical one is shared among the four around its true place. */
static sb_status make_round(const sb_matrix2 *rounding, sb_scope *scope, sb_search *search, sb_error *err)
{
    const int side = 2 * (int)ceilf(search->radius_px) + 2;
    const float middle = (float)(side - 1) / 2;
    const size_t squares = (size_t)side * (size_t)side, oval_squares = (size_t)search->side * (size_t)search->side;
    float *cells = NULL;
    SB_NEW_IN(cells, scope, 2 * search->frequency_count * squares, "the search", err);
    for (size_t from = 0; from < oval_squares; from++) {
        const div_t cell = div((int)from, search->side);
        double at[2] = {(double)cell.quot - search->center_px[0], (double)cell.rem - search->center_px[1]};
        sb_transform(rounding, at);
        for (int corner = 0; corner < 4; corner++) {
            const int row = (int)floor(at[0] + middle) + corner / 2, column = (int)floor(at[1] + middle) + corner % 2;
            if (row < 0 || column < 0 || row >= side || column >= side)
                continue;
            const float share = (float)((1 - fabs(at[0] + middle - row)) * (1 - fabs(at[1] + middle - column)));
            for (size_t i = 0; i < 2 * search->frequency_count; i++)
                cells[2 * (i / 2 * squares + (size_t)row * side + column) + i % 2] +=
                    share * search->cells[2 * (i / 2 * oval_squares + from) + i % 2];
        }
    }
    search->cells = cells;
    search->side = side;
    search->center_px[0] = search->center_px[1] = middle;
    return SB_OK;
}

static sb_status search(const sb_sampling *s, const sb_binned *b, grid *g, sb_scope *scope, sb_model *starts,
                        size_t *count, sb_error *err)
{
    sb_trial *trials = NULL;
    float(*astigmatisms)[2] = NULL;
    peak *peaks = NULL;
    if (s->bright->rounding.at[0][0] != 1)
        SB_TRY(make_round(&s->bright->rounding, scope, &g->search, err));
    SB_TRY(list_frequencies(s, scope, g, err));
    g->search.trial_count = list_trials(g, NULL);
    SB_NEW_IN(trials, scope, g->search.trial_count, "the search", err);
    SB_NEW_IN(peaks, scope, g->search.trial_count, "the search", err);
    SB_NEW_IN(astigmatisms, scope, g->search.astigmatism_count, "the search", err);
    list_trials(g, trials);
    list_astigmatisms(g, astigmatisms);
    g->search.trials = trials;
    g->search.astigmatisms = (const float(*)[2])astigmatisms;
    SB_TRY(find_peaks(b->device, g, scope, peaks, err));
    *count = pick_starts(g, peaks, starts);
    return SB_OK;
}

sb_status sb_blind_search(const sb_sampling *sampling, const sb_binned *binned, const sb_blind_plan *plan,
                          sb_model starts[SB_BLIND_STARTS], size_t *count, sb_error *err)
{
    grid g = {plan, .search = {.cells = binned->cells, .side = binned->side, .map_side = 16}};
    g.search.center_px[0] = binned->center_px[0];
    g.search.center_px[1] = binned->center_px[1];
    g.search.radius_px = (float)(sampling->bright->radius_px / binned->bin);
    while (g.search.map_side < 3.5 * g.search.radius_px) /* a map is an intensity, and needs twice the samples */
        g.search.map_side *= 2;
    g.search.frequency_count =
        sampling->scans * SB_MIN(sb_frequencies_per_scan(sampling, plan->frequencies), binned->samples.count);
    g.search.astigmatism_count = (size_t)plan->astigmatism_count;
    g.rings = (int)(plan->reach * g.search.map_side / 2);
    sb_scope scope = {.host = binned->device->host};
    return sb_scope_end(&scope, search(sampling, binned, &g, &scope, starts, count, err));
}
