#!/bin/bash
# Runs every GPU test and benchmark, on each back end that has a real GPU here or on those named: cuda, opencl.
# The benchmarks' results go to build/gpu-check/.
set -euo pipefail
cd "$(dirname "$0")/.."

make tests build/venv/for-tests
export PATH="$PWD/build/venv/bin:$PATH"
out=build/gpu-check
mkdir -p $out
build/sideband devices | tee $out/devices.txt
kinds=${*:-$(awk '/started in/ && !/not a GPU/ {print $1}' $out/devices.txt)}
if [ -z "$kinds" ]; then
    echo "No GPU works here; the lines above say why." >&2
    exit 1
fi

failed=""
step() {
    echo "==== $SIDEBAND_TEST_DEVICES: $*"
    "$@" || failed+=$'\n'"  $SIDEBAND_TEST_DEVICES: $*"
}
tests=$(grep -l 'on_every_device\|on_every_gpu' tests/unit/*.c | xargs basename -s .c)
for kind in $kinds; do
    export SIDEBAND_TEST_DEVICES=$kind
    for test in $tests; do step "build/test_$test"; done
    step python3 -m pytest -q -k "$kind" tests/command
    if [ "$kind" = cuda ]; then
        for tool in memcheck racecheck initcheck synccheck; do
            for test in $tests; do step compute-sanitizer --tool $tool --error-exitcode 1 "build/test_$test"; done
        done
        step cmake --build build --target narrow_cublas
        step build/narrow_cublas
    fi
    rm -f "$out/$kind.json"
    step build/sideband bench run --device "$kind" --out "$out/$kind.json"
done

if [ -n "$failed" ]; then
    echo "FAILED:$failed" >&2
    exit 1
fi
echo "Every check holds on: ${kinds//$'\n'/ }. The benchmarks are in $out."
