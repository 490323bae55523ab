/* Each scan's place to about a pixel. Drift is mostly steady, so all pairs of neighbours together first give its usual
 * step, which is then expected of each. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "series/aligner.h"

static const double NO_MOVE[2] = {0, 0};
/* Closure is judged on pairs that match so well that noise moves them by a small part of a pixel. */
static const double CLOSURE_SIGMAS = 8;

/* The slowest drift that suits a lattice is believed only if the next is so many times faster. */
static const double RIVAL_FACTOR = 1.5;

static bool is_used(const sb_aligner *a, size_t index)
{
    return a->job->scans[index].state == SB_SCAN_USED;
}

static sb_status learn_spectrum(sb_aligner *a, sb_error *err)
{
    for (size_t index = 0; index < a->count; index++)
        if (is_used(a, index)) {
            SB_TRY(sb_take_scan(a, index, &a->own, err));
            SB_TRY(sb_correlator_learn(&a->correlator, &a->own, err));
        }
    return sb_correlator_make_weights(&a->correlator, sb_count_used(a), err);
}

static sb_status correlate_pair(sb_aligner *a, size_t earlier, size_t later, sb_error *err)
{
    SB_TRY(sb_take_scan(a, earlier, &a->reference, err));
    SB_TRY(sb_take_scan(a, later, &a->own, err));
    return sb_correlate(&a->correlator, &a->own, &a->reference, err);
}

static void swap_twin(sb_aligned_scan *scan)
{
    scan->took_twin = !scan->took_twin;
    scan->placement.quarter_turns ^= 2;
}

/* The optics could not tell which way a scan was turned, but only one way matches the scan before it. */
static sb_status settle_twins(sb_aligner *a, sb_error *err)
{
    for (size_t index = 0, earlier = SIZE_MAX; index < a->count; index++) {
        sb_aligned_scan *scan = &a->job->scans[index];
        if (!is_used(a, index))
            continue;
        if (scan->twin_fits && earlier != SIZE_MAX) {
            SB_TRY(correlate_pair(a, earlier, index, err));
            const double sigmas = sb_best_match(&a->correlator, NO_MOVE).sigmas;
            swap_twin(scan);
            SB_TRY(correlate_pair(a, earlier, index, err));
            if (sb_best_match(&a->correlator, NO_MOVE).sigmas < fmax(sigmas + 2, SB_MATCH_SIGMAS))
                swap_twin(scan);
        }
        earlier = index;
    }
    return SB_OK;
}

/* Adds what a pair of scans, so many apart, says of each step to the sum's two arrays, which are free for that. */
static void add_maps(sb_aligner *a, size_t apart)
{
    const size_t rows = (size_t)a->job->grid.size[0], columns = (size_t)a->job->grid.size[1];
    const float *maps = a->correlator.maps;
    for (size_t i = 0; i < a->pixels; i++) {
        a->sum.values[i] += apart == 1 ? maps[2 * i] : 0;
        a->sum.cover[i] += maps[2 * (i / columns * apart % rows * columns + i % columns * apart % columns) + 1];
    }
}

/* Defects are faint, so scans two apart count for the second map too. */
static sb_status find_usual_step(sb_aligner *a, sb_match *usual, sb_error *err)
{
    float *maps = a->correlator.maps, pairs[2] = {0, 0};
    SB_TRY(sb_sum_used(a, 0, err));
    for (size_t apart = 1; apart <= 2; apart++)
        for (size_t index = apart; index < a->count; index++) {
            if (!is_used(a, index - apart) || !is_used(a, index))
                continue;
            SB_TRY(correlate_pair(a, index - apart, index, err));
            add_maps(a, apart);
            pairs[apart - 1]++;
        }
    for (size_t i = 0; i < a->pixels; i++) {
        maps[2 * i] = a->sum.values[i] / sqrtf(SB_MAX(pairs[0], 1));
        maps[2 * i + 1] = a->sum.cover[i] / sqrtf(SB_MAX(pairs[0] + pairs[1], 1));
    }
    *usual = sb_best_match(&a->correlator, NO_MOVE);
    if (usual->sigmas < SB_MATCH_SIGMAS)
        *usual = (sb_match){0};
    return SB_OK;
}

/* Moves the scan that was taken last to its best match with the sum, and adds it. */
static sb_status place(sb_aligner *a, size_t index, const double other_A[2], sb_error *err)
{
    sb_aligned_scan *scan = &a->job->scans[index];
    sb_take_reference(a);
    SB_TRY(sb_correlate(&a->correlator, &a->own, &a->reference, err));
    scan->match = sb_best_match(&a->correlator, other_A);
    for (int axis = 0; axis < 2; axis++)
        scan->placement.shift_A[axis] += scan->match.move_A[axis];
    SB_TRY(sb_take_scan(a, index, &a->own, err));
    sb_add_own(a, scan->weight);
    return SB_OK;
}

/* The first sweep builds the sum. The second compares each scan with all others, which faint ones need. */
static sb_status sweep(sb_aligner *a, const double usual_A[2], bool again, sb_error *err)
{
    const sb_aligned_scan *last = NULL;
    double change_A[2] = {0, 0}; /* the last step less the usual one */
    for (size_t index = 0; index < a->count; index++) {
        sb_aligned_scan *scan = &a->job->scans[index];
        if (!is_used(a, index))
            continue;
        if (again) {
            SB_TRY(sb_take_scan(a, index, &a->own, err));
            sb_add_own(a, -scan->weight);
        }
        const bool placed = again && scan->match.sigmas > SB_MATCH_SIGMAS;
        for (int axis = 0; axis < 2 && last && !placed; axis++)
            scan->placement.shift_A[axis] = last->placement.shift_A[axis] + (double)(scan - last) * usual_A[axis];
        if (!placed)
            SB_TRY(sb_take_scan(a, index, &a->own, err));
        SB_TRY(place(a, index, placed ? NO_MOVE : change_A, err));
        if (!last || scan->match.sigmas > SB_MATCH_SIGMAS) {
            memcpy(change_A, scan->match.move_A, sizeof change_A);
            last = scan;
        }
    }
    return SB_OK;
}

sb_status sb_search_places(sb_aligner *a, sb_error *err)
{
    sb_alignment *job = a->job;
    sb_match usual;
    SB_TRY(learn_spectrum(a, err));
    SB_TRY(settle_twins(a, err));
    SB_TRY(find_usual_step(a, &usual, err));
    for (size_t index = 0; index < a->count; index++)
        for (int axis = 0; axis < 2; axis++)
            job->scans[index].placement.drift_A[axis] = job->duty * usual.move_A[axis];
    SB_TRY(sb_sum_used(a, 0, err));
    SB_TRY(sweep(a, usual.move_A, false, err));
    SB_TRY(sweep(a, usual.move_A, true, err));
    size_t matched = 0;
    for (size_t index = 0; index < a->count; index++)
        matched += is_used(a, index) && job->scans[index].match.sigmas > SB_MATCH_SIGMAS;
    job->aligned = matched >= 2;
    job->by_lattice = false;
    for (sb_aligned_scan *scan = job->scans; scan < job->scans + a->count; scan++) {
        if (!job->aligned)
            scan->placement = (sb_placement){.quarter_turns = scan->placement.quarter_turns};
        else if (scan->state == SB_SCAN_USED && !(scan->match.sigmas > SB_MATCH_SIGMAS))
            scan->state = SB_SCAN_UNMATCHED;
        job->by_lattice |=
            scan->state == SB_SCAN_USED && scan->match.by_lattice && (usual.by_lattice || usual.sigmas == 0);
    }
    job->near_rival =
        job->by_lattice && usual.by_lattice && usual.rival_A < RIVAL_FACTOR * hypot(usual.move_A[0], usual.move_A[1]);
    return SB_OK;
}

/* Each pair is matched on its own, with no help from the sum. */
static sb_status close_triple(sb_aligner *a, const size_t triple[3], double *miss_A, sb_error *err)
{
    double sum_A[2] = {0, 0};
    *miss_A = NAN;
    for (int side = 0; side < 3; side++) {
        SB_TRY(correlate_pair(a, triple[side], triple[(side + 1) % 3], err));
        const sb_match match = sb_best_match(&a->correlator, NO_MOVE);
        if (match.sigmas < CLOSURE_SIGMAS)
            return SB_OK;
        sum_A[0] += match.move_A[0];
        sum_A[1] += match.move_A[1];
    }
    *miss_A = hypot(sum_A[0], sum_A[1]);
    return SB_OK;
}

/* Each two neighbours make a triple with the first scan, so that the triples span the whole series. */
sb_status sb_check_closure(sb_aligner *a, sb_error *err)
{
    size_t triple[3] = {0}, seen = 0;
    double squares = 0, count = 0;
    for (size_t index = 0; index < a->count; index++) {
        if (!is_used(a, index))
            continue;
        double miss_A = NAN;
        triple[1] = triple[2];
        triple[seen++ ? 2 : 0] = index;
        if (seen >= 3)
            SB_TRY(close_triple(a, triple, &miss_A, err));
        if (isnan(miss_A))
            continue;
        squares += miss_A * miss_A;
        count++;
        a->job->closure_A = sqrt(squares / count);
    }
    return SB_OK;
}
