#pragma once
#include "device/device.h"

typedef struct sb_narrow_steps {
    int version;
} sb_narrow_steps;
