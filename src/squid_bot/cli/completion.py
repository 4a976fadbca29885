"""`squid-bot completion`."""

import click
from click.shell_completion import get_completion_class

from squid_bot.cli.common import Command
from squid_bot.cli.output import say

PROGRAMS = ("squid-bot", "integrase-bot", "promoter-bot", "comms-bot", "ci-digest", "flake-history")


@click.command("completion", cls=Command)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
def command(shell: str) -> None:
    """Print shell completion. Use it with: eval "$(squid-bot completion bash)"."""
    completion = get_completion_class(shell)
    assert completion, "click has all three"
    for program in PROGRAMS:
        variable = f"_{program.replace('-', '_').upper()}_COMPLETE"  # where click looks
        say(completion(command, {}, program, variable).source())
