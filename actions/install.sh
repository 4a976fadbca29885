#!/usr/bin/env bash
# Installs squid-bot from the checkout that holds the action, so the two are always of one version.
# Usage: install.sh [EXTRA]
set -euo pipefail

project=$(cd "$GITHUB_ACTION_PATH/../.." && pwd)
python3 -m venv "$RUNNER_TEMP/squid-bot"
"$RUNNER_TEMP/squid-bot/bin/pip" install --quiet --constraint "$project/constraints.txt" "$project${1:+[$1]}"
