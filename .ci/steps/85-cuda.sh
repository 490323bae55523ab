#!/bin/bash
# CUDA without a card. The main build has compiled and linked it; no kernel is run here.
says() { # TEXT COMMAND...: the command's output must hold the text
    local output
    output=$("${@:2}" 2>&1) || true
    grep -q "$1" <<<"$output" || { echo "expected \"$1\" from ${*:2}, but got: $output" && return 1; }
}
if [ ! -f build/generated/kernels/stream.fatbin ]; then
    echo "The build found no CUDA toolkit. Install it, and put nvcc on PATH."
    exit 1
fi
cmake --build build -j "$JOBS" --target narrow_cublas

# The toolkit's stub has the driver's symbols, so every one that we ask for must be found before it refuses to start.
toolkit=$(dirname "$(sed -n 's/^CUDAToolkit_BIN_DIR:PATH=//p' build/CMakeCache.txt)")
work=$PWD/build/cuda-stand-in
mkdir -p "$work/stub"
ln -sf "$(find -L "$toolkit" -path '*/stubs/libcuda.so' -print -quit)" "$work/stub/libcuda.so.1"
says "cuInit failed" env LD_LIBRARY_PATH="$work/stub" build/sideband devices

# Our calls, against a stand-in that holds them to the driver's rules.
cc -shared -fPIC -Wall -Werror -isystem "$toolkit/include" tests/cuda/stand_in.c -o "$work/libcuda.so.1" -lm
export LD_PRELOAD=$work/libcuda.so.1 LD_LIBRARY_PATH=$work
SIDEBAND_TEST_DEVICES=cuda build/test_gpu
says "auto *takes cuda (stand-in)" build/sideband devices
says "cuInit failed: as the stand-in was told" env STAND_IN_NO_CARD=1 build/sideband devices
build/sideband simulate "$work/scan_master.h5" --overwrite
says "ran out of memory" env STAND_IN_FULL=1 build/sideband reconstruct "$work/scan_master.h5" --device cuda -o "$work/out"
