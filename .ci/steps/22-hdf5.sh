#!/bin/bash
# The readers' tests on conda-forge's HDF5, which is newer than Debian's, as Homebrew's is. Only the files that see
# HDF5's header are compiled again; their objects then stand in for those in the static library.
work=$PWD/build/hdf5
prefix=${HDF5_PREFIX:-$work/prefix}
[ -d "$prefix" ] || micromamba create -q -y -p "$prefix" --override-channels -c conda-forge 'hdf5>=1.14.3' libmatio
rm -rf "$work/objects" && mkdir -p "$work/objects"
cd build || exit

compile=$(ninja -t commands -s CMakeFiles/sideband_objects.dir/src/read/hdf5/h5.c.o)
ninja -t deps | awk '/^[^ ]/ {object = $1} /\/hdf5\.h$/ && object ~ /sideband_objects/ {print object}' |
    sed 's|.*\.dir/|../|; s|\.o:$||' | sort -u |
    xargs -P "$JOBS" -I {} bash -c "${compile%% -MD *} -O1 -I'$prefix/include' -c {} -o '$work/objects/'\$(tr ./ __ <<<{}).o"
${compile%% -MD *} -I"$prefix/include" -c ../tests/unit/shared_hdf5.c -o "$work/shared_hdf5.o"
for program in sideband test_shared_hdf5; do
    link=$(ninja -t commands -s $program |
        sed -E "s,[^ ]*/lib(hdf5|matio)[^ ]*,$prefix/lib/lib\1.so,g; s,[^ ]*/shared_hdf5\.c\.o,$work/shared_hdf5.o,")
    bash -c "${link/ -o $program / -o $work/$program $work/objects/*.o -Wl,-rpath,$prefix/lib }"
    ldd "$work/$program" | grep "$prefix/lib/libhdf5"
done
"$work/test_shared_hdf5"

cd ../tests/command || exit
SIDEBAND=$work/sideband python3 -m pytest -q -n "$JOBS" test_{formats,hard_inputs,arrays,hdf5_layouts,convert,tiff_and_matlab}.py \
    -k 'not (merlin or empad or gatan or npy or mrc or raw or quad or tiff_with or flawed or notepad or past_4 or 2_to_the)'
