#!/bin/bash
# Runs the fuzzers under AddressSanitizer and UndefinedBehaviorSanitizer: scripts/fuzz.sh -max_total_time=600
# Arguments go to libFuzzer. $FUZZERS picks some by name. What they find is left in build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."
CC=clang cmake -S . -B build/fuzz -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-O1 \
    -DSIDEBAND_FUZZ=ON -DSIDEBAND_SANITIZE=address,undefined -DSIDEBAND_TESTS=OFF -DSIDEBAND_OPENCL=OFF -DSIDEBAND_CUDA=OFF
cmake --build build/fuzz -j "${JOBS:-2}" --target fuzzers -- --quiet
python3 tests/fuzz/seeds.py build/fuzz/corpus
cd build/fuzz
# One that has no seeds fails.
for name in ${FUZZERS:-$(printf '%s\n' fuzz_* | cut -c6-)}; do
    if ! "./fuzz_$name" -timeout=20 -rss_limit_mb=1024 -artifact_prefix="$name-" "$@" "corpus/$name" 2>"$name.log"; then
        tail -40 "$name.log"
        exit 1
    fi
    echo "$name: $(tail -1 "$name.log")"
done
