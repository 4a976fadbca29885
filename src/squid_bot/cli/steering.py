"""The commands that step in: `steer`, `diff`, `take`, `give` and `undo`."""

import shlex
from pathlib import Path

import click

from squid_bot.api import limits
from squid_bot.cli.common import NUMBER, Command, Text, dry_run_option, json_option, open_operator
from squid_bot.cli.output import say, say_json, say_patch


@click.command("steer", cls=Command)
@click.argument("number", type=NUMBER)
@click.argument("text", type=Text(limits.NOTE))
def steer_command(number: int, text: str) -> None:
    """Tell an issue's agent something now. The issue may be queued, running or in a pull request."""
    say(open_operator().steering.steer(number, text))


@click.command("diff", cls=Command)
@click.argument("number", type=NUMBER)
@json_option
def diff_command(number: int, as_json: bool) -> None:
    """Print an issue's edit so far, even while its agent runs."""
    patch = open_operator().steering.diff(number)
    if patch or as_json:
        say_patch(number, patch, as_json)
    else:
        click.echo(f"Nothing has been changed for #{number}.", err=True)


@click.command("take", cls=Command)
@click.argument("number", type=NUMBER)
@click.option("--dir", "folder", type=click.Path(path_type=Path), help="The worktree. Default: beside your checkout.")
@json_option
def take_command(number: int, folder: Path | None, as_json: bool) -> None:
    """Take an issue's work over, as a branch in a worktree. The fleet keeps off it."""
    place = open_operator().steering.take(number, folder)
    if as_json:
        say_json(place)
        return
    say(f"#{place.issue} is yours, on the branch {place.branch}:\n  cd {shlex.quote(place.folder)}")
    if place.has_uncommitted_work:
        say("The agent's files are left uncommitted, as they may not be pushed as they are. Look before you commit.")
    say(f"Commit there, then hand it back with `squid-bot give {place.issue}`.")


@click.command("give", cls=Command)
@click.argument("number", type=NUMBER)
def give_command(number: int) -> None:
    """Hand an issue back to the fleet, with your commits."""
    place = open_operator().steering.give(number)
    say(f"#{number} is the fleet's again.")
    if place:
        say(f"When you no longer need its folder: git worktree remove {shlex.quote(place.folder)}")


@click.command("undo", cls=Command)
@click.argument("number", type=NUMBER)
@click.option(
    "--reason", default="", type=Text(limits.REASON, required=False), help="Why, for its next brief and the lessons."
)
@dry_run_option
@json_option
def undo_command(number: int, reason: str, dry_run: bool, as_json: bool) -> None:
    """Take a merge back. The revert is a pull request that is checked like any other."""
    from squid_bot.api.undo import in_words, promise  # slow to import, and `--help` does not need it

    undo = open_operator().undo
    plan = undo.plan(number)
    if not as_json:
        say(in_words(number, plan))
    if not (dry_run or plan.was_done):
        before, plan = plan, undo.ask_for(number, reason)
        if not as_json:
            say(promise(number, before, plan))
    if as_json:
        say_json(plan)
