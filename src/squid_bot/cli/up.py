"""`squid-bot up`, and running any of its loops in the foreground."""

import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

import click

from squid_bot.api.following import Following, registered_names
from squid_bot.api.operator import Operator
from squid_bot.api.views import Preview
from squid_bot.cli import web
from squid_bot.cli.common import Command, all_option, dry_run_option, everywhere, open_repository
from squid_bot.cli.output import say, say_each, say_event, say_table
from squid_bot.cli.preview import say_preview
from squid_bot.cli.status import say_status_of_all, say_work
from squid_bot.fleet.daemon import Daemon
from squid_bot.fleet.fleet import Fleet
from squid_bot.fleet.member import Member
from squid_bot.fleet.preflight import check_ready, check_this_box, introduction
from squid_bot.fleet.registry import Registration
from squid_bot.fleet.repository import Repository, open_registered
from squid_bot.fleet.scheduler import share_one_heap
from squid_bot.fleet.watching import Watched
from squid_bot.phone.exchange import Exchange
from squid_bot.text import counted, listing


@click.command("up", cls=Command)
@click.option("--until-idle", is_flag=True, help="Exit once nothing can move without a person.")
@click.option("--metrics-port", type=click.IntRange(1, 65535), help="Serve Prometheus metrics on this port.")
@click.option("--metrics-host", default="127.0.0.1", show_default=True, help="The address to serve them on.")
@click.option("--web", "with_the_page", is_flag=True, help="Also serve the web page.")
@click.option("--web-port", type=web.PORT, help="As `squid-bot web --port`.")
@click.option("--web-host", metavar="ADDRESS", help="As `squid-bot web --host`.")
@all_option
@dry_run_option
def command(
    until_idle: bool,
    metrics_port: int | None,
    metrics_host: str,
    with_the_page: bool,
    web_port: int | None,
    web_host: str | None,
    of_all: bool,
    dry_run: bool,
) -> None:
    """Run the whole fleet. It launches agents, screens their edits, and merges."""
    share_one_heap()
    repository = None if of_all else open_repository()
    if dry_run:
        _preview(repository) if repository else _preview_all()
        return
    with_the_page = with_the_page or web_port is not None or web_host is not None
    with web.page(repository, web_host or web.LOOPBACK, web_port) if with_the_page else nullcontext():
        if repository:
            run_fleet(repository, until_idle, metrics_port, metrics_host)
        else:
            _run_all(until_idle, metrics_port, metrics_host)


def _preview(repository: Repository) -> None:
    check_this_box(repository)
    introduce(repository)
    operator = Operator(repository)
    say_work(operator.status.now(), with_the_queue=False)
    say_preview(operator.preview())


def _preview_all() -> None:
    def preview(entry: Registration) -> Preview:
        check_this_box(repository := open_registered(entry))
        return Operator(repository).preview()

    fleet = everywhere()
    say(f"fleet: {fleet.usage()}\n")
    say_each(fleet.ask_by_name(preview), say_preview)


def introduce(repository: Repository, preparing: bool = False) -> None:
    say_table(introduction(repository, check_ready(repository)).items())
    say()
    if preparing:
        repository.forge.prepare(repository.config.promoter.tiers)


def _metrics(watched: Callable[[], list[Watched]], port: int | None, host: str) -> AbstractContextManager[object]:
    if port is None:
        return nullcontext()
    from squid_bot.fleet.metrics import serving_metrics  # prometheus-client is slow to import

    return serving_metrics(lambda: [it.repository for it in watched()], port, host)


def _stop_on_signals(stop: Callable[[], None], is_under_way: Callable[[], bool]) -> None:
    """Ctrl-C or TERM gives the turns in hand a moment to finish; a second one does not."""
    heard: list[object] = []

    def on_signal(number: object, _frame: object) -> None:
        heard.append(number)
        stop()
        if len(heard) > 1 or not is_under_way():
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, on_signal)
    signal.signal(signal.SIGTERM, on_signal)


@contextmanager
def in_foreground(daemon: Daemon) -> Iterator[None]:
    """Alone on the repository."""
    share_one_heap()
    with daemon.alone():
        _stop_on_signals(daemon.stop, lambda: daemon.is_scheduling)
        try:
            yield
        finally:
            daemon.turns.news.show()


def _run_all(until_idle: bool, metrics_port: int | None, metrics_host: str) -> None:
    names = [entry.name for entry in everywhere().registered()]
    fleet = Fleet(lambda name, event: say_event(event, repository=name))
    say(f"repositories: {listing(names, 30)}\nfleet: {everywhere().usage()}\n")
    _stop_on_signals(fleet.stop, lambda: True)
    phone = Exchange(Following(accounts=fleet.accounts), registered_names).running(
        lambda: fleet.stopping, is_strict=False
    )
    with fleet.alone(), _metrics(fleet.watched, metrics_port, metrics_host), phone:
        fleet.run(until_idle)
    if fleet.stopping:
        say("Stopped. Runs and checks in progress go on, and the next `squid-bot up --all` takes them over.")
        return
    if len(fleet.faults) == len(names):
        raise fleet.faults[names[0]]
    say("\nNothing more can move without you.\n", bold=True)
    say_status_of_all()


def run_fleet(
    repository: Repository, until_idle: bool, metrics_port: int | None = None, metrics_host: str = ""
) -> bool:
    """Whether it was stopped, as by Ctrl-C."""
    member, phone = Member(repository, say_event), Exchange(Following(repository), lambda: [repository.folder])
    _stop_on_signals(member.stop, lambda: member.daemon is not None and member.daemon.is_scheduling)
    with (
        _metrics(lambda: [member.watched], metrics_port, metrics_host),
        phone.running(lambda: member.stopping, is_strict=True),
    ):
        member.serve(until_idle, partial(introduce, preparing=True))
    if member.stopping:
        say("Stopped. Runs and checks in progress go on, and the next `squid-bot up` takes them over.")
        return True
    operator = Operator(member.watched.repository)
    status = operator.status.now()
    say()
    say("Nothing more can move without you." if status.queue or status.prs else "Nothing is left to do.", bold=True)
    say_work(status)
    if status.questions:
        say(f"{counted(len(status.questions), 'question')} for you: squid-bot inbox")
    return False
