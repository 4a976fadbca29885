"""`squid-bot`. A subcommand's module is imported only when it is used."""

import os
import sys
from importlib import import_module

import click

from squid_bot.cli.common import Command, Group, choose_repository, here, run, summary_of

# Each names a module here, and its click command unless that is called `command`. `--help` lists them like this.
GROUPS = {
    "Every day": {
        "issue": "work:issue_command",
        "up": "up",
        "status": "status",
        "recap": "recap:recap_command",
        "inbox": "inbox:inbox_command",
        "answer": "inbox:answer_command",
        "web": "web",
        "top": "report:top_command",
    },
    "Looking closer": {
        "why": "inbox:why_command",
        "logs": "work:logs_command",
        "diff": "steering:diff_command",
        "pr": "work:pr_command",
        "receipt": "evidence:receipt_command",
        "report": "report:report_command",
    },
    "Stepping in": {
        "steer": "steering:steer_command",
        "take": "steering:take_command",
        "give": "steering:give_command",
        "undo": "steering:undo_command",
        "proposal": "recap:proposal_command",
        "pause": "promoter_bot:pause",
        "resume": "promoter_bot:resume",
    },
    "Setting up": {
        "demo": "setup:demo_command",
        "init": "setup:init_command",
        "repo": "repo",
        "doctor": "setup:doctor_command",
        "mcp": "mcp",
        "service": "service",
        "completion": "completion",
        "rules": "memory:rules_command",
        "recover": "setup:recover_command",
    },
    "Parts of the fleet, by themselves": {
        "promoter-bot": "promoter_bot",
        "integrase-bot": "integrase_bot",
        "shepherd": "integrase_bot",
        "run": "integrase_bot:run",
        "comms-bot": "comms_bot",
        "worker": "worker",
    },
    "Tools": {
        "evidence": "evidence:evidence_command",
        "ci-digest": "ci_digest",
        "flake-history": "flake_history",
        "handoff": "memory:handoff_command",
        "lesson": "memory:lesson_command",
        "sync": "sync",
    },
}
COMMANDS = {name: place for group in GROUPS.values() for name, place in group.items()}
# These parse their own arguments, because they must start without click. Each offers `main(arguments)`.
HOST_TOOLS = {
    "box-status": "box_status",
    "heavy-run": "heavy_run",
    "exclusive-lock": "exclusive_lock",
    "kill-by-cwd": "kill_by_cwd",
}


class _HostTool(Command):
    """Reached only after `--repo`. It finds its config from the working directory."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.args = args
        return args

    def invoke(self, ctx: click.Context) -> None:
        os.chdir(here())
        import_module(f"squid_bot.cli.{HOST_TOOLS[self.name or '']}").main(ctx.args)


class Root(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS, *HOST_TOOLS]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for heading, names in {**GROUPS, "Sharing the box": HOST_TOOLS}.items():
            commands = ((name, self.get_command(ctx, name)) for name in names)
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), summary_of(it)) for name, it in commands if it])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in HOST_TOOLS:
            return _HostTool(cmd_name, help=import_module(f"squid_bot.cli.{HOST_TOOLS[cmd_name]}").__doc__)
        if cmd_name not in COMMANDS:
            return None
        module, _, name = COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(import_module(f"squid_bot.cli.{module}"), name or "command")
        return command


def _choose(_context: click.Context, _option: click.Parameter, name: str | None) -> None:
    if name is not None:
        choose_repository(name)


@click.command(cls=Root)
@click.option(
    "--repo", metavar="NAME", expose_value=False, callback=_choose, help="A registered repository, from any folder."
)
def command() -> None:
    """Run a fleet of coding agents on a repository's issues, and merge only verified edits."""


def main() -> None:
    if len(sys.argv) > 1 and sys.argv[1] in HOST_TOOLS:
        import_module(f"squid_bot.cli.{HOST_TOOLS[sys.argv[1]]}").main(sys.argv[2:])
    run(command)
