"""`squid-bot top`."""

import sys

import click

from squid_bot.cli.common import Command, open_operator
from squid_bot.errors import UsageError


@click.command("top", cls=Command)
def command() -> int | None:
    """Watch the fleet live. Keys open logs and digests, answer questions, pause and resume."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("top needs a terminal; `squid-bot status` prints the same once, and has --json")
    from squid_bot.top.app import Top  # Textual is slow to import
    from squid_bot.top.source import Source

    operator = open_operator()
    operator.inbox.open()  # a damaged store is an error here, before the screen is taken
    app = Top(Source(operator))
    app.run()
    return app.return_code
