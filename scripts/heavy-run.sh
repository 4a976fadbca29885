#!/bin/sh
# Another spelling of `heavy-run`: the one on the PATH, else this checkout's own.
exec "$(command -v heavy-run || echo "$(dirname "$0")/../.venv/bin/heavy-run")" "$@"
