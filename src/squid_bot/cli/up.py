"""`squid-bot up`."""

from contextlib import AbstractContextManager, nullcontext

import click

from squid_bot.cli.common import Command, dry_run_option, open_project
from squid_bot.cli.output import say, say_event, say_table
from squid_bot.cli.running import in_foreground
from squid_bot.cli.status import say_work
from squid_bot.fleet.daemon import Daemon
from squid_bot.fleet.preflight import check_ready, introduction
from squid_bot.fleet.project import Project
from squid_bot.fleet.status import fleet_status
from squid_bot.text import counted


@click.command("up", cls=Command)
@click.option("--until-idle", is_flag=True, help="Exit once nothing can move without a person.")
@click.option("--metrics-port", type=click.IntRange(1, 65535), help="Serve Prometheus metrics on this port.")
@click.option("--metrics-host", default="127.0.0.1", show_default=True, help="The address to serve them on.")
@dry_run_option
def command(until_idle: bool, metrics_port: int | None, metrics_host: str, dry_run: bool) -> None:
    """Run the whole fleet: launch agents, screen their edits, merge."""
    project = open_project()
    if dry_run:
        introduce(project)
        say_work(fleet_status(project))
    else:
        with _metrics(project, metrics_port, metrics_host):
            run_fleet(project, until_idle)


def introduce(project: Project) -> None:
    say_table(introduction(project, check_ready(project)).items())
    say()


def _metrics(project: Project, port: int | None, host: str) -> AbstractContextManager[object]:
    if port is None:
        return nullcontext()
    from squid_bot.fleet.metrics import serving_metrics  # prometheus-client is slow to import

    return serving_metrics(project, port, host)


def _phone(project: Project) -> AbstractContextManager[None]:
    if not project.config.comms.in_use:
        return nullcontext()
    from squid_bot.fleet.phone import beside_the_fleet  # a fleet with no phone does not pay for its imports

    return beside_the_fleet(project)


def run_fleet(project: Project, until_idle: bool) -> None:
    daemon = Daemon(project, [project.promoter, project.integrase, project.housekeeping, project.pressure], say_event)
    with in_foreground(daemon):
        introduce(project)
        project.forge.prepare(project.config.promoter.tiers)
        with _phone(project):
            daemon.run(until_idle)
        daemon.news.show()
    if daemon.stopping:
        say("Stopped. Runs and checks in progress go on, and the next `squid-bot up` takes them over.")
        return
    status = fleet_status(project)
    say()
    say("Nothing more can move without you." if status.queue or status.prs else "Nothing is left to do.", bold=True)
    say_work(status)
    if status.questions:
        say(f"{counted(len(status.questions), 'question')} for you: squid-bot inbox")
