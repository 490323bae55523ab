/* sb_fail() and SB_TRY() are public, in sideband/base.h. */
#pragma once
#include "sideband.h"
