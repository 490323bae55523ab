#pragma once
#include "base/error.h"

/* Refuses settings beyond the simulator's limits, naming the option. */
sb_status sb_simulation_check(const sb_simulation *simulation, sb_error *err);
