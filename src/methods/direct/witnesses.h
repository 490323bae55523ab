/* Evidence that does not rest on the fit: the centre of mass for the orientation, and the dark field for the contrast.
 * Each counts only on scans where it can see. */
#pragma once
#include <complex.h>

#include "detector/detector.h"
#include "device/image_steps.h"

/* Whatever the probe, a phase object deflects the beam down its slope, so at each frequency q the centre of mass
 * swings along q. That holds in one orientation of the detector, and in its twin 180 degrees round. */
typedef struct {
    double rotation_rad[2]; /* the best for each mirror */
    double coherence[2];    /* there, the power along q less that across it, as a share of both */
    int flip;               /* the better */
    double power, noise;    /* of all frequencies that stand out, and of chance */
} sb_curl;

typedef struct {
    sb_curl curl;
    int size[2];
    float *dark_field; /* its DFT over the region, interleaved */
    double dark_noise; /* the power of one of its frequencies */
} sb_witnesses;

/* Release them whether or not this fails. */
sb_status sb_witnesses_make(const sb_scan *scan, const sb_detector *measured, const sb_optics *optics,
                            sb_witnesses *witnesses, sb_error *err);
void sb_witnesses_release(sb_witnesses *witnesses);

/* How far the centre of mass prefers its own orientation to this one, in standard deviations; 0 if it cannot see. */
double sb_curl_objection_sigmas(const sb_curl *curl, int flip, double rotation_rad);
double complex sb_dark_field_at(const sb_witnesses *witnesses, sb_frequency q);
