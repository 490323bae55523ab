/* What a weak phase object leaves unexplained at the strongest frequencies, and what those say without any model. */
#pragma once
#include "methods/direct/fit/model.h"
#include "methods/direct/fit/sampling.h"
#include "methods/direct/witnesses.h"

enum { SB_STRONGEST_FREQUENCIES = 32 };

typedef struct {
    /* The share of the power above noise that is left over, and its error. NaN if no frequency stands out. */
    double share, share_sigma;
    /* How clearly the dark field is bright where the model's branch has matter; negative if it is dark there, and 0 if
     * it cannot see. */
    double contrast_sigmas;
} sb_misfit;

/* `strongest` is binned as the ranking was, so that its noise is known. */
sb_status sb_find_misfit(const sb_sampling *sampling, const sb_binned *strongest, const sb_optics *optics,
                         const sb_witnesses *witnesses, sb_misfit *misfit, sb_error *err);

/* symmetry.c. However strong the scattering, a round probe makes G(q) a mirror image of itself about the line along q.
 * This finds that orientation from the disk's angular moments, of which the centre of mass is the first. Astigmatism
 * that outweighs the defocus misleads it. Returns false if no orientation stands out. */
bool sb_find_symmetry(const sb_sampling *sampling, const sb_binned *strongest, int *flip, double *rotation_rad);
