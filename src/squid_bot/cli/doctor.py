"""`squid-bot doctor`."""

import click

from squid_bot.cli.common import Command, json_option, open_repository
from squid_bot.cli.output import say, say_json
from squid_bot.setup.doctor.examine import examine
from squid_bot.setup.doctor.finding import Finding

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@click.command("doctor", cls=Command)
@click.option("--quick", is_flag=True, help="Do not run `setup` and the checks.")
@json_option
def command(quick: bool, as_json: bool) -> int:
    """Check the set-up, and name the fix for each finding. Exit 1 on a fault."""
    findings = []
    for finding in examine(open_repository(), quick):
        findings.append(finding)
        if not as_json:
            _say(finding)
    if as_json:
        say_json(findings)
    return int(any(finding.status == "fault" for finding in findings))


def _say(finding: Finding) -> None:
    say(f"{finding.status:<8} {finding.subject}: {finding.detail}", _COLOURS[finding.status])
    if finding.fix:
        say(f"{'':<8} fix: {finding.fix}")
