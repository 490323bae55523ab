#!/bin/bash
sh scripts/setup.sh build gpu test lint ci
make build/venv/for-.ci PIP_FLAGS=--no-compile
