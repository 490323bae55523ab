#!/bin/sh
# Builds a wheel that carries its native libraries and their licences, into dist/ or $OUT. It needs what `make` installs
# and `pip install auditwheel patchelf`. PKG_CONFIG_PATH picks another HDF5, and the matio beside it. Arguments go to
# `pip wheel`.
set -eu
cd "$(dirname "$0")/.."
bare=$(mktemp -d)
trap 'rm -rf "$bare"' EXIT
python3 -m pip wheel --quiet --no-deps --wheel-dir "$bare" "$@" .
# Debian's libtiff links libjbig, which is under the GPL. The TIFF reader refuses that fax compression, so the wheel
# carries empty functions of the same names instead.
jbig=$(ldd "$(pkg-config --variable=libdir libtiff-4)/libtiff.so" | awk '$1 ~ /^libjbig/ {print $3}')
if [ -n "$jbig" ]; then
    nm -D --defined-only "$jbig" | awk '$2 == "T" {print "void " $3 "(void) { __builtin_trap(); }"}' |
        cc -shared -fPIC -x c - -Wl,-soname,"${jbig##*/}" -o "$bare/${jbig##*/}"
    export LD_LIBRARY_PATH="$bare${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
fi
python3 scripts/wheel_licenses.py "$bare"/*.whl
auditwheel repair --wheel-dir "${OUT:-dist}" "$bare"/*.whl
