#!/usr/bin/env bash
# Debian's Chromium, a font like the desktops' own, and axe-core, which judges a page's accessibility.
set -euo pipefail
if ! dpkg --status chromium fonts-inter > /dev/null 2>&1; then
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get -qq update
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends chromium fonts-inter fonts-dejavu-core
fi
ln -s /usr/bin/chromium "$1/chromium"
npm install --prefix "$1" --no-package-lock --no-audit --no-fund --silent axe-core@4.10.3
