"""`flake-history`."""

import click

from squid_bot.cli.common import Command, json_option, open_operator, run
from squid_bot.cli.output import say, say_json, say_table
from squid_bot.text import one_line
from squid_bot.triage.flakes import Learned


@click.command("flake-history", cls=Command)
@click.option("--file-issues", "filing", is_flag=True, help="Open a clean-up issue for each learned flake, once ever.")
@json_option
def command(filing: bool, as_json: bool) -> None:
    """Show the flaky jobs and tests of the last 14 days. They failed, and then passed on a rerun."""
    pulls = open_operator().pulls
    learned = pulls.flakes()
    if as_json:
        say_json(learned.jobs)
    else:
        _show(learned)
    for number, title in pulls.file_flakes(learned) if filing else ():
        click.echo(f"opened #{number}: {title}", err=as_json)


def _show(learned: Learned) -> None:
    if not learned.jobs:
        say("No failed job was rerun in the last 14 days.")
        return
    rows = [
        (
            f"{job.workflow} / {job.job}",
            f"{job.passed_on_rerun} of {job.reruns}",
            "yes" if job.learned_flaky else "no",
            one_line(job.causes[0], 80),
        )
        for job in learned.jobs
    ]
    say_table([("JOB", "PASSED ON RERUN", "FLAKY", "COMMONEST CAUSE"), *rows])
    if learned.tests:
        say("\nFlaky tests:")
        say_table([(test,) for test in sorted(learned.tests)], indent="  ")


def main() -> None:
    run(command)
