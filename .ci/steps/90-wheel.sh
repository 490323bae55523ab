#!/bin/bash
# Builds the wheel from the objects that are compiled already, and runs the main job from it in a fresh environment.
work=$(mktemp -d)
cp build/CMakeCache.txt "$work"
trap 'cp "$work/CMakeCache.txt" build && cmake -S . -B build >/dev/null; rm -rf "$work"' EXIT
OUT=$work/dist sh scripts/wheel.sh --config-settings=build-dir=build --config-settings=cmake.define.SIDEBAND_WERROR=ON

python3 -m venv --without-pip "$work/venv"
pip --python "$work/venv" install --quiet --disable-pip-version-check --no-compile "$work"/dist/*.whl
env -C "$work" PATH="$work/venv/bin" python3 "$PWD/tests/installed.py"
