"""`squid-bot lesson`."""

import click

from squid_bot.agents.lessons import LONGEST_LESSON, as_bullets, bullets_in
from squid_bot.agents.outbox import KNOWN_LESSONS, Outbox
from squid_bot.cli.common import Group, Text, json_option, open_operator
from squid_bot.cli.output import say, say_either
from squid_bot.text import one_line


@click.group("lesson", cls=Group)
def command() -> None:
    """What agents have learned about this repository."""


@command.command()
@click.argument("text", type=Text(LONGEST_LESSON))
def add(text: str) -> None:
    """Add a lesson of one sentence to the inbox."""
    if outbox := Outbox.of_this_run():
        outbox.leave_lesson(one_line(text))
        say("Noted.")
        return
    say("Noted." if open_operator().lessons.add(text) else "That is already known.")


@command.command("list")
@json_option
def list_lessons(as_json: bool) -> None:
    """List the lessons that are not yet in the repository's rules."""
    outbox = Outbox.of_this_run()
    lessons = bullets_in(outbox.paper(KNOWN_LESSONS)) if outbox else open_operator().lessons.waiting()
    say_either(as_json, lessons, as_bullets(lessons).rstrip() or "No lessons.")


@command.command()
def promote() -> None:
    """Move the lessons into the repository's rules, through a pull request."""
    operator = open_operator()
    number = operator.lessons.promote()
    say(f"Queued as #{number}. The fleet opens a pull request that adds them to {operator.config.promoter.rules_file}.")
