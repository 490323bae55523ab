/* Runs a test on every device present. */
#pragma once
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "device/device.h"

/* Fails the test with the call's message. Needs an sb_error named err in scope. */
#define assert_ok(call)                             \
    do {                                            \
        if ((call) != SB_OK)                        \
            fail_msg("%s: %s", #call, err.message); \
    } while (0)

/* Each CPU level, then each GPU back end that works here. Checks that the test frees what it allocates. */
void on_every_device(void (*test)(sb_device *device));
