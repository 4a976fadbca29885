"""`squid-bot logs`."""

import click

from squid_bot.cli.common import NUMBER, Command, json_option, open_project
from squid_bot.cli.output import say, say_json
from squid_bot.fleet.logs import heading, runs_of, transcript
from squid_bot.store.work import Run


@click.command("logs", cls=Command)
@click.argument("number", type=NUMBER)
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the current run ends.")
@json_option
def command(number: int, follow: bool, as_json: bool) -> None:
    """Show what the agent did, or is doing, on an issue or pull request."""
    project = open_project()
    runs = runs_of(project, number)
    if as_json:
        say_json([_summary(run) | {"lines": list(transcript(project, run, follow))} for run in runs])
        return
    for run in runs:
        say(heading(run), bold=True)
        for line in transcript(project, run, follow):
            say(f"  {line}")


def _summary(run: Run) -> dict[str, object]:
    fields = ("id", "issue", "agent", "started_at", "ended_at", "outcome", "detail")
    return {name: getattr(run, name) for name in fields} | {"task": run.task.kind}
