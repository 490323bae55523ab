#!/bin/sh
# Simulates a scan, reconstructs it with no hint of its optics, and prints the fitted optics beside the true ones.
set -eu
scan=build/demo/scan
mkdir -p $scan
run() {
    echo "\$ $*" >&2
    "$@"
}
run build/sideband simulate $scan/demo_master.h5 --scan 96x96 --detector 64x64 --depth 8 --tilt 3,-2 --overwrite >/dev/null
run build/sideband reconstruct $scan/demo_master.h5 -o build/demo --overwrite

# Both files have a line for each value. Values that are zero in both are left out.
awk -F'"' '
    function rounded(text, parts, count) {
        gsub(/\[|\]|:|,/, " ", text)
        count = split(text, parts, " ")
        return text ~ /true|false/ ? parts[1] : sprintf(count == 2 ? "%.3f, %.3f" : "%.3f", parts[1], parts[2])
    }
    BEGIN { printf "\n  %-20s %18s %18s\n", "", "true", "fitted" }
    $2 == "fit" { exit }
    $2 == "" || $2 ~ /^(format|aberrations)$/ { next }
    NR == FNR { truth[$2] = rounded($3); next }
    (truth[$2] rounded($3)) ~ /[1-9a-z]/ { printf "  %-20s %18s %18s\n", $2, truth[$2], rounded($3) }
' $scan/demo_truth.json build/demo/calibration.json
