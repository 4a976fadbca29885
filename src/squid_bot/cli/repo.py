"""`squid-bot repo`."""

from pathlib import Path

import click

from squid_bot.cli.common import Group, here, json_option
from squid_bot.cli.output import say, say_json, say_table
from squid_bot.fleet import registering
from squid_bot.fleet.registry import Registry
from squid_bot.phone import users


@click.group("repo", cls=Group)
def command() -> None:
    """The repositories of this box's fleet."""


@command.command()
@click.argument("folder", metavar="[PATH]", type=click.Path(path_type=Path), required=False)
@click.option("--name", help="What commands and the phone call it. Default: the folder's name.")
def add(folder: Path | None, name: str | None) -> None:
    """Add a repository. One that was moved keeps its queue and history."""
    added = registering.add((folder or here()).absolute(), name and name.strip())
    say(f"Added {added.name}" + (f", with the state that it had at {added.moved_from}." if added.moved_from else "."))


@command.command("list")
@json_option
def list_repositories(as_json: bool) -> None:
    """List them."""
    rows = [{"name": it.name, "path": it.folder, "missing": not Path(it.folder).is_dir()} for it in Registry().all()]
    if as_json:
        say_json(rows)
    elif rows:
        say_table((row["name"], row["path"], "missing" if row["missing"] else "") for row in rows)
    else:
        say("No repository is registered. Run `squid-bot repo add` in each.")


@command.command()
@click.argument("name")
def remove(name: str) -> None:
    """Take one out of the fleet. Its files, queue and history stay."""
    left = Registry().remove(name)
    users.forget(left.state)  # an `up` of its own puts it back on the phone
    say(f"Removed {left.name}. Runs in progress go on, and are collected when it is served again.")
