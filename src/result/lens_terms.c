#include "result/lens_terms.h"

#include <math.h>
#include <stdio.h>

void sb_add_lens_terms(json_t *lens, const sb_optics *optics, double units_per_deg)
{
    for (int term = 1; term < SB_LENS_TERMS; term++) {
        const int n = sb_lens_terms[term].n, m = sb_lens_terms[term].m;
        char key[32];
        if (optics->lens_nm[term] == 0)
            continue;
        snprintf(key, sizeof key, "C%d%d", n, m);
        json_object_set_new(lens, key, json_real(10 * optics->lens_nm[term]));
        snprintf(key, sizeof key, "phi%d%d", n, m);
        if (m)
            json_object_set_new(lens, key, json_real(remainder(optics->lens_deg[term], 360.0 / m) * units_per_deg));
    }
}
