#!/bin/bash
# The verdict on scans from abTEM. It has an environment of its own, since its Numba holds NumPy back.
python3 -m venv build/abtem
build/abtem/bin/pip install --quiet --disable-pip-version-check --no-compile -r tests/abtem/requirements.txt
build/abtem/bin/python3 -m pytest -q tests/abtem
