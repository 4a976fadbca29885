#!/usr/bin/env bash
# actionlint, and the shellcheck that it runs on each step.
set -euo pipefail

micromamba create --yes --quiet --prefix "$1/env" --override-channels --channel conda-forge actionlint=1.7 shellcheck
