"""`promoter-bot`."""

import click
from msgspec.structs import replace

from squid_bot.api.operator import MOST_WORKERS, Operator
from squid_bot.api.views import Bill, Scorecard
from squid_bot.cli import status
from squid_bot.cli.common import Group, dry_run_option, json_option, open_operator, open_repository, run
from squid_bot.cli.output import say, say_event, say_json, say_table
from squid_bot.cli.up import in_foreground
from squid_bot.clock import local_time, start_of_day
from squid_bot.fleet.daemon import Daemon
from squid_bot.fleet.loop_locks import PROMOTER
from squid_bot.fleet.preflight import check_ready, check_this_box
from squid_bot.text import counted


@click.group("promoter-bot", cls=Group)
def command() -> None:
    """Launch agents on queued issues. `squid-bot up` runs this together with the merging."""


command.add_command(status.command)


@command.command()
@dry_run_option
def tick(dry_run: bool) -> None:
    """Make one pass. It collects ended runs, and launches what may start."""
    _run_loops(dry_run, once=True)


@command.command("run")
@dry_run_option
def run_loop(dry_run: bool) -> None:
    """Keep making passes."""
    _run_loops(dry_run, once=False)


def _run_loops(dry_run: bool, once: bool) -> None:
    repository = open_repository()
    check_this_box(repository)
    if dry_run:
        check_ready(repository)
        status.say_work(Operator(repository).status.now())
        return
    daemon = Daemon(repository, [PROMOTER], say_event)
    with in_foreground(daemon):
        (daemon.once if once else daemon.run)(on_first_contact=lambda: check_ready(repository))


@command.command()
@json_option
def queue(as_json: bool) -> None:
    """List the issues in the order in which they launch."""
    entries = open_operator().status.now().queue
    if as_json:
        say_json(entries)
    else:
        status.say_entries("Issues", entries)


@command.command()
def pause() -> None:
    """Launch nothing more. Runs in progress finish, and merging goes on."""
    open_operator().controls.pause()
    say("Paused.")


@command.command()
@click.option("--despite-limits", is_flag=True, help="Also try agents that are at their usage limit.")
def resume(despite_limits: bool) -> None:
    """Launch again. This undoes a pause, forgets a streak of failures, and tries the agents again."""
    still = open_operator().controls.resume(despite_limits)
    say(f"Resumed, but {still}." if still else "Resumed.")


@command.command(context_settings={"ignore_unknown_options": True})  # so that -1 is a bad number, not a bad flag
@click.argument("count", metavar="N", type=click.IntRange(0, MOST_WORKERS), required=False)
def workers(count: int | None) -> None:
    """Set how many runs go at once. Without N, go back to the config's number."""
    say(f"Workers: {open_operator().controls.set_workers(count)}.")


@command.command("scorecard")
@click.option("--days", default=1, type=click.IntRange(1, 366), help="How many days, ending with today.")
@json_option
def show_scorecard(days: int, as_json: bool) -> None:
    """Show merges, runs, spend, slot use and idle time."""
    operator = open_operator()
    now = operator.clock.now()
    card = operator.past.scorecard(start_of_day(now, days_later=1 - days), now + 1)
    if as_json:
        say_json(card)
    else:
        say(f"Since {local_time(card.since)}", bold=True)
        say_table(_rows(card), indent="  ")


def _rows(card: Scorecard) -> list[tuple[str, str]]:
    from squid_bot.report import wording  # `--help` does not need it

    outcomes = ", ".join(f"{count} {kind.replace('_', ' ')}" for kind, count in card.outcomes.items())
    spend = Bill(card.runs, card.spend_usd, card.runs_of_unknown_cost, card.spend_is_estimated)
    unknown = f" ({counted(card.runs_of_unknown_cost, 'run')} of unknown cost)" if card.runs_of_unknown_cost else ""
    rows = [
        ("merges", str(card.merges)),
        ("runs", f"{card.runs} ({outcomes})" if outcomes else "0"),
        ("spend", f"{spend}{unknown}"),
        ("for a merged PR", "unknown" if card.usd_per_merge is None else str(replace(spend, usd=card.usd_per_merge))),
        ("slot use", "unknown" if card.slot_use is None else f"{card.slot_use:.0%}"),
    ]
    for cause, hours in card.idle_hours.items():
        if round(hours, 1):
            rows.append((f"idle: {wording.cause(cause).name}", f"{hours:.1f} worker-hours"))
    for name, host in card.hosts.items():
        bill = Bill(host.runs, host.spend_usd, host.runs_of_unknown_cost)
        rows.append((f"on {name}", f"{counted(host.runs, 'run')}, {host.agent_hours:.1f} h, {bill}"))
    return rows


def main() -> None:
    run(command)
