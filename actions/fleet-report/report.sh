#!/usr/bin/env bash
set -euo pipefail

# An empty folder, so that neither the job's checkout nor an earlier step has a say.
cd "$(mktemp -d "$RUNNER_TEMP/fleet-report.XXXXXX")"

SQUID_BOT_HOME=$PWD/state "$RUNNER_TEMP/squid-bot/bin/squid-bot" report --publish --out=out \
  --repo="$REPORT_REPO" --branch="$REPORT_BRANCH" --days="$REPORT_DAYS" ${REPORT_TITLE:+"--title=$REPORT_TITLE"} \
  --agent-branch-prefixes="$REPORT_AGENT_PREFIXES" --bot-branch-prefixes="$REPORT_BOT_PREFIXES" | tee printed

url=$(sed -n 's/^Published //p' printed)
echo "dashboard-url=$url" >>"$GITHUB_OUTPUT"
{
  printf '![The dashboard](%s)\n\n' "$url"
  cat out/report.md
} >>"$GITHUB_STEP_SUMMARY"
