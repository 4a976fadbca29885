"""`comms-bot`. `ask` runs inside agents' runs, so what the other commands need is imported when they are used."""

import shlex
import signal
import threading
from typing import TYPE_CHECKING

import click

from squid_bot.agents.outbox import Outbox
from squid_bot.api.views import AgentQuestion
from squid_bot.cli.common import Group, Text, dry_run_option, json_option, open_operator, open_repository, run
from squid_bot.cli.output import say, say_either, say_event, say_table
from squid_bot.errors import Refused, UsageError
from squid_bot.text import counted

if TYPE_CHECKING:
    from squid_bot.api.operator import Operator
    from squid_bot.fleet.news import News
    from squid_bot.phone.service import Channel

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
def setup(address: str | None, phone_url: str | None, ios: bool, force: bool) -> None:
    """Write a private ntfy server's config. Then print the steps for the phone."""
    from squid_bot.phone.setup import ListenAddress, ServerFiles, point_config_at, with_phone_url

    operator = open_operator()
    settings = with_phone_url(operator.config.comms, phone_url)
    listening = ListenAddress.parse(address or settings.server or "127.0.0.1")
    config_path = operator.config_path or operator.folder / "squid-bot.toml"
    files = ServerFiles(settings.secret_paths(config_path))
    files.write(settings, listening, ios, replace=force)
    point_config_at(config_path, f"http://{listening}", settings.phone_url)
    say(f"Wrote the server's config, and set [comms] server in {config_path}.", bold=True)
    topics = {"alerts": settings.alerts_topic, "commands": settings.commands_topic}
    url = settings.phone_url or f"http://{listening}"
    say(PHONE_STEPS.format(config=shlex.quote(str(files.config)), url=url, password=files.password, **topics))
    if listening.host.is_loopback and not settings.phone_url:
        say("\nNo phone can reach a loopback address. Run again with --force, and --address or --phone-url.", "yellow")


@command.command("run")
@click.option("--once", is_flag=True, help="Take in what was sent, send what waits, and exit.")
@dry_run_option
def run_channel(once: bool, dry_run: bool) -> None:
    """Send questions, alerts and the digest; take answers and commands."""
    from squid_bot.api.operator import Operator
    from squid_bot.fleet.news import News
    from squid_bot.phone import service

    repository = open_repository()
    operator = Operator(repository)
    channel = _channel(operator)
    if dry_run:
        _say_plan(channel)
        return
    if service.is_served(operator):
        raise Refused("the phone channel is already running on this operator, in `up` or `comms-bot run`")
    news = News(repository.store.ledger, operator.clock, say_event)
    with service.held(operator), service.serving(channel):
        if not once:
            _say_events_until_stopped(operator, news)
    if once:
        _require_link(channel)


def _channel(operator: "Operator") -> "Channel":
    from squid_bot.phone.service import Channel

    if not operator.config.comms.in_use:
        raise UsageError("[comms] has neither a server nor a hook; `comms-bot setup` makes a server")
    return Channel(operator)


def _require_link(channel: "Channel") -> None:
    if channel.link and channel.link.fault:
        raise channel.link.fault


def _say_plan(channel: "Channel") -> None:
    from squid_bot.phone.letters import current_alerts
    from squid_bot.phone.link import Unsafe
    from squid_bot.phone.ntfy import faults_of

    if channel.link and (faults := faults_of(channel.link.server)):
        raise Unsafe(faults)
    rows = [
        *((f"question {question.id}", question.question) for question in channel.operator.inbox.open()),
        *((f"alert {alert.kind}", alert.title) for alert in current_alerts(channel.operator)),
        *((f"waits for the {envelope.route}", envelope.letter.title) for envelope in channel.outbox.waiting()),
    ]
    say_table(rows or [["Nothing to tell."]])


def _say_events_until_stopped(operator: "Operator", news: "News") -> None:
    stopped = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    say(f"Serving the phone channel of {operator.identity}.")
    while not stopped.is_set():
        news.show()
        operator.clock.sleep(LOOK_SECONDS)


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
    from squid_bot.phone import service
    from squid_bot.phone.letters import LetterQueue
    from squid_bot.phone.recap import Recaps

    operator = open_operator()
    channel, digests = _channel(operator) if send else None, Recaps(operator, LetterQueue(operator))
    composed = digests.compose()
    say_either(as_json, composed, composed.text())
    if channel:
        digests.send(composed)
        if not service.is_served(operator):  # else whoever serves it finds the digest in the outbox
            with service.held(operator):
                channel.send_to_phone()
                channel.send_to_hook()
            _require_link(channel)


def main() -> None:
    run(command)
