#!/usr/bin/env bash
set -euo pipefail
micromamba create --quiet --yes --prefix "$1/env" --channel conda-forge temporalio-cli
