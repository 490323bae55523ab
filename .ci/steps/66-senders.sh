#!/bin/bash
# `sideband live` against other people's simulators of detectors, whose pins need an environment of their own.
if [ ! build/senders/installed -nt tests/senders/requirements.txt ]; then
    python3 -m venv --without-pip build/senders
    pip --python build/senders install --quiet --disable-pip-version-check --no-compile -r tests/senders/requirements.txt
    touch build/senders/installed
fi
build/senders/bin/python3 -m pytest -q tests/senders
