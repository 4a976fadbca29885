# Save as .github/workflows/evidence.yml, with OWNER and the version of your copy of squid-bot.
name: Evidence

on:
  pull_request:
    types: [opened, edited, synchronize, reopened]

permissions:
  contents: read

jobs:
  evidence:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: pip install -e . pytest # whatever your tests need
      - uses: OWNER/squid-bot/actions/evidence@main
        with:
          test: pytest -q
