#!/bin/sh
# Another spelling of `heavy-run`: this checkout's own if it has been built, else the one on the PATH.
tool="$(dirname "$0")/../.venv/bin/heavy-run"
[ -x "$tool" ] || tool=heavy-run
exec "$tool" "$@"
