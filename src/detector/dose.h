/* The electrons that a scan spent. */
#pragma once
#include "detector/detector.h"

typedef struct {
    /* 1 for a counting detector. Otherwise it is the variance of the counts over their mean, which is the gain if each
     * electron gives as many counts, and more than the gain if they vary. NaN if the noise is unknown. */
    double counts_per_electron;
    double electrons_per_A2; /* of those that reach the detector */
} sb_dose;

sb_dose sb_measure_dose(const sb_scan *scan, const sb_detector *measured, const sb_optics *optics);
