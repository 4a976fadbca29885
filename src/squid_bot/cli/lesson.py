"""`squid-bot lesson`."""

import click

from squid_bot.agents.lessons import LONGEST_LESSON, as_bullets, bullets_in
from squid_bot.agents.outbox import KNOWN_LESSONS, Outbox
from squid_bot.cli.common import Group, Text, json_option, open_project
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
    project = open_project()
    base = project.clone.fetch(project.forge.base_branch)
    say("Noted." if project.promoter.lessons.learn([text], base) else "That is already known.")
    project.bell.ring()


@command.command("list")
@json_option
def list_lessons(as_json: bool) -> None:
    """List the lessons that are not yet in the repository's rules."""
    outbox = Outbox.of_this_run()
    lessons = bullets_in(outbox.paper(KNOWN_LESSONS)) if outbox else open_project().promoter.lessons.inbox.read()
    say_either(as_json, lessons, as_bullets(lessons).rstrip() or "No lessons.")


@command.command()
def promote() -> None:
    """Move the lessons into the repository's rules, through a pull request."""
    project = open_project()
    number = project.promoter.lessons.propose()
    project.bell.ring()
    say(f"Queued as #{number}. The fleet opens a pull request that adds them to {project.config.promoter.rules_file}.")
