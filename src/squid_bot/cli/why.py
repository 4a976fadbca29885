"""`squid-bot why`."""

import click

from squid_bot.cli.common import NUMBER, Command, json_option, open_operator
from squid_bot.cli.inbox import say_question
from squid_bot.cli.output import say, say_event, say_json
from squid_bot.text import one_line


@click.command("why", cls=Command)
@click.argument("number", type=NUMBER)
@json_option
def command(number: int, as_json: bool) -> None:
    """Say why an issue or pull request is not moving, and what happens next."""
    why = open_operator().why(number)
    if as_json:
        say_json(why)
        return
    say(f"#{why.number} {one_line(why.title)}", bold=True)
    say(f"{why.state}: {why.reason}")
    say(f"next: {why.next}")
    if why.digest and not any(why.digest in question.context for question in why.questions):
        say(f"\n{why.digest}")
    for question in why.questions:
        say()
        say_question(question)
    if why.events:
        say("\nLatest events", bold=True)
    for event in why.events:
        say_event(event, "  %b %d %H:%M:%S")
