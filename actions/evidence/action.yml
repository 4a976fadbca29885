name: squid-bot evidence
description: Measures whether a pull request does its job and weakens no test. Fails on an objection.

inputs:
  test:
    description: The command that runs the tests. By default that of the base's squid-bot.toml, or the usual one.
    default: ""
  kind:
    description: fix, feature, refactor, tests, docs or chore. By default what the description or the commits claim.
    default: ""
  base:
    description: The commit to compare with.
    default: ${{ github.event.pull_request.base.sha }}
  head:
    description: The commit to measure.
    default: ${{ github.event.pull_request.head.sha }}
  title:
    description: Of the change. A prefix such as `docs:` gives its kind.
    default: ${{ github.event.pull_request.title }}
  description:
    description: Of the change. It may name new dependencies, and have a line that gives the kind.
    default: ${{ github.event.pull_request.body }}

outputs:
  verdict:
    description: proven, unproven or objected.
    value: ${{ steps.measure.outputs.verdict }}

runs:
  using: composite
  steps:
    - name: Install squid-bot
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/../install.sh"

    - name: Measure
      id: measure
      shell: bash
      env:
        EVIDENCE_TEST: ${{ inputs.test }}
        EVIDENCE_KIND: ${{ inputs.kind }}
        EVIDENCE_BASE: ${{ inputs.base }}
        EVIDENCE_HEAD: ${{ inputs.head }}
        EVIDENCE_TITLE: ${{ inputs.title }}
        EVIDENCE_DESCRIPTION: ${{ inputs.description }}
      run: bash "$GITHUB_ACTION_PATH/measure.sh"
