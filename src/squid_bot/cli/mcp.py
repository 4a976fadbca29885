"""`squid-bot mcp`."""

from importlib.util import find_spec

import click

from squid_bot.cli.common import Command, chosen_name, here
from squid_bot.errors import Refused, UsageError, refuse_an_agent


@click.command("mcp", cls=Command)
def command() -> None:
    """Let your assistant queue work and report on it. This is an MCP server on stdio, which the assistant starts."""
    from squid_bot.jobs.job import is_within_a_job  # `--help` needs none of these

    refuse_an_agent()
    # An agent may have the owner's own settings, and so start this by itself, with a scrubbed environment.
    if is_within_a_job():
        raise Refused("the fleet's own agents and checks cannot use its MCP server; it is for the owner's assistant")
    if not all(map(find_spec, ("mcp", "mcp_types"))):  # the second came with version 2 of the SDK
        raise UsageError("the MCP server needs version 2 of the MCP SDK; install squid-bot with its `mcp` extra")
    from squid_bot.api.reach import Reach
    from squid_bot.mcp.server import serve

    serve(Reach(here(), only=chosen_name()))
