#!/bin/sh
# Another spelling of `kill-by-cwd`: the one on the PATH, else this checkout's own.
exec "$(command -v kill-by-cwd || echo "$(dirname "$0")/../.venv/bin/kill-by-cwd")" "$@"
