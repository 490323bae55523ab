/* sideband: direct ptychography for 4D-STEM scans. */
#ifndef SIDEBAND_H
#define SIDEBAND_H

#include "sideband/core.h"

#include "sideband/bench.h"
#include "sideband/detectors.h"
#include "sideband/devices.h"
#include "sideband/narrow.h"
#include "sideband/queue.h"
#include "sideband/results.h"
#include "sideband/scans.h"
#include "sideband/session.h"
#include "sideband/simulate.h"

#endif
