"""`squid-bot demo`."""

import shlex
import shutil
import sysconfig
import tempfile
from pathlib import Path

import click

from squid_bot.api.operator import Operator
from squid_bot.cli.common import Command
from squid_bot.cli.inbox import say_question
from squid_bot.cli.output import say, say_table
from squid_bot.cli.up import run_fleet
from squid_bot.fleet.repository import Repository
from squid_bot.setup.demo.build import CODEMOD, build_sample, queue_issues


@click.command("demo", cls=Command)
@click.option("--agent", default=CODEMOD, show_default=True, help="The agent.")
@click.option("--dir", "folder", type=click.Path(path_type=Path), help="A new or empty folder for the sample.")
def command(agent: str, folder: Path | None) -> None:
    """Build a sample repository and run the real loop on it."""
    folder = (folder or Path(tempfile.mkdtemp(prefix="squid-bot-demo-"))).resolve()
    repository = build_sample(folder, agent)
    queue_issues(repository)
    say(f"Built a sample project in {folder} and queued its issues.", bold=True)
    if agent == CODEMOD:
        say("So that the demo needs no account, its agent is not a model but a codemod: `ruff check --fix`")
        say("for the rule that each issue names. The worktrees, checks, conflicts and merges are real.")
    say()
    run_fleet(repository, until_idle=True)
    _close(repository, folder)


def _close(repository: Repository, folder: Path) -> None:
    questions = Operator(repository).inbox.views()
    for question in questions:
        say()
        say_question(question)
    say("\nThe log of main:", bold=True)
    say(repository.clone.git("log", "--format=  %h %s", repository.clone.fetch("main")))
    stuck = next((question.number for question in questions if question.number), 1)
    say("\nWhat to try next:", bold=True)
    if not shutil.which("squid-bot"):  # as after `make demo`
        say(f'  PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"')
    say(f"  cd {shlex.quote(str(folder))}")
    suggestions = [
        (f"squid-bot why {stuck}", "# where that issue stands, and what happens next"),
        (f"squid-bot logs {stuck}", "# what the agent did"),
        ("squid-bot issue add 'Annotate functions that return text (ANN201)'", "# queue your own"),
        ("squid-bot up --until-idle", "# act on your answers and new issues"),
    ]
    say_table(suggestions, indent="  ")
