#!/bin/sh
# Another spelling of `heavy-run`: the one on the PATH, unless that is a link to this, else this checkout's own.
found=$(command -v heavy-run) && ! [ "$found" -ef "$0" ] || found="$(dirname "$(realpath "$0")")/../.venv/bin/heavy-run"
exec "$found" "$@"
