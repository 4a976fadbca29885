"""`promoter-bot`."""

import click

from squid_bot.cli import status as fleet_status_command
from squid_bot.cli.common import Group, dry_run_option, json_option, open_project, run
from squid_bot.cli.output import say, say_event, say_json, say_table
from squid_bot.cli.running import in_foreground
from squid_bot.cli.status import say_entries, say_work
from squid_bot.clock import local_time, start_of_day
from squid_bot.fleet.daemon import Daemon
from squid_bot.fleet.preflight import check_ready
from squid_bot.fleet.status import fleet_status
from squid_bot.store.scorecard import Scorecard, scorecard


@click.group("promoter-bot", cls=Group)
def command() -> None:
    """Launch agents on queued issues. `squid-bot up` runs this together with the merging."""


command.add_command(fleet_status_command.command)


@command.command()
@dry_run_option
def tick(dry_run: bool) -> None:
    """Make one pass: collect ended runs, and launch what the gate allows."""
    _run_loops(dry_run, once=True)


@command.command("run")
@dry_run_option
def run_loop(dry_run: bool) -> None:
    """Keep making passes."""
    _run_loops(dry_run, once=False)


def _run_loops(dry_run: bool, once: bool) -> None:
    project = open_project()
    check_ready(project)
    if dry_run:
        say_work(fleet_status(project))
        return
    daemon = Daemon(project, [project.promoter, project.housekeeping], say_event)
    with in_foreground(daemon):
        if once:
            project.promoter.tick()
            project.housekeeping.tick()
            daemon.news.show()
        else:
            daemon.run()


@command.command()
@json_option
def queue(as_json: bool) -> None:
    """List the issues in the order in which they launch."""
    entries = fleet_status(open_project()).queue
    if as_json:
        say_json(entries)
    else:
        say_entries("Issues", entries)


@command.command()
def pause() -> None:
    """Launch nothing more. Runs in progress finish, and merging goes on."""
    project = open_project()
    project.store.controls.pause()
    project.bell.ring()
    say("Paused.")


@command.command()
@click.option("--despite-limits", is_flag=True, help="Also try agents that are at their usage limit.")
def resume(despite_limits: bool) -> None:
    """Undo a pause, forget a streak of failures, and try the agents again."""
    project = open_project()
    project.store.controls.resume(despite_limits)
    project.bell.ring()
    gate = project.promoter.gate(project.promoter.queue())
    say(f"Resumed, but {gate.described()}." if gate.paused else "Resumed.")


@command.command(context_settings={"ignore_unknown_options": True})  # so that -1 is a bad number, not a bad flag
@click.argument("count", metavar="N", type=click.IntRange(0, 1000), required=False)
def workers(count: int | None) -> None:
    """Set how many runs go at once. Without N, go back to the config's number."""
    project = open_project()
    project.store.controls.set_workers(count)
    project.bell.ring()
    say(f"Workers: {project.max_workers}.")


@command.command("scorecard")
@click.option("--days", default=1, type=click.IntRange(1, 366), help="How many days, ending with today.")
@json_option
def show_scorecard(days: int, as_json: bool) -> None:
    """Show merges, runs, spend, slot use and idle time."""
    project = open_project()
    now = project.clock.now()
    card = scorecard(project.store, start_of_day(now, days_later=1 - days), now + 1)
    if as_json:
        say_json(card)
    else:
        say(f"Since {local_time(card.since)}", bold=True)
        say_table(_rows(card), indent="  ")


def _rows(card: Scorecard) -> list[tuple[str, str]]:
    outcomes = ", ".join(f"{count} {kind.replace('_', ' ')}" for kind, count in card.outcomes.items())
    unknown = f", and {card.runs_of_unknown_cost} runs of unknown cost" * bool(card.runs_of_unknown_cost)
    return [
        ("merges", str(card.merges)),
        ("runs", f"{card.runs} ({outcomes})" if outcomes else "0"),
        ("spend", f"{'about ' * card.spend_is_estimated}${card.spend_usd:.2f}{unknown}"),
        ("for a merged PR", "unknown" if card.usd_per_merge is None else f"${card.usd_per_merge:.2f}"),
        ("slot use", "unknown" if card.slot_use is None else f"{card.slot_use:.0%}"),
        *((f"idle: {cause}", f"{hours:.1f} worker-hours") for cause, hours in card.idle_hours.items()),
        *(
            (f"on {name}", f"{h.runs} runs, {h.agent_hours:.1f} h, ${h.spend_usd:.2f}")
            for name, h in card.hosts.items()
        ),
    ]


def main() -> None:
    run(command)
