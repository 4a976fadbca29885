"""`squid-bot worker`."""

import socket

import click

from squid_bot.cli.common import Command, Text, dry_run_option, open_repository
from squid_bot.cli.output import say
from squid_bot.clock import local_time
from squid_bot.fleet.cluster import check_cluster, serve_as_worker
from squid_bot.fleet.preflight import check_agents, check_agents_scripts
from squid_bot.text import one_line


@click.command("worker", cls=Command)
@click.option("--name", type=Text(60), help="This box's name in the fleet. By default, its host name.")
@click.option("--runs", type=click.IntRange(1), help="How many runs at once. By default, max_workers.")
@dry_run_option
def command(name: str | None, runs: int | None, dry_run: bool) -> None:
    """Lend this machine to a fleet whose `up` runs on another."""
    repository = open_repository()
    name, runs = one_line(name or socket.gethostname()), runs or max(1, repository.config.promoter.max_workers)
    check_cluster(repository)
    check_agents(repository)
    check_agents_scripts(repository)
    if dry_run:
        say(f"{name} would take {runs} at once from {repository.config.temporal.address}.")
    else:
        serve_as_worker(
            repository, name, runs, lambda line: say(f"{local_time(repository.clock.now(), '%H:%M:%S')}  {line}")
        )
