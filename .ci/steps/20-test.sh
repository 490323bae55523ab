#!/bin/bash
make demo test
