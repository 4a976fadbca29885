name: squid-bot fleet report
description: Draws a dashboard of merged pull requests and CI, publishes it to a branch, and writes the job summary.

inputs:
  repo:
    description: The repository to report on and to publish to, as owner/name.
    default: ${{ github.repository }}
  token:
    description: "Needs contents: write, actions: read and pull-requests: read."
    default: ${{ github.token }}
  branch:
    description: The branch that holds the dashboard. It is made if it does not exist.
    default: dashboard
  days:
    description: How many days to show, ending with today.
    default: "30"
  title:
    description: The heading. By default the last one given, or else the repository's name.
    default: ""
  agent-branch-prefixes:
    description: Of other agents' branches, comma-separated. At first claude/, codex/, copilot/, cursor/ and devin/.
    default: ""
  bot-branch-prefixes:
    description: Of this fleet's branches, comma-separated. At first squid/.
    default: ""

outputs:
  dashboard-url:
    description: The address of the picture, for a README.
    value: ${{ steps.report.outputs.dashboard-url }}

runs:
  using: composite
  steps:
    - name: Install squid-bot
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/../install.sh" report

    - name: Report and publish
      id: report
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        GH_ENTERPRISE_TOKEN: ${{ inputs.token }}
        REPORT_REPO: ${{ inputs.repo }}
        REPORT_BRANCH: ${{ inputs.branch }}
        REPORT_DAYS: ${{ inputs.days }}
        REPORT_TITLE: ${{ inputs.title }}
        REPORT_AGENT_PREFIXES: ${{ inputs.agent-branch-prefixes }}
        REPORT_BOT_PREFIXES: ${{ inputs.bot-branch-prefixes }}
      run: bash "$GITHUB_ACTION_PATH/report.sh"
