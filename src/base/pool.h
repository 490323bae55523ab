/* The threads behind sb_parallel(). */
#pragma once
#include "base/host.h"

void sb_pool_stop(sb_pool *pool);
