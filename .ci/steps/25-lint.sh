#!/bin/bash
bash scripts/lint.sh
