#!/bin/sh
# Another spelling of `kill-by-cwd`: this checkout's own if it has been built, else the one on the PATH.
tool="$(dirname "$0")/../.venv/bin/kill-by-cwd"
[ -x "$tool" ] || tool=kill-by-cwd
exec "$tool" "$@"
