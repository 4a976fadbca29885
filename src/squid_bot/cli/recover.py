"""`squid-bot recover`."""

import click

from squid_bot.cli.common import Command, open_repository
from squid_bot.cli.output import say
from squid_bot.setup.recovery import recover
from squid_bot.text import counted


@click.command("recover", cls=Command)
def command() -> None:
    """Rebuild a damaged database from what can still be read of it."""
    saved = recover(open_repository())
    say(f"Saved {counted(saved.records, 'record')} and {counted(saved.events, 'event')} into a new database.")
    say(f"The damaged one is kept in {saved.original}. See what is left with `squid-bot status`.")
