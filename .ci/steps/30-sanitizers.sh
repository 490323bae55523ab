#!/bin/bash
# The unit and command tests under AddressSanitizer and UndefinedBehaviorSanitizer. At a fixed address the
# command starts sooner, since the sanitizers' tables need no relocating.
cmake -S . -B build/asan -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-O1 -DCMAKE_EXE_LINKER_FLAGS=-no-pie \
    -DSIDEBAND_SANITIZE=address,undefined -DSIDEBAND_OPENCL=OFF -DSIDEBAND_CUDA=OFF
cmake --build build/asan -j "$JOBS" -- --quiet
# A finding must not pass for the program's own exit status 1.
export ASAN_OPTIONS=exitcode=99:allocator_may_return_null=1 UBSAN_OPTIONS=exitcode=99:print_stacktrace=1
export SIDEBAND_TEST_DEVICES=cpu SIDEBAND_SIMULATOR=build/sideband
ctest --test-dir build/asan -j "$JOBS" --output-on-failure
SIDEBAND=build/asan/sideband python3 -m pytest -q -n "$JOBS" --dist loadfile -m 'not plain_build' tests/command
