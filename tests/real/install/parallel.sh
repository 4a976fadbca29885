#!/usr/bin/env bash
# GNU parallel, whose `sem` the host benchmark is compared with.
set -euo pipefail
micromamba create --quiet --yes --prefix "$1/env" --channel conda-forge parallel
