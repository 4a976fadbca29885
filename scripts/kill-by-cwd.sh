#!/bin/sh
# Another spelling of `kill-by-cwd`: the one on the PATH, unless that is a link to this, else this checkout's own.
found=$(command -v kill-by-cwd) && ! [ "$found" -ef "$0" ] || found="$(dirname "$(realpath "$0")")/../.venv/bin/kill-by-cwd"
exec "$found" "$@"
