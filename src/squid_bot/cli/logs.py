"""`squid-bot logs`."""

import click

from squid_bot.api.runs import heading
from squid_bot.api.views import Run
from squid_bot.cli.common import NUMBER, Command, json_option, open_operator
from squid_bot.cli.output import say, say_json


@click.command("logs", cls=Command)
@click.argument("number", type=NUMBER)
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the current run ends.")
@json_option
def command(number: int, follow: bool, as_json: bool) -> None:
    """Show what the agent did, or is doing, on an issue or pull request."""
    queries = open_operator().runs
    runs = queries.of(number)
    if as_json:
        say_json([_summary(run) | {"lines": list(queries.transcript(run, follow))} for run in runs])
        return
    for run in runs:
        say(heading(run), bold=True)
        for line in queries.transcript(run, follow):
            say(f"  {line}")


def _summary(run: Run) -> dict[str, object]:
    fields = ("id", "issue", "agent", "started_at", "ended_at", "outcome", "detail")
    return {name: getattr(run, name) for name in fields} | {"task": run.task.kind}
