#!/bin/bash
# The verdict on scans from abTEM. It has an environment of its own, since its Numba holds NumPy back.
python3 -m venv --without-pip build/abtem
pip --python build/abtem install --quiet --disable-pip-version-check --no-compile -r tests/abtem/requirements.txt
build/abtem/bin/python3 -m pytest -q tests/abtem
