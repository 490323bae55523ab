#ifndef SIDEBAND_SIMULATE_H
#define SIDEBAND_SIMULATE_H

#include "core.h"

/* ---- Simulation ---- */

#endif
