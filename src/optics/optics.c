#include "optics/optics.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "math/scalar.h"
#include "optics/detector_map.h"

#include "math/transfer.h"

const sb_lens_term sb_lens_terms[SB_LENS_TERMS] = {{1, 0}, {1, 2}, {2, 1}, {2, 3}, {3, 0}, {3, 2}, {3, 4},
                                                   {4, 1}, {4, 3}, {4, 5}, {5, 0}, {5, 2}, {5, 4}, {5, 6}};

sb_optics sb_optics_unknown(void)
{
    sb_optics optics = {.voltage_kV = NAN,
                        .semiangle_mrad = NAN,
                        .scan_step_A = {NAN, NAN},
                        .detector_step_mrad = NAN,
                        .center_px = {NAN, NAN},
                        .rotation_deg = NAN,
                        .flip = -1,
                        .tilt_mrad = {NAN, NAN},
                        .depth_nm = NAN,
                        .focal_spread_nm = NAN,
                        .ellipticity = NAN,
                        .long_axis_deg = NAN,
                        .gap_px = {NAN, NAN},
                        .gap_after_px = {NAN, NAN}};
    for (int term = 0; term < SB_LENS_TERMS; term++)
        optics.lens_nm[term] = optics.lens_deg[term] = NAN;
    return optics;
}

static void fill(double *values, const double *others, int count)
{
    for (int i = 0; i < count; i++)
        if (isnan(values[i]))
            values[i] = others[i];
}

void sb_optics_fill(sb_optics *optics, const sb_optics *other)
{
    fill(&optics->voltage_kV, &other->voltage_kV, 1);
    fill(&optics->semiangle_mrad, &other->semiangle_mrad, 1);
    fill(optics->scan_step_A, other->scan_step_A, 2);
    fill(&optics->detector_step_mrad, &other->detector_step_mrad, 1);
    fill(optics->center_px, other->center_px, 2);
    fill(&optics->rotation_deg, &other->rotation_deg, 1);
    fill(optics->lens_nm, other->lens_nm, SB_LENS_TERMS);
    fill(optics->lens_deg, other->lens_deg, SB_LENS_TERMS);
    fill(optics->tilt_mrad, other->tilt_mrad, 2);
    fill(&optics->depth_nm, &other->depth_nm, 1);
    fill(&optics->focal_spread_nm, &other->focal_spread_nm, 1);
    fill(&optics->ellipticity, &other->ellipticity, 1);
    fill(&optics->long_axis_deg, &other->long_axis_deg, 1);
    fill(optics->gap_px, other->gap_px, 2);
    fill(optics->gap_after_px, other->gap_after_px, 2);
    if (optics->flip < 0)
        optics->flip = other->flip;
}

void sb_optics_zero_unknown(sb_optics *optics)
{
    const double zeros[SB_LENS_TERMS] = {0};
    fill(optics->lens_nm, zeros, SB_LENS_TERMS);
    fill(optics->lens_deg, zeros, SB_LENS_TERMS);
    fill(optics->tilt_mrad, zeros, 2);
    fill(&optics->depth_nm, zeros, 1);
}

double sb_wavelength_A(double voltage_kV)
{
    const double volts = 1e3 * voltage_kV;
    return 12.264259 / sqrt(volts * (1 + 0.9784756e-6 * volts));
}

double sb_aperture_per_A(const sb_optics *optics)
{
    return 1e-3 * optics->semiangle_mrad / sb_wavelength_A(optics->voltage_kV);
}

int sb_auto_upsample(const sb_optics *optics)
{
    const double needed = 4 * sb_aperture_per_A(optics) * fmax(optics->scan_step_A[0], optics->scan_step_A[1]);
    return (int)fmin(4, ceil(needed));
}

double sb_depth_per_nm(const sb_optics *optics)
{
    return 10 * 1e-3 * optics->semiangle_mrad * sb_aperture_per_A(optics);
}

double sb_damping_depth_nm(const sb_optics *optics)
{
    return optics->focal_spread_nm > 0 ? hypot(optics->depth_nm, sqrt(12) * optics->focal_spread_nm) : optics->depth_nm;
}

void sb_frequency_step(const sb_optics *optics, const int scan[2], float step[2])
{
    for (int axis = 0; axis < 2; axis++)
        step[axis] = (float)(1 / (scan[axis] * optics->scan_step_A[axis] * sb_aperture_per_A(optics)));
}

double sb_wrap_deg(double angle_deg)
{
    return angle_deg >= 0 ? fmod(angle_deg, 360) : fmod(360 + fmod(angle_deg, 360), 360);
}

sb_optics sb_optics_other_branch(const sb_optics *optics)
{
    sb_optics other = *optics;
    other.rotation_deg += optics->rotation_deg < 180 ? 180 : -180;
    for (int term = 0; term < SB_LENS_TERMS; term++) {
        const int m = sb_lens_terms[term].m;
        if (m == 0)
            other.lens_nm[term] = 0 - optics->lens_nm[term];
        else if (m % 2 == 0 && optics->lens_nm[term] != 0) /* half a period negates it, and keeps its size positive */
            other.lens_deg[term] += (optics->lens_deg[term] > 0 ? -180.0 : 180.0) / m;
    }
    for (int axis = 0; axis < 2; axis++)
        other.tilt_mrad[axis] = 0 - optics->tilt_mrad[axis];
    return other;
}

int sb_lens_value_index(int term)
{
    int index = 0;
    for (int earlier = 0; earlier < term; earlier++)
        index += sb_lens_terms[earlier].m ? 2 : 1;
    return index;
}

double sb_rim_rad_per_nm(const sb_optics *optics, int term)
{
    const int power = sb_lens_terms[term].n + 1;
    return 2 * SB_PI / sb_wavelength_A(optics->voltage_kV) * 10 * pow(1e-3 * optics->semiangle_mrad, power) / power;
}

void sb_lens_to_rim(const sb_optics *optics, double rim_rad[SB_LENS_VALUES])
{
    for (int term = 0; term < SB_LENS_TERMS; term++) {
        const int m = sb_lens_terms[term].m, index = sb_lens_value_index(term);
        const double size_rad = optics->lens_nm[term] * sb_rim_rad_per_nm(optics, term);
        const double angle_rad = m ? m * optics->lens_deg[term] * SB_RAD_PER_DEG : 0;
        rim_rad[index] = size_rad * cos(angle_rad);
        if (m)
            rim_rad[index + 1] = size_rad * sin(angle_rad);
    }
}

void sb_lens_from_rim(const double rim_rad[SB_LENS_VALUES], sb_optics *optics)
{
    for (int term = 0; term < SB_LENS_TERMS; term++) {
        const int m = sb_lens_terms[term].m;
        const double *parts = rim_rad + sb_lens_value_index(term);
        optics->lens_nm[term] = (m ? hypot(parts[0], parts[1]) : parts[0]) / sb_rim_rad_per_nm(optics, term);
        optics->lens_deg[term] = m && optics->lens_nm[term] != 0 ? atan2(parts[1], parts[0]) / m / SB_RAD_PER_DEG : 0;
    }
}

static double binomial(int n, int k)
{
    double value = 1;
    for (int i = 1; i <= k; i++)
        value = value * (n - k + i) / i;
    return value;
}

/* r^(n+1) exp(i m phi) = (x^2 + y^2)^p (x + i y)^m, where 2p = n + 1 - m, x is the row and y the column. */
void sb_lens_monomials(double monomials[SB_LENS_VALUES][SB_MONOMIALS])
{
    memset(monomials, 0, SB_LENS_VALUES * sizeof *monomials);
    for (int term = 0; term < SB_LENS_TERMS; term++) {
        const int degree = sb_lens_terms[term].n + 1, m = sb_lens_terms[term].m, p = (degree - m) / 2;
        for (int a = 0; a <= p; a++)
            for (int b = 0; b <= m; b++)
                monomials[sb_lens_value_index(term) + b % 2][SB_MONOMIAL(degree - 2 * a - b, 2 * a + b)] +=
                    (b & 2 ? -1 : 1) * binomial(p, a) * binomial(m, b);
    }
}

sb_probe sb_probe_from(const sb_optics *optics, const int scan[2])
{
    const double radius_px = optics->semiangle_mrad / optics->detector_step_mrad;
    const double turn_rad = optics->rotation_deg * SB_RAD_PER_DEG;
    const double turn[2][2] = {{cos(turn_rad), -sin(turn_rad)}, {sin(turn_rad), cos(turn_rad)}};
    sb_probe probe = {
        .radius_px = (float)radius_px,
        .depth = (float)(sb_damping_depth_nm(optics) * sb_depth_per_nm(optics)),
        .degree = 2,
    };
    const sb_matrix2 rounding = sb_stretch_matrix(sb_stretch_of(optics), -1);
    for (int axis = 0; axis < 2; axis++) {
        for (int from = 0; from < 2; from++)
            probe.to_scan[axis][from] = (float)((turn[axis][0] * rounding.at[optics->flip != 0][from] +
                                                 turn[axis][1] * rounding.at[!optics->flip][from]) /
                                                radius_px);
        probe.tilt[axis] = (float)(optics->tilt_mrad[axis] / optics->semiangle_mrad);
    }
    sb_frequency_step(optics, scan, probe.frequency_step);
    double rim_rad[SB_LENS_VALUES], monomials[SB_LENS_VALUES][SB_MONOMIALS];
    sb_lens_to_rim(optics, rim_rad);
    sb_lens_monomials(monomials);
    for (int i = 0; i < SB_MONOMIALS; i++) {
        double sum_rad = 0;
        for (int value = 0; value < SB_LENS_VALUES; value++)
            sum_rad += rim_rad[value] * monomials[value][i];
        probe.lens_turns[i] = (float)(sum_rad / (2 * SB_PI));
    }
    for (int term = 0; term < SB_LENS_TERMS; term++)
        if (optics->lens_nm[term] != 0)
            probe.degree = sb_lens_terms[term].n + 1;
    return probe;
}

double sb_lens_phase_rad(const sb_probe *probe, double row, double column)
{
    return 2 * SB_PI * sb_lens_turns(probe->lens_turns, probe->degree, (float)row, (float)column);
}

bool sb_optics_are_oriented(const sb_optics *optics)
{
    return !isnan(optics->rotation_deg) && optics->flip >= 0;
}
