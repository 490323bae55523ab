#!/bin/bash
# The kernels' tests on NEON, under qemu. Debian's arm64 libraries are unpacked into build/, not installed.
# qemu's default processor has SVE, which the C library would use and which is slow to emulate.
work=$PWD/build/arm64
root=$work/root
libraries=$root/usr/lib/aarch64-linux-gnu

if ! cmp -s scripts/packages.txt "$root/packages.txt"; then
    rm -rf "$root"
    mkdir -p "$work"/{lists,archives}/partial
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::lists="$work/lists"
        -o Dir::State::status=/dev/null -o Dir::Cache="$work" -o Debug::NoLocking=true -o APT::Sandbox::User="$(id -un)")
    mapfile -t packages < <(awk '$1 ~ /^(build|test)$/ && $3 ~ /^lib/ {print $3}' scripts/packages.txt)
    "${apt[@]}" update || echo "Some package lists were not updated; going on with those at hand."
    "${apt[@]}" -y --download-only --no-install-recommends install "${packages[@]}"
    for archive in "$work"/archives/{lib,zlib}*.deb; do dpkg-deb -x "$archive" "$root"; done
    find "$root" -lname '/*' | while read -r link; do ln -sfn "$root$(readlink "$link")" "$link"; done
    ln -s hdf5-serial.pc "$libraries/pkgconfig/hdf5.pc"
    cp scripts/packages.txt "$root"
fi

PKG_CONFIG_SYSROOT_DIR=$root PKG_CONFIG_LIBDIR=$libraries/pkgconfig \
    cmake -S . -B "$work/build" -G Ninja --log-level=WARNING -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_SYSROOT="$root" -DCMAKE_CROSSCOMPILING_EMULATOR="qemu-aarch64;-cpu;cortex-a72;-L;$root" \
    -DCMAKE_EXE_LINKER_FLAGS="-Wl,-rpath-link,$libraries:$root/lib/aarch64-linux-gnu" \
    -DSIDEBAND_WERROR=ON -DSIDEBAND_OPENCL=OFF -DSIDEBAND_CUDA=OFF
mapfile -t tests < <(grep -l 'on_every_device\|sb_cpu_open' tests/unit/*.c | xargs basename -s .c)
cmake --build "$work/build" -j "$JOBS" --target "${tests[@]/#/test_}" -- --quiet
ctest --test-dir "$work/build" -j "$JOBS" --output-on-failure --no-tests=error -R "^($(IFS='|' && echo "${tests[*]}"))$"
