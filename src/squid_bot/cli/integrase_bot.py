"""`integrase-bot`, also spelled `shepherd`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from squid_bot.cli import common
from squid_bot.cli.common import NUMBER, Command, Group, dry_run_option, json_option
from squid_bot.cli.output import say, say_event, say_json, say_table, title_width
from squid_bot.errors import ServiceError
from squid_bot.text import listing, one_line

if TYPE_CHECKING:
    from squid_bot.fleet.workspace import Workspace
    from squid_bot.integrase.loop import Integrase

EVENTS_SHOWN = 10
Row = dict[str, object]


@click.group("integrase-bot", cls=Group)
def command() -> None:
    """Screen pull requests labelled shepherd:merge, and merge those that are verified."""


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
    from squid_bot.cli.running import in_foreground
    from squid_bot.fleet.daemon import Daemon

    workspace = _open_workspace()
    integrase = workspace.make_integrase()
    if dry_run:
        say("A dry run: nothing is changed. A pass would leave each pull request like this.")
        _say_queue(_planned(integrase))
        return
    daemon = Daemon(workspace, [integrase], say_event)
    daemon.longest_gap, daemon.follows_up = every or daemon.longest_gap, False
    with in_foreground(daemon):
        if once:
            try:
                _pass_once(workspace, integrase)
            finally:
                daemon.news.show()
        else:
            _prepare_to_watch(workspace)
            daemon.run()


def _pass_once(workspace: "Workspace", integrase: "Integrase") -> None:
    workspace.forge.prepare()
    if workspace.forge.runs_checks_here:
        workspace.forge.poll()  # the local forge's checks start, and are collected, here
    integrase.tick()
    integrase.finish_screening()
    if outage := next((fault for fault in integrase.faults if isinstance(fault, ServiceError)), None):
        raise outage


def _prepare_to_watch(workspace: "Workspace") -> None:
    """A mistake in the set-up ends it here. An outage does not: the passes report it, and outlast it."""
    from squid_bot.forge.protocol import Denied

    try:
        workspace.forge.prepare()
        workspace.forge.snapshot()
    except ServiceError as error:
        if isinstance(error, Denied):
            raise
    say(f"Watching {workspace.identity}. Label a pull request shepherd:merge to have it merged.")


@command.command()
@json_option
def status(as_json: bool) -> None:
    """Show the queue with a reason for each pull request, then the latest events."""
    from squid_bot.files import is_locked
    from squid_bot.store.store import LIVE

    workspace = _open_workspace()
    running, store = is_locked(workspace.paths.loop_lock("integrase")), workspace.store
    if running:
        rows = [_row(record.number, record.title, record.state, record.reason) for record in store.pulls.on(LIVE)]
    else:
        rows = _planned(workspace.make_integrase())
    events = store.ledger.latest(EVENTS_SHOWN)
    if as_json:
        say_json({"repository": workspace.identity, "running": running, "prs": rows, "events": events})
        return
    say(f"{workspace.identity}: {'running' if running else 'not running, so this is what a pass would do'}", bold=True)
    _say_queue(rows)
    if questions := store.questions.open():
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
    from squid_bot.integrase import queueing

    workspace = _open_workspace()
    queueing.add(workspace.forge, workspace.store, numbers, after)
    workspace.bell.ring()
    say(f"Added {_named(numbers)}" + (f", to merge after {_named(after)}." if after else "."))


@command.command()
@click.argument("numbers", metavar="PR...", type=NUMBER, nargs=-1, required=True)
def drop(numbers: tuple[int, ...]) -> None:
    """Take shepherd:merge off pull requests, and forget their --after."""
    from squid_bot.integrase import queueing

    workspace = _open_workspace()
    queueing.drop(workspace.forge, workspace.store, numbers)
    workspace.bell.ring()
    say(f"Dropped {_named(numbers)}.")


command.add_command(run)


def _open_workspace() -> "Workspace":
    from squid_bot.fleet.workspace import Workspace  # slow to import, and `--help` does not need it

    return Workspace(Path.cwd())


def _planned(integrase: "Integrase") -> list[Row]:
    return [_row(pr.number, pr.title, decision.state, decision.reason) for pr, decision in integrase.plan()]


def _row(number: int, title: str, state: str, reason: str) -> Row:
    return {"number": number, "title": title, "state": state, "reason": reason}


def _say_queue(rows: list[Row]) -> None:
    width = title_width()
    say_table(((f"#{r['number']}", r["state"], one_line(str(r["title"]), width), r["reason"]) for r in rows), "  ")
    if not rows:
        say("  No pull request is queued. Add one with `integrase-bot add PR`.")


def _named(numbers: tuple[int, ...]) -> str:
    return listing((f"#{number}" for number in numbers), 20)


def main() -> None:
    common.run(command)
