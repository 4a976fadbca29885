"""`squid-bot status`."""

import time

import click

from squid_bot.api.views import Entry, IssueState, Status, state_in_words
from squid_bot.cli.common import Command, all_option, everywhere, json_option, open_operator
from squid_bot.cli.output import each_as_json, say, say_each, say_json, say_table, title_width
from squid_bot.clock import duration
from squid_bot.text import counted, one_line

MOST_ROWS = 30


@click.command("status", cls=Command)
@all_option
@json_option
def command(of_all: bool, as_json: bool) -> None:
    """Show the fleet now. That is the box, workers, queue, pull requests and questions."""
    if of_all:
        say_status_of_all(as_json)
        return
    status = open_operator().status.now()
    if as_json:
        say_json(status)
        return
    say(status.repository, bold=True)
    say(f"fleet: {_loops(status)}")
    say(f"box: {_box(status)}")
    say(f"sandbox: {status.sandbox}")
    if status.fleet:
        say(f"all repositories: {status.fleet}")
    _say_details(status)
    if not (status.queue or status.prs):
        say("Nothing is queued. Add work with `squid-bot issue add TITLE`.")


def say_status_of_all(as_json: bool = False) -> None:
    fleet = everywhere()
    usage, answers = fleet.usage(), fleet.ask(lambda operator: operator.status.now(with_the_box=False))
    if as_json:
        say_json(each_as_json(answers) | {"fleet": usage})
        return
    say(f"fleet: {usage}")
    if status := next((answer.value for answer in answers if answer.value), None):
        say(f"box: {_box(status)}")
    say()
    names = iter(answer.name for answer in answers if answer.value)

    def say_one(status: Status) -> None:
        idle = "" if status.queue or status.prs else ", with nothing queued"
        say(_loops(status, "squid-bot up --all") + idle)
        _say_details(status, f"{next(names)}/")

    say_each(answers, say_one)


def _loops(status: Status, remedy: str = "squid-bot up") -> str:
    return f"{' and '.join(status.running)} running" if status.running else f"not running ({remedy})"


def _box(status: Status) -> str:
    reasons = status.box["reasons"]
    return f"{status.box['verdict']}" + (f" ({'; '.join(reasons)})" if reasons and isinstance(reasons, list) else "")


def _say_details(status: Status, prefix: str = "") -> None:
    now = time.time()
    if status.complaint:
        say(status.complaint, "red")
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
    _section("Questions (squid-bot inbox)", [(f"{prefix}{it.id}", it.question) for it in status.questions])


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
