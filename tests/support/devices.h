/* Runs a test on every device present. */
#pragma once
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "device/gpu/gpu.h"

/* Fails the test with the call's message. Needs an sb_error named err in scope. */
#define assert_ok(call)                             \
    do {                                            \
        if ((call) != SB_OK)                        \
            fail_msg("%s: %s", #call, err.message); \
    } while (0)

/* Each CPU level, then each GPU back end that works here. Checks that the test frees what it allocates.
 * SIDEBAND_TEST_DEVICES, such as "cpu" or "cuda,opencl", chooses the kinds; one that it names must work. */
void on_every_device(void (*test)(sb_device *device));
/* The same for the GPU back ends alone, each opened with this request. With none, the test is skipped. */
void on_every_gpu(sb_gpu_request request, void (*test)(sb_device *device));
/* The same for the one kind that the request names. */
void on_gpu(sb_gpu_request request, void (*test)(sb_device *device));
/* Zeroed, if there are no values. */
sb_buffer buffer_of(sb_device *device, const void *values, size_t bytes);
