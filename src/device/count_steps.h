/* Steps that load, keep and sum the counts. */
#pragma once
#include "device/device.h"

/* Counts of some or all detector pixels, compressed in a device's memory. */
typedef struct sb_store sb_store;

typedef struct sb_count_steps {
    void (*release)(sb_device *, sb_store *);
} sb_count_steps;
