"""`integrase-bot`, also spelled `shepherd`."""

import math
from typing import TYPE_CHECKING

import click

from squid_bot.cli import common
from squid_bot.cli.common import NUMBER, Command, Group, dry_run_option, json_option, open_operator, open_repository
from squid_bot.cli.output import say, say_event, say_json, say_table, title_width
from squid_bot.text import listing, one_line

if TYPE_CHECKING:
    from squid_bot.api.views import Entry

EVENTS_SHOWN = 10


@click.group("integrase-bot", cls=Group)
def command() -> None:
    """Screen pull requests, and merge the verified ones. It takes those labelled shepherd:merge."""


def _finite_seconds(_context: click.Context, _option: click.Parameter, seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds < math.inf:
        raise click.BadParameter(f"{seconds:g} is not a number of seconds above 0.")
    return seconds


@click.command("run", cls=Command)
@click.option("--every", type=float, metavar="S", callback=_finite_seconds, help="The longest gap between passes.")
@click.option("--once", is_flag=True, help="Make one pass, and exit.")
@dry_run_option
def run(every: float | None, once: bool, dry_run: bool) -> None:
    """Release drafts, rerun noise, and merge what is verified."""
    from squid_bot.cli.up import in_foreground  # slow to import, and `--help` needs none of these
    from squid_bot.fleet.daemon import Daemon
    from squid_bot.fleet.loop_locks import INTEGRASE
    from squid_bot.fleet.preflight import check_posted_checks

    if dry_run:
        say("A dry run: nothing is changed. A pass would leave each pull request like this.")
        _say_queue(open_operator().status.prs(afresh=True))
        return
    repository = open_repository()
    check_posted_checks(repository)

    def begin_to_watch() -> None:
        repository.forge.prepare()
        repository.forge.snapshot()
        say(f"Watching {repository.identity}. Label a pull request shepherd:merge to have it merged.")

    daemon = Daemon(repository, [INTEGRASE], say_event)
    daemon.turns.reader.longest_gap = every or daemon.turns.reader.longest_gap
    with in_foreground(daemon):
        if once:
            daemon.once(on_first_contact=repository.forge.prepare)
        else:
            daemon.run(on_first_contact=begin_to_watch)


@command.command()
@json_option
def status(as_json: bool) -> None:
    """Show the queue and the latest events. Each pull request comes with its reason."""
    operator = open_operator()
    running = "integrase" in operator.status.running()
    rows, events = operator.status.prs(), operator.status.events(EVENTS_SHOWN)
    if as_json:
        say_json({"repository": operator.identity, "running": running, "prs": rows, "events": events})
        return
    say(f"{operator.identity}: {'running' if running else 'not running, so this is what a pass would do'}", bold=True)
    _say_queue(rows)
    if questions := operator.inbox.open():
        say(f"Questions for you: {listing(str(question.id) for question in questions)}; see `squid-bot inbox`")
    if events:
        say("Latest events", bold=True)
    for event in events:
        say_event(event, "%b %d %H:%M:%S")


@command.command()
@click.argument("numbers", metavar="PR...", type=NUMBER, nargs=-1, required=True)
@click.option("--after", metavar="PR", type=NUMBER, multiple=True, help="Merge only once this one has merged.")
def add(numbers: tuple[int, ...], after: tuple[int, ...]) -> None:
    """Label pull requests shepherd:merge."""
    open_operator().pulls.add_to_queue(numbers, after)
    say(f"Added {_named(numbers)}" + (f", to merge after {_named(after)}." if after else "."))


@command.command()
@click.argument("numbers", metavar="PR...", type=NUMBER, nargs=-1, required=True)
def drop(numbers: tuple[int, ...]) -> None:
    """Take shepherd:merge off pull requests, and forget their --after."""
    open_operator().pulls.take_from_queue(numbers)
    say(f"Dropped {_named(numbers)}.")


command.add_command(run)


def _say_queue(rows: list["Entry"]) -> None:
    say_table(((f"#{row.number}", row.state, one_line(row.title, title_width()), row.reason) for row in rows), "  ")
    if not rows:
        say("  No pull request is queued. Add one with `integrase-bot add PR`.")


def _named(numbers: tuple[int, ...]) -> str:
    return listing((f"#{number}" for number in numbers), 20)


def main() -> None:
    common.run(command)
