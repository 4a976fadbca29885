# Save as .github/workflows/dashboard.yml, with OWNER and the version of your copy of squid-bot.
name: Dashboard

on:
  schedule:
    - cron: "17 */6 * * *"
  workflow_dispatch:

permissions:
  contents: write
  actions: read
  pull-requests: read

concurrency: dashboard

jobs:
  report:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: OWNER/squid-bot/actions/fleet-report@main
        with:
          days: 30
