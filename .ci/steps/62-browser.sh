#!/bin/bash
# The viewer, driven in Debian's Chromium.
python3 -m pytest -q tests/browser
