"""`squid-bot rules`."""

from importlib.resources import files

import click

from squid_bot.cli.common import Command
from squid_bot.cli.output import say


@click.command("rules", cls=Command)
def command() -> None:
    """Print rules that teach any agent the host tools: squid-bot rules >> AGENTS.md."""
    say("\n" + files("squid_bot.setup.onboarding").joinpath("agent_rules.md").read_text(encoding="utf-8").rstrip())
