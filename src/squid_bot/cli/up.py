"""`squid-bot up`, and running any of its loops in the foreground."""

import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

import click

from squid_bot.api.operator import Operator
from squid_bot.cli.common import Command, dry_run_option, open_repository
from squid_bot.cli.output import say, say_event, say_table
from squid_bot.cli.preview import say_preview
from squid_bot.cli.status import say_work
from squid_bot.fleet.daemon import Daemon
from squid_bot.fleet.loop_locks import INTEGRASE, PROMOTER
from squid_bot.fleet.preflight import check_ready, check_this_box, introduction
from squid_bot.fleet.repository import Repository
from squid_bot.text import counted


@click.command("up", cls=Command)
@click.option("--until-idle", is_flag=True, help="Exit once nothing can move without a person.")
@click.option("--metrics-port", type=click.IntRange(1, 65535), help="Serve Prometheus metrics on this port.")
@click.option("--metrics-host", default="127.0.0.1", show_default=True, help="The address to serve them on.")
@dry_run_option
def command(until_idle: bool, metrics_port: int | None, metrics_host: str, dry_run: bool) -> None:
    """Run the whole fleet. It launches agents, screens their edits, and merges."""
    repository = open_repository()
    if dry_run:
        check_this_box(repository)
        introduce(repository)
        operator = Operator(repository)
        say_work(operator.status.now(), with_the_queue=False)
        say_preview(operator.preview())
    else:
        with _metrics(repository, metrics_port, metrics_host):
            run_fleet(repository, until_idle)


def introduce(repository: Repository, preparing: bool = False) -> None:
    say_table(introduction(repository, check_ready(repository)).items())
    say()
    if preparing:
        repository.forge.prepare(repository.config.promoter.tiers)


def _metrics(repository: Repository, port: int | None, host: str) -> AbstractContextManager[object]:
    if port is None:
        return nullcontext()
    from squid_bot.fleet.metrics import serving_metrics  # prometheus-client is slow to import

    return serving_metrics(repository, port, host)


def _phone(operator: Operator, is_hurried: Callable[[], bool]) -> AbstractContextManager[None]:
    if not operator.config.comms.in_use:
        return nullcontext()
    from squid_bot.phone.service import beside_the_fleet  # a fleet with no phone does not pay for its imports

    return beside_the_fleet(operator, is_hurried)


@contextmanager
def in_foreground(daemon: Daemon) -> Iterator[None]:
    """Alone on the repository. Ctrl-C or TERM gives the turns in hand a moment to finish; a second one does not."""

    def stop(*_: object) -> None:
        if daemon.stopping or not daemon.is_scheduling:
            daemon.stopping = True
            raise KeyboardInterrupt
        daemon.stopping = True

    with daemon.alone():
        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGTERM, stop)
        try:
            yield
        finally:
            daemon.turns.news.show()


def run_fleet(repository: Repository, until_idle: bool) -> None:
    check_this_box(repository)
    daemon, operator = Daemon(repository, (PROMOTER, INTEGRASE), say_event), Operator(repository)
    with in_foreground(daemon), _phone(operator, lambda: daemon.stopping):
        daemon.run(until_idle, on_first_contact=partial(introduce, repository, preparing=True))
    if daemon.stopping:
        say("Stopped. Runs and checks in progress go on, and the next `squid-bot up` takes them over.")
        return
    status = operator.status.now()
    say()
    say("Nothing more can move without you." if status.queue or status.prs else "Nothing is left to do.", bold=True)
    say_work(status)
    if status.questions:
        say(f"{counted(len(status.questions), 'question')} for you: squid-bot inbox")
