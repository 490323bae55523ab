#!/bin/bash
# Naming OpenCL makes its absence a failure, where it would be a skip.
# Other steps read the build meanwhile, so -o keeps CMake from running again.
SIDEBAND_TEST_DEVICES=cpu,opencl make -o all -o tests demo test
