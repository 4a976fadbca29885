#!/usr/bin/env bash
# OpenCode, an agent that speaks ACP, used by the tests alone.
set -euo pipefail
npm install --prefix "$1" --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel=error opencode-ai@1.19.5
