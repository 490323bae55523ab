#pragma once
#include "device/device.h"

typedef struct sb_preview_steps {
    int version;
} sb_preview_steps;
