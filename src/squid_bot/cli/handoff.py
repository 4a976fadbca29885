"""`squid-bot handoff`."""

import os
import time
from typing import get_args

import click

from squid_bot.agents import handoffs
from squid_bot.agents.outbox import LAST_HANDOFF, Outbox
from squid_bot.api.views import Handoff, Level
from squid_bot.cli.common import NUMBER, Group, Text, json_option, open_operator
from squid_bot.cli.output import say, say_either
from squid_bot.errors import UsageError

WORDS = Text(4000, required=False)


@click.group("handoff", cls=Group)
def command() -> None:
    """What one run leaves for the next."""


@command.command()
@click.option(
    "--level",
    type=click.Choice(get_args(Level), case_sensitive=False),
    default="none",
    help="How far the files, as they are now, have been verified.",
)
@click.option("--summary", default="", type=WORDS, help="What has been done.")
@click.option("--blockers", default="", type=WORDS, help="What is in the way.")
@click.option("--next", "next_step", default="", type=WORDS, help="What to do next.")
@click.option("--pid", "pids", multiple=True, type=int, help="A background process that is still running.")
def write(level: Level, summary: str, blockers: str, next_step: str, pids: tuple[int, ...]) -> None:
    """Leave a handoff. For agents, inside a run; a later one replaces an earlier."""
    outbox = Outbox.of_this_run()
    if outbox is None:
        raise UsageError("only an agent inside one of the fleet's runs can write a handoff")
    outbox.leave_handoff(Handoff(level, None, summary, blockers, next_step, pids, written_at=time.time()))
    say("Handoff written.")


@command.command()
@click.argument("number", type=NUMBER, required=False)
@json_option
def show(number: int | None, as_json: bool) -> None:
    """Show an issue's latest handoff. Inside a run, the one before it."""
    if outbox := Outbox.of_this_run():
        text = outbox.paper(LAST_HANDOFF)
        say_either(
            as_json, {"issue": int(os.environ["SQUID_BOT_ISSUE"]), "text": text}, text or "This is the first run."
        )
        return
    run = open_operator().runs.last_with_a_handoff(number)
    text = handoffs.render(run).rstrip()
    say_either(as_json, {"issue": run.issue, "text": text, "run": run.id, "handoff": run.handoff}, text)
