#ifndef SIDEBAND_DEVICES_H
#define SIDEBAND_DEVICES_H

#include "core.h"

/* ---- Devices ---- */

#endif
