#!/bin/bash
# The plain way to do it: try each slot in turn, and fix the job's share of the cores when it starts.
mkdir -p "$SQUID_BOT_LOCK_DIR"
while true; do
    for slot in $(seq "$SQUID_BOT_HEAVY_SLOTS"); do
        exec 9>"$SQUID_BOT_LOCK_DIR/heavy.slot$slot"
        if flock -n 9; then
            busy=0
            for file in "$SQUID_BOT_LOCK_DIR"/heavy.slot*; do flock -n "$file" true || busy=$((busy + 1)); done
            share=$(($(nproc) / busy))
            SQUID_BOT_CORES=$((share > 0 ? share : 1)) exec "$@"
        fi
    done
    sleep 0.1
done
