/* sideband: direct ptychography for 4D-STEM scans.
 *
 * Pairs are (row, column) and arrays are row-major. The library never prints or exits. A call that fails returns a
 * status other than SB_OK, fills *err, and leaves nothing to free. Calls that release something accept NULL.
 * All contexts share one lock around HDF5. Opening a TIFF silences a libtiff before 4.5 for the whole process. */
#ifndef SIDEBAND_H
#define SIDEBAND_H

#include "sideband/base.h"
#include "sideband/context.h"
#include "sideband/images.h"
#include "sideband/live.h"
#include "sideband/narrow.h"
#include "sideband/optics.h"
#include "sideband/queue.h"
#include "sideband/reconstruct.h"
#include "sideband/result.h"
#include "sideband/scan.h"
#include "sideband/series.h"
#include "sideband/session.h"
#include "sideband/simulate.h"
#include "sideband/virtual_detectors.h"

#endif
