#ifndef SIDEBAND_NARROW_H
#define SIDEBAND_NARROW_H

#include "core.h"

/* ---- Narrow numbers ---- */

#endif
