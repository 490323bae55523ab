#!/bin/bash
# First as on a machine without the CUDA toolkit. Few files are compiled again once it is found.
export CMAKE_GENERATOR=Ninja
cmake -S . -B build --log-level=WARNING -DSIDEBAND_WERROR=ON -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON
cmake --build build -j "$JOBS" --target sideband_command -- --quiet
build/sideband devices | grep "built without the CUDA toolkit"

make tests CMAKE_FLAGS=-UCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit
