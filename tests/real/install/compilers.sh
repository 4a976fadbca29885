#!/usr/bin/env bash
# Go, Rust, bun and CMake, whose test runners and compilers ci-digest reads.
set -euo pipefail
micromamba create --yes --quiet --prefix "$1/env" --channel conda-forge go-nocgo=1.23.4 rust=1.83.0 \
  cargo-nextest=0.9.132 bun=1.3.11 cmake=3.31.6
