"""`squid-bot status`."""

import click

from squid_bot.api.views import Entry, IssueState, Status, state_in_words
from squid_bot.cli.common import Command, json_option, open_operator
from squid_bot.cli.output import say, say_json, say_table, title_width
from squid_bot.clock import duration
from squid_bot.text import counted, one_line

MOST_ROWS = 30


@click.command("status", cls=Command)
@json_option
def command(as_json: bool) -> None:
    """Show the fleet now. That is the box, workers, queue, pull requests and questions."""
    operator = open_operator()
    status = operator.status.now()
    if as_json:
        say_json(status)
        return
    reasons = status.box["reasons"]
    say(status.repository, bold=True)
    say(f"fleet: {' and '.join(status.running) + ' running' if status.running else 'not running (squid-bot up)'}")
    say(f"box: {status.box['verdict']}" + (f" ({'; '.join(reasons)})" if reasons and isinstance(reasons, list) else ""))
    say(f"sandbox: {status.sandbox}")
    now = operator.clock.now()
    if status.silent_since:
        say(f"The daemon has not been heard from for {duration(now - status.silent_since)}; restart it.", "red")
    _section("Setbacks", [(trouble,) for trouble in status.setbacks])
    _section(
        "Hosts", [(h.name, h.verdict, f"{h.running} of {counted(h.capacity, 'run')}", h.version) for h in status.hosts]
    )
    _section(
        "Workers",
        [
            (f"#{w.number}", w.agent, w.task, duration(now - w.started_at), f"on {w.host}" if w.host else w.activity)
            for w in status.workers
        ],
    )
    say_work(status)
    _section("Questions (squid-bot inbox)", [(question.id, question.question) for question in status.questions])
    if not (status.queue or status.prs):
        say("Nothing is queued. Add work with `squid-bot issue add TITLE`.")


def say_work(status: Status, with_the_queue: bool = True) -> None:
    if status.paused:
        say(str(status.paused), "yellow")
    say_entries("Issues", [entry for entry in status.queue if with_the_queue or entry.state != IssueState.QUEUED])
    say_entries("Pull requests", status.prs)


def say_entries(heading: str, entries: list[Entry]) -> None:
    width = title_width()
    _section(
        heading,
        [(f"#{it.number}", state_in_words(it.state, it.pr), one_line(it.title, width), it.reason) for it in entries],
    )


def _section(heading: str, rows: list[tuple[object, ...]]) -> None:
    if rows:
        say(heading, bold=True)
        say_table(rows[:MOST_ROWS], indent="  ")
    if len(rows) > MOST_ROWS:
        say(f"  and {len(rows) - MOST_ROWS} more; --json lists them all")
