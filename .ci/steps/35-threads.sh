#!/bin/bash
# A whole job on four threads under ThreadSanitizer: simulating, reading, fitting, imaging and saving. Then sessions.
cmake -S . -B build/tsan -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-O1 \
    -DSIDEBAND_SANITIZE=thread -DSIDEBAND_OPENCL=OFF -DSIDEBAND_CUDA=OFF
cmake --build build/tsan -j "$JOBS" --target sideband_command test_session -- --quiet
# libzmq passes messages between threads without locks, in code that the sanitizer cannot see.
echo called_from_lib:libzmq.so >build/tsan/suppressions
export TSAN_OPTIONS=halt_on_error=1:suppressions=$PWD/build/tsan/suppressions
export SIDEBAND_SIMULATOR=build/sideband
# Its shadow memory needs the address space laid out as it expects.
SIDEBAND=build/tsan/sideband setarch -R python3 -m pytest -q -m threads tests/command
setarch -R build/tsan/test_session
