/* What a series found, as the record's section "series" and as warnings. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "optics/optics.h"
#include "result/result.h"
#include "series/series.h"
#include "write/writers.h"

/* In wavelengths over the semiangle, which is about the probe's width: shifts that are this far off blur the sum. */
static const double MOST_SHIFT_ERROR = 0.2;

static const char *const STATES[] = {[SB_SCAN_USED] = "used",
                                     [SB_SCAN_UNREADABLE] = "unreadable",
                                     [SB_SCAN_UNMATCHED] = "unmatched",
                                     [SB_SCAN_SPOILT] = "spoilt",
                                     [SB_SCAN_DAMAGED] = "damaged"};

static json_t *pair(const double values[2], bool known)
{
    return json_pack("[oo]", sb_json_number(known ? values[0] + 0 : NAN), sb_json_number(known ? values[1] + 0 : NAN));
}

static json_t *describe_scan(const sb_series *s, size_t index)
{
    const sb_series_scan *scan = &s->list.scans[index];
    const sb_aligned_scan *aligned = &s->alignment.scans[index];
    json_t *row = json_pack("{soss}", "path", scan->path ? sb_json_text(scan->path) : json_null(), "state",
                            STATES[aligned->state]);
    if (scan->index >= 0)
        json_object_set_new(row, "index", json_integer(scan->index));
    if (scan->failure) {
        json_object_set_new(row, "reason", sb_json_text(scan->failure));
        return row;
    }
    sb_json_put_number(row, "turn_deg", remainder(90.0 * scan->focus.change.quarter_turns, 360));
    sb_json_put_number(row, "C10_nm", s->optics.lens_nm[0] + scan->focus.change.focus_nm);
    sb_json_put_number(row, "measured_C10_nm",
                       isfinite(scan->focus.focus_sigma_nm) ? s->optics.lens_nm[0] + scan->focus.focus_nm : NAN);
    sb_json_put_number(row, "C10_sigma_nm", scan->focus.focus_sigma_nm);
    sb_json_put_number(row, "dose_e_per_A2", scan->dose.electrons_per_A2);
    sb_json_put_number(row, "match_sigmas", aligned->match.sigmas);
    sb_json_put_number(row, "signal", aligned->signal);
    sb_json_put_number(row, "signal_sigma", aligned->signal_sigma);
    return row;
}

static void warn_of_left_out(const sb_series *s, sb_job *job)
{
    char numbers[160] = "";
    size_t count = 0;
    for (size_t index = 0; index < s->list.count; index++) {
        const sb_scan_state state = s->alignment.scans[index].state;
        if (state != SB_SCAN_USED && count++ < 7)
            sb_append(numbers, sizeof numbers, count == 7 ? ", and more" : "%s%zu (%s)", *numbers ? ", " : "", index,
                      STATES[state]);
    }
    if (count)
        sb_job_warn(job, "scans_left_out",
                    "%zu of %zu scans were left out of the sum. Counting from 0, they are: %s. The report shows each; "
                    "--keep-all sums the spoilt and damaged ones too.",
                    count, s->list.count, numbers);
}

static void judge_alignment(const sb_series *s, double worst_sigma_A, sb_job *job)
{
    const sb_alignment *a = &s->alignment;
    const double most_A = MOST_SHIFT_ERROR / a->aperture_per_A;
    const bool open = a->closure_A > most_A, loose = !(worst_sigma_A < most_A);
    job->trust_withheld |= !a->aligned || open || loose || a->near_rival;
    if (!a->aligned)
        sb_job_warn(
            job, "not_aligned",
            "The scans' images do not match one another, so they were summed as they lie. Check that they show one "
            "place, or record more electrons in each.");
    else if (open)
        sb_job_warn(
            job, "shifts_do_not_close",
            "Round triples of scans the shifts fail to add up by %.2g angstroms, so some are wrong, or the specimen "
            "changed. Look through phase_series.tif, and leave out the scans that jump.",
            a->closure_A);
    else if (loose)
        sb_job_warn(job, "imprecise_shifts",
                    "Some shifts are known too loosely for a sharp sum; series.json has their error bars. Record more "
                    "electrons in each scan, or an area with detail in every direction.");
    if (a->aligned && a->by_lattice)
        sb_job_warn(
            job, "lattice_ambiguous",
            "The specimen repeats itself, so the scans match as well a lattice vector away, and the steadiest and "
            "slowest drift was taken. If it was faster, the lattice is sheared. Include an edge or a defect.");
}

void sb_series_record(const sb_series *s, sb_job *job, sb_result *result)
{
    const sb_alignment *a = &s->alignment;
    const sb_aligned_scan *first = &a->scans[s->first];
    json_t *section = sb_result_section(result, "series"), *shifts = json_array(), *sigmas = json_array(),
           *drifts = json_array(), *drift_sigmas = json_array(), *scans = json_array(), *files = json_array(),
           *file = NULL;
    double dose = 0, worst_sigma_A = 0;
    json_int_t used = 0;
    for (size_t index = 0; index < s->list.count; index++) {
        const sb_aligned_scan *scan = &a->scans[index];
        const bool placed = a->aligned && sb_has_place(scan);
        double sigma_A[2];
        for (int axis = 0; axis < 2; axis++) {
            sigma_A[axis] = scan == first ? 0 : hypot(scan->sigma_A[axis], first->sigma_A[axis]);
            if (scan->state == SB_SCAN_USED)
                worst_sigma_A = isnan(scan->sigma_A[axis]) ? INFINITY : fmax(worst_sigma_A, scan->sigma_A[axis]);
        }
        json_array_append_new(shifts, pair(scan->placement.shift_A, placed));
        json_array_append_new(sigmas, pair(sigma_A, placed));
        json_array_append_new(drifts, pair(scan->placement.drift_A, placed));
        json_array_append_new(drift_sigmas, pair(scan->drift_sigma_A, placed));
        json_array_append_new(scans, describe_scan(s, index));
        dose += scan->state == SB_SCAN_USED ? s->list.scans[index].dose.electrons_per_A2 : 0;
        used += scan->state == SB_SCAN_USED;
    }
    const char *path = NULL;
    json_object_foreach (s->list.files, path, file)
        json_array_append(files, file);
    json_object_update_new(section, json_pack("{sisososososssIsososo}", "format", 1, "shifts_A", shifts,
                                              "shift_sigmas_A", sigmas, "drifts_A", drifts, "drift_sigmas_A",
                                              drift_sigmas, "drift_from", a->turned ? "turned scans" : "path", "used",
                                              used, "closure_A", sb_json_number(a->closure_A), "dose_e_per_A2",
                                              sb_json_number(dose), "scans", scans));
    json_object_set_new(section, "files", files);
    if (!sb_fits_in_tiff(a->grid.size, s->list.count))
        sb_job_warn(job, "no_stack",
                    "The aligned scans exceed the 4 GiB of a TIFF file, so phase_series.tif is not written. Lower "
                    "--upsample, or take a --region.");
    if (s->list.reordered)
        sb_job_warn(job, "scans_reordered",
                    "The files came in the alphabet's order, as in 1, 10, 2. They were taken in the order of their "
                    "numbers, which series.json follows.");
    warn_of_left_out(s, job);
    judge_alignment(s, worst_sigma_A, job);
}
