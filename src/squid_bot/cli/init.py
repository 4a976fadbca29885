"""`squid-bot init`."""

from textwrap import indent

import click

from squid_bot.cli.common import Command, dry_run_option, open_repository
from squid_bot.cli.output import say
from squid_bot.setup.onboarding.init import draft_config, write_config


@click.command("init", cls=Command)
@dry_run_option
def command(dry_run: bool) -> None:
    """Write a config from what the repository shows. An existing one is never overwritten."""
    repository = open_repository()
    draft = draft_config(repository)
    if not dry_run:
        write_config(repository, draft)
    say(f"{'Would write' if dry_run else 'Wrote'} {draft.path}:\n", bold=True)
    say(indent(draft.text.rstrip(), "  "))
    for advice in draft.advice:
        say(f"\n{advice}")
    say('\nNext: `squid-bot doctor`, then `squid-bot issue add "..."` and `squid-bot up`.')
