#!/bin/sh
# Another spelling of `exclusive-lock`: this checkout's own if it has been built, else the one on the PATH.
tool="$(dirname "$0")/../.venv/bin/exclusive-lock"
[ -x "$tool" ] || tool=exclusive-lock
exec "$tool" "$@"
