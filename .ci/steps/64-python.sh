#!/bin/bash
# The Python package's types and its widget's script; then the example notebook, and the widget in JupyterLab.
python3 -m mypy
NODE_PATH=/usr/share/nodejs eslint --format unix --config web/.eslintrc.json python/sideband
tsc -p python
PYTHONPATH=$PWD/build/python python3 -m pytest -q tests/notebook
