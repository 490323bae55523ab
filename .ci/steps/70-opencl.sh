#!/bin/bash
# The GPU kernels without a GPU: on a simulator that finds races and stray accesses, and through a compiler
# that refuses what OpenCL 1.2 leaves optional, such as double.
export SIDEBAND_TEST_DEVICES=opencl

# Oclgrind does not know the marks that `restrict` leaves in inlined code, and it exits with 0 whatever it finds.
# It gets the version of the math that NVIDIA's and AMD's cards get, since PoCL has tested the other.
simulate() {
    oclgrind --data-races --check-api --build-options "-Drestrict= -DSB_NATIVE_MATH" --log build/oclgrind.log "$@"
    if grep . build/oclgrind.log; then return 1; fi
}
simulate build/test_gpu_kernels
simulate build/test_gpu_counts 'damaged*'
simulate build/test_narrow_panels 'small*'

for math in -USB_NATIVE_MATH -DSB_NATIVE_MATH; do
    printf '%s\n' src/device/gpu/kernels/*.cl | xargs -P "$JOBS" -n 4 \
        clang -x cl -cl-std=CL1.2 -target spir -cl-no-stdinc -include opencl-c.h \
        -Xclang -cl-ext=-all,+cl_khr_byte_addressable_store -Werror -fsyntax-only -Isrc "$math"
done
