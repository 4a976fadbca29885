#!/usr/bin/env bash
set -euo pipefail

: "${EVIDENCE_BASE:?give the input base, as this event is no pull request}"
receipt=$(mktemp "$RUNNER_TEMP/receipt.XXXXXX")
status=0
SQUID_BOT_HOME=$RUNNER_TEMP/squid-bot-state "$RUNNER_TEMP/squid-bot/bin/squid-bot" evidence \
  ${EVIDENCE_TEST:+"--test=$EVIDENCE_TEST"} ${EVIDENCE_KIND:+"--kind=$EVIDENCE_KIND"} \
  --issue="$EVIDENCE_TITLE"$'\n'"${EVIDENCE_DESCRIPTION:0:30000}" \
  -- "$EVIDENCE_BASE..$EVIDENCE_HEAD" >"$receipt" || status=$?

# The names of tests are the author's text. It must be read neither as a workflow command nor as Markdown.
sed 's/^/| /; s/##\[/## [/g' "$receipt"
sed 's/^/    /' "$receipt" >>"$GITHUB_STEP_SUMMARY"
echo "verdict=$(sed -n '1s/:.*//p' "$receipt")" >>"$GITHUB_OUTPUT"
exit "$status"
