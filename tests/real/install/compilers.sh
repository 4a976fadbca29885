#!/usr/bin/env bash
# Go and Rust, whose test runners and compilers ci-digest reads.
set -euo pipefail
micromamba create --yes --quiet --prefix "$1/env" --channel conda-forge go-nocgo=1.23.4 rust=1.83.0
