#!/usr/bin/env bash
# The server that carries messages to and from the phone.
set -euo pipefail
micromamba create --yes --quiet --prefix "$1/env" --channel conda-forge ntfy=2.21.0
