#ifndef SIDEBAND_QUEUE_H
#define SIDEBAND_QUEUE_H

#include "core.h"

/* ---- Many scans ---- */

#endif
