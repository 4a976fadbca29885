"""`squid-bot`. A subcommand's module is imported only when it is used."""

import sys
from importlib import import_module

import click

from squid_bot.cli.common import Command, Group, run

# Each names a module here, and its click command unless that is called `command`.
COMMANDS = {
    "init": "init",
    "up": "up",
    "demo": "demo",
    "status": "status",
    "why": "why",
    "top": "top",
    "report": "report",
    "issue": "issue",
    "pr": "pr",
    "logs": "logs",
    "inbox": "inbox",
    "answer": "answer",
    "handoff": "handoff",
    "lesson": "lesson",
    "doctor": "doctor",
    "recover": "recover",
    "worker": "worker",
    "promoter-bot": "promoter_bot",
    "integrase-bot": "integrase_bot",
    "shepherd": "integrase_bot",
    "run": "integrase_bot:run",
    "comms-bot": "comms_bot",
    "sync": "sync",
    "service": "service",
    "completion": "completion",
    "rules": "rules",
    "ci-digest": "ci_digest",
    "flake-history": "flake_history",
}
# These parse their own arguments, because they must start without click. Each offers `main(arguments)`.
HOST_TOOLS = {
    "box-status": "box_status",
    "heavy-run": "heavy_run",
    "exclusive-lock": "exclusive_lock",
    "kill-by-cwd": "kill_by_cwd",
}


class Root(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS, *HOST_TOOLS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in HOST_TOOLS:
            return Command(cmd_name, help=import_module(f"squid_bot.cli.{HOST_TOOLS[cmd_name]}").__doc__)
        if cmd_name not in COMMANDS:
            return None
        module, _, name = COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(import_module(f"squid_bot.cli.{module}"), name or "command")
        return command


@click.command(cls=Root)
def command() -> None:
    """Run a fleet of coding agents on a repository's issues, and merge only verified edits."""


def main() -> None:
    if len(sys.argv) > 1 and sys.argv[1] in HOST_TOOLS:
        import_module(f"squid_bot.cli.{HOST_TOOLS[sys.argv[1]]}").main(sys.argv[2:])
    run(command)
