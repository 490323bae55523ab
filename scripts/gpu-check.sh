#!/bin/bash
# Runs every GPU test and benchmark; docs/gpu.md describes the pieces.
#   gpu-check.sh [cuda] [opencl] [PIECE...]   by default every back end that has a real GPU here, and every piece
#   gpu-check.sh pack FILE.tar.gz             all that it needs, for a machine with no compiler and no network
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=$root/build
out=${GPU_CHECK_OUT:-$build/gpu-check}
preset=${GPU_CHECK_PRESET:-standard}
scan=$build/gpu-check-scans/${preset}_master.h5
all_pieces=(tests commands memcheck racecheck initcheck synccheck large bench narrow live multislice)
piece_s=540
# shellcheck disable=SC2207 # the names have no spaces
tests=($(cd "$root" && grep -l 'on_every_device\|on_every_gpu' tests/unit/*.c | sed 's|.*/||; s|\.c$||'))

# A pack has nothing to build, and runs as it is.
build_programs() {
    [ -f "$root/CMakeLists.txt" ] || return 0
    make -C "$root" tests build/venv/for-tests
    PATH=$build/venv/bin:$PATH
    if [ -f "$build/generated/kernels/stream.fatbin" ]; then cmake --build "$build" --target narrow_cublas; fi
}

pack() {
    local folder=$work/gpu-check program library compress=--gzip
    mkdir -p "$folder"/{build,lib,scripts,bench,tests}
    cmake --build "$build" --target packed
    for program in "$build"/pack/*; do strip -o "$folder/build/${program##*/}" "$program"; done
    # glibc cannot be lent. CUDA's libraries are far too large, and a machine with the toolkit or PyTorch has them.
    for library in $(ldd "$folder"/build/* | awk '$3 ~ /^\// {print $3}' | sort -u |
        grep -Ev '/lib(c|m|dl|rt|pthread|resolv|cublas|cublasLt|cudart|sideband_kernels)\.so') \
        $(installed | awk '$1 == "libOpenCL.so.1" {print $NF; exit}'); do
        cp "$library" "$folder/lib"
    done
    for program in "${tests[@]/#/test_}"; do ln -s device_tests "$folder/build/$program"; done
    cp "$root/scripts/gpu-check.sh" "$folder/scripts"
    cp "$root"/bench/{narrow,live,multislice}.py "$folder/bench"
    cp -R "$root"/tests/{command,unit} "$folder/tests"
    if [[ $1 =~ \.(xz|bz2|zst)$ ]]; then compress=--auto-compress; fi
    tar "$compress" -cf "$1" --exclude __pycache__ -C "$work" gpu-check
    echo "Unpack $1 on the GPU's machine, and run gpu-check/scripts/gpu-check.sh."
}

installed() { PATH=$PATH:/sbin ldconfig -p 2>/dev/null || true; }

# Only what this machine lacks is lent, so that its own programs keep their own libraries.
find_libraries() {
    local known library folder
    known=$(installed)
    mkdir "$work/lib"
    for library in "$root"/lib/*; do
        if [ -f "$library" ] && [[ $known != *$'\t'"${library##*/} "* ]]; then ln -s "$library" "$work/lib"; fi
    done
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$work/lib
    for folder in /usr/local/cuda/lib64 /usr/local/nvidia/lib64 \
        $(python3 -c 'import nvidia; print(*nvidia.__path__)' 2>/dev/null | xargs -r -I{} find {} -maxdepth 2 -name lib); do
        if [ -d "$folder" ]; then LD_LIBRARY_PATH+=:$folder; fi
    done
    PATH+=:/usr/local/cuda/bin
    # Containers often have NVIDIA's OpenCL driver without the file that names it.
    if [ -z "${OCL_ICD_VENDORS:-}" ] && command -v nvidia-smi >/dev/null && ! grep -qs nvidia /etc/OpenCL/vendors/*; then
        mkdir "$work/vendors"
        echo libnvidia-opencl.so.1 >"$work/vendors/nvidia.icd"
        export OCL_ICD_VENDORS=$work/vendors/
    fi
}

note() { echo "$1 $kind $piece: $2" | tee -a "$work/summary"; }

# A step that fails, or outlasts its piece's time, does not stop the others.
step() {
    local left_s=$((deadline_s - SECONDS)) status=124 name="${*//$root\//}" limit=()
    echo "==== $kind $piece: $name"
    if command -v timeout >/dev/null; then limit=(timeout --foreground -k 10 "$left_s"); fi
    if ((left_s > 0)); then "${limit[@]}" "$@" && status=0 || status=$?; fi
    case $status in
    0) return 0 ;;
    124) note FAILED "$name ran out of time" ;;
    *) note FAILED "$name exited with $status" ;;
    esac
    return 1
}

have_modules() {
    python3 -c "import $1" 2>/dev/null && return
    note "LEFT OUT" "$2, since Python lacks one of $1"
    return 1
}

make_scan() {
    mkdir -p "${scan%/*}"
    [ -f "${scan%_master.h5}_truth.json" ] || step "$build/sideband" simulate "$scan" --preset "$preset" --overwrite
}

piece_tests() { for test in "${tests[@]}"; do step "$build/test_$test"; done; }

piece_commands() {
    local pytest=(python3 -m pytest -q -rs -p no:cacheprovider -k "$kind") folder=$root/tests/command
    have_modules pytest,h5py,tifffile "whole jobs" && step "${pytest[@]}" "$folder/test_devices.py"
    have_modules pytest,ml_dtypes "narrow codes" && step "${pytest[@]}" "$folder/test_narrow.py"
    have_modules pytest,hdf5plugin,scipy,tifffile "a huge file" && step "${pytest[@]}" "$folder/test_hard_inputs.py"
}

sanitize() {
    [ "$kind" = cuda ] || return 0
    for test in "${tests[@]}"; do
        [ "$test" = gpu_large ] || step compute-sanitizer --tool "$piece" --error-exitcode 1 "$build/test_$test"
    done
}

# The large scan on the GPU and on the CPU: sums must be the same bit for bit, and images to float32's rounding.
piece_large() {
    make_scan || return
    local device given=(--calibration "${scan%_master.h5}_truth.json" --no-fit --overwrite)
    for device in cpu "$kind"; do
        step "$build/sideband" image "$scan" --adf --device "$device" -o "$work/$device.npy" --overwrite
        step "$build/sideband" reconstruct "$scan" "${given[@]}" --device "$device" -o "$work/$device"
    done
    step cmp "$work/cpu.npy" "$work/$kind.npy"
    have_modules tifffile "comparing the images" || return
    step python3 -c 'import sys, tifffile
cpu, gpu = map(tifffile.imread, sys.argv[1:])
error = (gpu - cpu).std() / cpu.std()
print(f"The images differ by {error:.1e} of their deviation.")
sys.exit(not error < 1e-4)' "$work/cpu/phase.tif" "$work/$kind/phase.tif"
}

piece_bench() {
    make_scan || return
    local run=("$build/sideband" bench run "$scan" --device "$kind") stages
    step "${run[@]}" --out "$out/$kind.json" --overwrite && return
    for stages in whole,load calibration,spectra,fit image detector,region session narrow; do
        step "${run[@]}" --only "$stages" # so that one broken stage does not cost the others' figures
    done
}

piece_narrow() {
    step "$build/test_narrow_panels"
    if [ "$kind" = cuda ]; then step "$build/narrow_cublas"; fi
    have_modules numpy "the crossovers" && step python3 "$root/bench/narrow.py" --tables crossovers --set device "$kind"
}

piece_live() {
    make_scan || return
    step python3 "$root/bench/live.py" "$scan" --program "$build/sideband" --device "$kind" --rate 350000 --soak 25
}

# The field's benchmark, whose target on an H100 is 0.45 s a pass.
piece_multislice() { step env SIDEBAND="$build/sideband" python3 "$root/bench/multislice.py" pass --device "$kind"; }

check() {
    "$build/sideband" devices | tee "$work/devices"
    [ -n "$kinds" ] || kinds=$(awk '/started in/ && !/not a GPU/ {print $1}' "$work/devices")
    if [ -z "$kinds" ]; then
        echo "No GPU works here; the lines above say why."
        return 1
    fi
    set +e
    for kind in $kinds; do
        export SIDEBAND_TEST_DEVICES=$kind
        for piece in ${pieces:-${all_pieces[*]}}; do
            deadline_s=$((SECONDS + piece_s))
            if [[ $piece = *check ]]; then sanitize; else "piece_$piece"; fi
            note ENDED "$((SECONDS + piece_s - deadline_s)) s"
        done
    done
    printf '\n%s\n' "$(cat "$work/summary")" "The log and the benchmarks are in $out."
    ! grep -q ^FAILED "$work/summary"
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
if [ "${1:-}" = pack ] && [ $# = 2 ]; then
    build_programs
    pack "$2"
    exit
fi
kinds="" pieces=""
for word in "$@"; do
    if [[ $word = cuda || $word = opencl ]]; then
        kinds+=" $word"
    elif [[ " ${all_pieces[*]} " = *" $word "* ]]; then
        pieces+=" $word"
    else
        echo "gpu-check.sh: there is no $word; give cuda, opencl, ${all_pieces[*]}, or pack FILE.tar.gz" >&2
        exit 2
    fi
done
build_programs
find_libraries
mkdir -p "$out"
check 2>&1 | tee -a "$out/log.txt"
