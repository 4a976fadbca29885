#!/usr/bin/env bash
# The JavaScript test runners and checkers whose output ci-digest reads. Node itself must be on the PATH.
set -euo pipefail
npm install --prefix "$1" --no-package-lock --no-audit --no-fund --silent \
  jest@29.7.0 vitest@2.1.9 mocha@10.8.2 typescript@5.6.3 eslint@9.17.0 prettier@3.4.2
