/* Frames out of order, as neighbouring lines show them once the optics are known. */
#pragma once
#include "methods/direct/fit/fit.h"

/* Replaces fit->frames if it finds a fault. */
sb_status sb_test_lines(const sb_bright_field *bright, const sb_ranking *ranking, const sb_fit_request *request,
                        sb_fit *fit, sb_error *err);
