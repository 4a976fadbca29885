#!/usr/bin/env bash
# A forge that we did not write.
set -euo pipefail
micromamba create --yes --quiet --prefix "$1/env" --channel conda-forge gitea=1.25.5
