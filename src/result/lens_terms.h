/* The aberrations as other programs name them. */
#pragma once
#include <jansson.h>

#include "optics/optics.h"

/* Adds each term but the focus, unless it is zero: "Cnm" in angstroms, and "phinm" in the caller's unit of angle. */
void sb_add_lens_terms(json_t *lens, const sb_optics *optics, double units_per_deg);
