#!/bin/bash
# Naming OpenCL makes its absence a failure, where it would be a skip.
SIDEBAND_TEST_DEVICES=cpu,opencl make demo test
