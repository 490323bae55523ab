#!/bin/bash
# Each fuzzer briefly, with a fixed seed.
rm -rf build/fuzz/corpus
bash scripts/fuzz.sh -seed=1 -runs=4000
