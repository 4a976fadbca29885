"""The commands about what agents are told and pass on: `handoff`, `lesson` and `rules`."""

import os
import time
from importlib.resources import files
from typing import get_args

import click

from squid_bot.agents import handoffs
from squid_bot.agents.lessons import LONGEST_LESSON, as_bullets, bullets_in
from squid_bot.agents.outbox import KNOWN_LESSONS, LAST_HANDOFF, Outbox
from squid_bot.api.views import Handoff, Level
from squid_bot.cli.common import NUMBER, Command, Group, Text, json_option, open_operator
from squid_bot.cli.output import say, say_either
from squid_bot.errors import UsageError
from squid_bot.text import one_line

WORDS = Text(4000, required=False)


@click.group("handoff", cls=Group)
def handoff_command() -> None:
    """What one run leaves for the next."""


@handoff_command.command()
@click.option(
    "--level",
    type=click.Choice(get_args(Level), case_sensitive=False),
    default="none",
    help="How far you claim to have checked the files as they are now.",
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


@handoff_command.command()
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


@click.group("lesson", cls=Group)
def lesson_command() -> None:
    """What agents have learned about this repository."""


@lesson_command.command()
@click.argument("text", type=Text(LONGEST_LESSON))
def add(text: str) -> None:
    """Add a lesson of one sentence to the inbox."""
    if outbox := Outbox.of_this_run():
        outbox.leave_lesson(one_line(text))
        say("Noted.")
        return
    say("Noted." if open_operator().lessons.add(text) else "That is already known.")


@lesson_command.command("list")
@json_option
def list_lessons(as_json: bool) -> None:
    """List the lessons that are not yet in the repository's rules."""
    outbox = Outbox.of_this_run()
    lessons = bullets_in(outbox.paper(KNOWN_LESSONS)) if outbox else open_operator().lessons.waiting()
    say_either(as_json, lessons, as_bullets(lessons).rstrip() or "No lessons.")


@lesson_command.command()
def promote() -> None:
    """Move the lessons into the repository's rules. This takes a pull request."""
    operator = open_operator()
    number = operator.lessons.promote()
    say(f"Queued as #{number}. The fleet opens a pull request that adds them to {operator.config.promoter.rules_file}.")


@click.command("rules", cls=Command)
def rules_command() -> None:
    """Print rules that teach any agent the host tools. To keep them: squid-bot rules >> AGENTS.md."""
    say("\n" + files("squid_bot.setup.onboarding").joinpath("agent_rules.md").read_text(encoding="utf-8").rstrip())
