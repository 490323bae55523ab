#!/bin/sh
# Builds a wheel that carries its native libraries, into dist/ or $OUT. It needs `pip install auditwheel patchelf`, and
# what `make` installs. PKG_CONFIG_PATH picks another HDF5. Arguments go to `pip wheel`.
set -eu
cd "$(dirname "$0")/.."
bare=$(mktemp -d)
trap 'rm -rf "$bare"' EXIT
python3 -m pip wheel --quiet --no-deps --wheel-dir "$bare" "$@" .
auditwheel repair --wheel-dir "${OUT:-dist}" "$bare"/*.whl
