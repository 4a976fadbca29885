"""`comms-bot`. `ask` runs inside agents' runs, so what the other commands need is imported when they are used."""

import shlex
import signal
import threading
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import click

from squid_bot.agents.outbox import Outbox
from squid_bot.api.views import AgentQuestion
from squid_bot.cli.common import (
    Group,
    Text,
    all_option,
    dry_run_option,
    everywhere,
    json_option,
    open_operator,
    open_repository,
    run,
)
from squid_bot.cli.output import say, say_either, say_event, say_table
from squid_bot.errors import Refused, SquidError, UsageError
from squid_bot.text import counted, listing

if TYPE_CHECKING:
    from squid_bot.api.operator import Operator
    from squid_bot.phone.channel import Channel
    from squid_bot.phone.desk import Desk
    from squid_bot.phone.exchange import Exchange

MOST_BUTTONS = 3
LOOK_SECONDS = 0.5
PHONE_STEPS = """
1. Start the server, and keep it running:  ntfy serve --config {config}
2. On the phone, join your VPN and install the ntfy app.
3. In the app's settings add a user: server {url}, name owner, and the password in {password}
4. Subscribe on that server to {alerts}, where questions arrive, and to {commands}, where you type.
5. Check it with `squid-bot doctor`, start `squid-bot up`, and send `status` to {commands}."""


@click.group("comms-bot", cls=Group)
def command() -> None:
    """Decide from your phone, through your own ntfy server. `squid-bot up` runs this too."""


@command.command()
@click.option("--address", metavar="IP[:PORT]", help="Where the server listens: a VPN address, or loopback.")
@click.option("--phone-url", metavar="URL", help="The server as the phone reaches it, if that differs.")
@click.option("--ios", is_flag=True, help="Wake an iPhone through ntfy.sh, which learns each message's time and id.")
@click.option("--force", is_flag=True, help="Replace an earlier set-up, with all its passwords and tokens.")
@all_option
def setup(address: str | None, phone_url: str | None, ios: bool, force: bool, of_all: bool) -> None:
    """Write a private ntfy server's config. Then print the steps for the phone."""
    from squid_bot.config.fleet_file import fleet_file, load_fleet_config
    from squid_bot.phone.setup import ListenAddress, ServerFiles, point_config_at, with_phone_url

    config_path, settings = fleet_file(), load_fleet_config().comms
    if not (of_all or settings.server):
        operator = open_operator()
        config_path, settings = operator.config_path or operator.folder / "squid-bot.toml", operator.config.comms
    settings = with_phone_url(settings, phone_url)
    listening = ListenAddress.parse(address or settings.server or "127.0.0.1")
    files = ServerFiles(settings.secret_paths(config_path))
    files.write(settings, listening, ios, replace=force)
    config_path.parent.mkdir(parents=True, exist_ok=True)
    point_config_at(config_path, f"http://{listening}", settings.phone_url)
    say(f"Wrote the server's config, and set [comms] server in {config_path}.", bold=True)
    topics = {"alerts": settings.alerts_topic, "commands": settings.commands_topic}
    url = settings.phone_url or f"http://{listening}"
    say(PHONE_STEPS.format(config=shlex.quote(str(files.config)), url=url, password=files.password, **topics))
    if listening.host.is_loopback and not settings.phone_url:
        say("\nNo phone can reach a loopback address. Run again with --force, and --address or --phone-url.", "yellow")


@command.command("run")
@click.option("--once", is_flag=True, help="Take in what was sent, send what waits, and exit.")
@all_option
@dry_run_option
def run_channel(once: bool, of_all: bool, dry_run: bool) -> None:
    """Send questions, alerts and the digest; take answers and commands."""
    from squid_bot.phone.channel import Channel

    exchange = _exchange(of_all)
    if dry_run:
        for party in exchange.parties().values():
            _say_plan(Channel(party.operators, party.absent))
        return
    with exchange.running(is_hurried=lambda: False, is_strict=once or not of_all):
        if not (channels := exchange.channels):
            raise Refused("the phone channel is already running on this repository, in `up` or `comms-bot run`")
        if not once:
            _say_events_until_stopped([desk for channel in channels for desk in channel.desks])
    for channel in channels if once else ():
        _require_link(channel)


def _exchange(of_all: bool) -> "Exchange":
    from squid_bot.api.following import Following, registered_names
    from squid_bot.phone.exchange import Exchange

    if of_all:
        everywhere().registered()
        exchange = Exchange(Following(), registered_names)
    else:
        repository = open_repository()
        repository.store.database.require_usable()
        exchange = Exchange(Following(repository), lambda: [repository.folder])
    if not exchange.parties():
        unset = UsageError("[comms] has neither a server nor a hook; `comms-bot setup` makes a server")
        raise exchange.faults[0][1] if exchange.faults else unset
    return exchange


def _require_link(channel: "Channel") -> None:
    if channel.link and channel.link.fault:
        raise channel.link.fault


def _say_plan(channel: "Channel") -> None:
    from squid_bot.phone.letters import current_alerts
    from squid_bot.phone.link import Unsafe
    from squid_bot.phone.ntfy import faults_of

    if channel.link and (faults := faults_of(channel.link.server)):
        raise Unsafe(faults)
    for desk in channel.desks:
        rows = [
            *((f"question {question.id}", question.question) for question in desk.operator.inbox.open()),
            *((f"alert {alert.kind}", alert.title) for alert in current_alerts(desk.operator)),
            *((f"waits for the {envelope.route}", envelope.letter.title) for envelope in desk.outbox.waiting()),
        ]
        say_table(rows or [["Nothing to tell."]], indent=f"{desk.name}: " if desk.is_one_of_several else "")


def _say_events_until_stopped(desks: list["Desk"]) -> None:
    stopped = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    say(f"Serving the phone channel of {listing((desk.operator.identity for desk in desks), 30)}.")
    news = [it.operator.past.news(partial(say_event, repository=it.name * it.is_one_of_several)) for it in desks]
    while not stopped.wait(LOOK_SECONDS):
        for its_news in news:
            with suppress(SquidError):  # a damaged one has been told to the phone
                its_news.show()


@command.command()
@click.argument("question", type=Text(300))
@click.option(
    "--option", "options", multiple=True, type=Text(80), help="An answer, which becomes a button. Up to three."
)
@click.option("--context", default="", type=Text(4000, required=False), help="What the owner needs to know to decide.")
@click.option("--wait", is_flag=True, help="Outside a run: wait for the answer, and print it.")
def ask(question: str, options: tuple[str, ...], context: str, wait: bool) -> None:
    """Ask the owner. An agent then stops, and finds the answer in its next brief."""
    if len(options) > MOST_BUTTONS:
        raise UsageError(f"a question has room for {counted(MOST_BUTTONS, 'option')}, not {len(options)}")
    if outbox := Outbox.of_this_run():
        outbox.leave_question(AgentQuestion(question, context, options))
        say("The owner is asked when this run ends. Write your handoff and stop; the answer is in the next brief.")
        return
    operator = open_operator()
    asked = operator.inbox.ask(question, options, context)
    if wait:
        _say_answer_when_given(operator, asked.id)
    else:
        say(f"Question {asked.id} is in the inbox.")


def _say_answer_when_given(operator: "Operator", question_id: int) -> None:
    while (question := operator.inbox.get(question_id)) is None or question.answer is None:
        operator.clock.sleep(LOOK_SECONDS)
    chosen = question.answer.label if question.answer in question.choices else ""
    say("\n".join(filter(None, [chosen, question.note])))


@command.command()
@click.option("--send", is_flag=True, help="Also send it, and count the next one from now.")
@json_option
def digest(send: bool, as_json: bool) -> None:
    """Show what has happened since the last digest."""
    from squid_bot.phone.letters import LetterQueue
    from squid_bot.phone.recap import Recaps

    operator, exchange = open_operator(), _exchange(of_all=False) if send else None
    digests = Recaps(operator, LetterQueue(operator))
    composed = digests.compose()
    say_either(as_json, composed, composed.text())
    if exchange:
        digests.send(composed)
        with exchange.running(is_hurried=lambda: False, is_strict=True):
            channels = exchange.channels  # if there is none, whoever serves it finds the digest in the outbox
        for channel in channels:
            _require_link(channel)


def main() -> None:
    run(command)
