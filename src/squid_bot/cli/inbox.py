"""`squid-bot inbox`."""

from textwrap import indent

import click

from squid_bot.api.views import OpenQuestion
from squid_bot.cli.common import Command, json_option, open_operator
from squid_bot.cli.output import say, say_json, say_table


@click.command("inbox", cls=Command)
@json_option
def command(as_json: bool) -> None:
    """List the questions that wait for you."""
    questions = open_operator().inbox.views()
    if as_json:
        say_json(questions)
        return
    for position, question in enumerate(questions):
        if position:
            say()
        say_question(question)
    if not questions:
        say("No open questions.")


def say_question(question: OpenQuestion) -> None:
    say(f"Question {question.id}: {question.question}", bold=True)
    if question.context:
        say(indent(question.context, "  "))
    say_table(
        [(f"squid-bot answer {question.id} {key}", f"# {effect}") for key, effect in question.effects.items()], "  "
    )
