#!/usr/bin/env bash
# A message bus, for the stand-in keychain.
set -euo pipefail
micromamba create --quiet --yes --prefix "$1/env" --channel conda-forge dbus
