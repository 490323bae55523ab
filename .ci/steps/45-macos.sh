#!/bin/bash
# Compiles the library, the command and the server for Apple silicon, against macOS's own C headers. Nothing is linked.
work=build/macos
mkdir -p $work/include
# Only the libraries' headers are in sight, so that nothing of Linux's can stand in for what macOS lacks.
ln -sf /usr/include/{jansson*,lz4*,zstd*,libdeflate,expat*,civetweb,matio*,zlib,zconf}.h /usr/include/lib{png,lzf}/*.h $work/include
ln -sf "$(pkg-config --variable=includedir libtiff-4)"/tiff*.h $work/include
ln -sf /usr/include/{zmq.h,cbor.h,cbor} $work/include
cp -r /usr/include/hdf5/serial/. $work/include
sed -i '/include <features.h>/d' $work/include/H5public.h

export ZIG_GLOBAL_CACHE_DIR=$PWD/$work/cache ZIG_LOCAL_CACHE_DIR=$PWD/$work/cache
zig=$(python3 -c 'import ziglang; print(ziglang.__path__[0])')/zig
git ls-files 'src/*.c' 'cli/*.c' 'server/*.c' 'bench/stages/*.c' | xargs -P "$JOBS" -I {} \
    "$zig" cc -target aarch64-macos -std=c11 -O0 -g0 -fno-sanitize=all -Wall -Wextra -Wno-unused-parameter -Werror \
    -Wno-missing-field-initializers -D_DARWIN_C_SOURCE -DSB_LEVEL=baseline -DSB_VERSION='"0"' \
    -Iinclude -Isrc -Icli -Iserver -Ibench -Ibuild/generated -isystem $work/include -c {} -o $work/last.o
