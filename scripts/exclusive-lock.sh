#!/bin/sh
# Another spelling of `exclusive-lock`: the one on the PATH, unless that is a link to this, else this checkout's own.
found=$(command -v exclusive-lock) && ! [ "$found" -ef "$0" ] || found="$(dirname "$(realpath "$0")")/../.venv/bin/exclusive-lock"
exec "$found" "$@"
