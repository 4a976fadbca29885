#!/usr/bin/env bash
# The gh command, GitHub's GraphQL schema and its OpenAPI description.
set -euo pipefail
cd "$1"

micromamba create --yes --quiet --prefix "$PWD/gh" --override-channels --channel conda-forge gh=2.102
tar -xzf "$(npm pack --silent @octokit/graphql-schema@16.0.0)" --strip-components=1 package/schema.json
tar -xzf "$(npm pack --silent @octokit/openapi@24.0.0)" --strip-components=2 package/generated/api.github.com.json
rm ./*.tgz
