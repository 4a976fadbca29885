#!/usr/bin/env bash
# The last release, installed as a user has it, for the test of upgrading from it.
set -euo pipefail
mkdir "$1/source"
git archive 8469138 | tar -x -C "$1/source"
python3 -m venv "$1/env"
"$1/env/bin/pip" install -q -c "$1/source/constraints.txt" "$1/source"
rm -r "$1/source"
