#!/bin/sh
# Stands first on PATH under the names of the programs below, so that they report however the test command reaches them.
name=${0##*/}
PATH=$(printf %s ":$PATH" | sed "s|:${0%/*}||g; s|^://*|/|; s|^:||")
case "$name $1" in
"go test")
    shift
    report=$SQUID_PROBE_REPORTS/go-$$
    case "$*" in *-cover*) ;; *) set -- ${SQUID_PROBE_COVER:+-coverpkg=./... "-coverprofile=$report.cover"} "$@" ;; esac
    exec go test -json -count=1 ${SQUID_PROBE_NAMES:+"-run=$SQUID_PROBE_NAMES"} "$@" >"$report.events"
    ;;
"cargo test")
    shift
    # Its quiet output names no test.
    for word; do
        shift
        case $word in -q | --quiet | --no-fail-fast) ;; *) set -- "$@" "$word" ;; esac
    done
    exec cargo test --no-fail-fast "$@" >"$SQUID_PROBE_REPORTS/rust-$$.text" 2>&1
    ;;
py*)
    # A recipe such as `PYTHONPATH=src pytest` has replaced ours.
    case ${PYTHONPATH:-} in *"$SQUID_PROBE_PYTHONPATH"*) ;; *) export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$SQUID_PROBE_PYTHONPATH" ;; esac
    ;;
esac
exec "$name" "$@"
