#!/usr/bin/env bash
# Debian's build, unpacked without root. The package lists are its own, as a fresh machine may have none.
set -euo pipefail
mkdir -p "$1/lists/partial" "$1/cache/archives/partial"
cd "$1"
apt=(apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache" -o Debug::NoLocking=true)
"${apt[@]}" update
"${apt[@]}" download git-crypt
dpkg --extract git-crypt_*.deb .
rm -r lists cache git-crypt_*.deb
