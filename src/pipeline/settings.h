/* Merging what the user, a calibration and the file say about the optics. */
#pragma once
#include "detector/scan.h"

/* Fails, naming the options to give, unless the voltage, semiangle and step are known. */
sb_status sb_check_microscope(const sb_scan *scan, const sb_optics *optics, sb_error *err);
/* Where the voltage, semiangle and step of sb_scan_settings() came from, under calibration.json's keys. */
json_t *sb_settings_sources(const sb_scan *scan, const sb_options *options);
