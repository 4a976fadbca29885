"""`squid-bot answer`."""

import click

from squid_bot.cli.common import NUMBER, Command, Text, open_operator
from squid_bot.cli.output import say


@click.command("answer", cls=Command)
@click.argument("question_id", metavar="ID", type=NUMBER)
@click.argument("choice", nargs=-1, required=True)
@click.option("--note", default="", type=Text(4000, required=False), help="Words for the agent's next brief.")
def command(question_id: int, choice: tuple[str, ...], note: str) -> None:
    """Answer a question from the inbox. An agent's question also takes your own words as CHOICE."""
    inbox = open_operator().inbox
    say(inbox.promise(inbox.answer(question_id, " ".join(choice), note)))
