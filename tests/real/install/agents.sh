#!/usr/bin/env bash
# Pinned copies of the agent programs, used by the tests alone.
set -euo pipefail
npm install --prefix "$1" --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel=error \
    @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0
