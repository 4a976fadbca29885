"""`squid-bot doctor`."""

import click

from squid_bot.cli.common import Command, json_option, open_project
from squid_bot.cli.output import say, say_json
from squid_bot.fleet.doctor import examine

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@click.command("doctor", cls=Command)
@json_option
def command(as_json: bool) -> int:
    """Check the set-up, and name the fix for each finding. Exit 1 on a fault."""
    findings = list(examine(open_project()))
    if as_json:
        say_json(findings)
    for finding in () if as_json else findings:
        say(f"{finding.status:<8} {finding.subject}: {finding.detail}", _COLOURS[finding.status])
        if finding.fix:
            say(f"{'':<8} fix: {finding.fix}")
    return int(any(finding.status == "fault" for finding in findings))
