"""`squid-bot worker`."""

import socket
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from squid_bot.cli.common import Command, Text, chosen_name, dry_run_option, open_repository
from squid_bot.cli.output import say
from squid_bot.clock import local_time
from squid_bot.errors import UsageError, refuse_an_agent
from squid_bot.fleet.registry import Registry
from squid_bot.fleet.repository import NoRepository, Repository, has_overrides, open_registered
from squid_bot.text import one_line


@click.command("worker", cls=Command)
@click.option("--name", type=Text(60), help="This box's name in the fleet. By default, its host name.")
@click.option(
    "--runs", type=click.IntRange(1), help="How many runs at once, in all. By default, the largest max_workers."
)
@dry_run_option
def command(name: str | None, runs: int | None, dry_run: bool) -> None:
    """Lend this machine to the fleets whose `up` runs on another."""
    from squid_bot.fleet.lending import Lending  # asyncio is slow to import

    host = one_line(name or socket.gethostname())
    Lending(_candidates(), host, runs, say if dry_run else _say_with_the_time, dry_run).run()


def _say_with_the_time(line: str) -> None:
    say(f"{local_time(time.time(), '%H:%M:%S')}  {line}")


def _candidates() -> dict[str, Callable[[], Repository]]:
    """The registered repositories, and the one at the working directory."""
    known = [] if chosen_name() or has_overrides() else Registry().all()
    if not known:
        return {"": open_repository}
    refuse_an_agent()
    candidates: dict[str, Callable[[], Repository]] = {it.name: partial(open_registered, it) for it in known}
    try:
        here = open_repository()
        candidates[Registry().name_of(here.identity) or str(here.root)] = open_repository
    except NoRepository:
        pass
    except UsageError:  # it is named like any other that cannot be opened
        if not any(Path.cwd().is_relative_to(it.folder) for it in known):
            candidates[str(Path.cwd())] = open_repository
    return candidates
