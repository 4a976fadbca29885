#!/bin/sh
# Another spelling of `exclusive-lock`: the one on the PATH, else this checkout's own.
exec "$(command -v exclusive-lock || echo "$(dirname "$0")/../.venv/bin/exclusive-lock")" "$@"
