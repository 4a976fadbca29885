"""The commands that get a repository ready, or mend one: `init`, `doctor`, `recover` and `demo`."""

import shlex
import shutil
import signal
import sysconfig
import tempfile
from contextlib import nullcontext
from pathlib import Path
from textwrap import indent

import click

from squid_bot.api.operator import Operator
from squid_bot.cli import web
from squid_bot.cli.common import Command, dry_run_option, json_option, open_repository
from squid_bot.cli.inbox import say_question
from squid_bot.cli.output import say, say_json, say_table
from squid_bot.cli.up import run_fleet
from squid_bot.errors import UsageError
from squid_bot.evidence.wording import in_full
from squid_bot.finding import Finding
from squid_bot.fleet import registering
from squid_bot.fleet.repository import Repository
from squid_bot.setup.demo import BUGS, CODEMOD, DEMO_FORGES, ISSUES, build_sample, demo_server, queue_issues
from squid_bot.setup.doctor.examine import examine
from squid_bot.setup.onboarding.init import draft_config, on_its_forge, write_config
from squid_bot.setup.recovery import recover
from squid_bot.text import counted

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@click.command("init", cls=Command)
@dry_run_option
def init_command(dry_run: bool) -> None:
    """Write a config from what the repository shows. An existing one is never overwritten."""
    repository = on_its_forge(open_repository())
    draft = draft_config(repository, None if dry_run else _say_trying)
    if not dry_run:
        write_config(repository, draft)
    say(f"{'Would write' if dry_run else 'Wrote'} {draft.path}:\n", bold=True)
    say(indent(draft.text.rstrip(), "  "))
    if not dry_run:
        _register(repository)
    for advice in draft.advice:
        say(f"\n{advice}")
    say('\nNext: `squid-bot doctor`, then `squid-bot issue add "..."` and `squid-bot up`.')


def _register(repository: Repository) -> None:
    try:
        say(f"\nThis box's fleet knows it as {registering.add(repository.root, insists=False).name}.")
    except UsageError as error:  # the config is of use all the same
        say(f"\nIt was not added to this box's fleet: {error}")


def _say_trying(command: str) -> None:
    say(f"Trying `{command}` on a clean checkout, to see whether it can guard merges...")


@click.command("doctor", cls=Command)
@click.option("--quick", is_flag=True, help="Do not run `setup` and the checks.")
@json_option
def doctor_command(quick: bool, as_json: bool) -> int:
    """Check the set-up, and name the fix for each finding. Exit 1 on a fault."""
    findings = []
    for finding in examine(open_repository(), quick):
        findings.append(finding)
        if not as_json:
            _say(finding)
    if as_json:
        say_json(findings)
    return int(any(finding.status == "fault" for finding in findings))


def _say(finding: Finding) -> None:
    say(f"{finding.status:<8} {finding.subject}: {finding.detail}", _COLOURS[finding.status])
    if finding.fix:
        say(f"{'':<8} fix: {finding.fix}")


@click.command("recover", cls=Command)
def recover_command() -> None:
    """Rebuild a damaged database from what can still be read."""
    saved = recover(open_repository())
    say(f"Saved {counted(saved.records, 'record')} and {counted(saved.events, 'event')} into a new database.")
    say(f"The damaged one is kept in {saved.original}. See what is left with `squid-bot status`.")


@click.command("demo", cls=Command)
@click.option("--agent", default=CODEMOD, show_default=True, help="The agent.")
@click.option("--dir", "folder", type=click.Path(path_type=Path), help="A new or empty folder for the sample.")
@click.option("--web", "with_the_page", is_flag=True, help="Show it live on the web page, and stay up afterwards.")
@click.option(
    "--forge",
    type=click.Choice(DEMO_FORGES),
    default=DEMO_FORGES[0],
    show_default=True,
    help="Any other is started from its program on PATH, and stays up afterwards.",
)
def demo_command(agent: str, folder: Path | None, with_the_page: bool, forge: str) -> None:
    """Build a sample repository and run the real loop on it."""
    for ending in (signal.SIGTERM, signal.SIGHUP):  # so that no server outlives the demo
        signal.signal(ending, signal.default_int_handler)
    with demo_server(forge) as server:
        folder = (folder or Path(tempfile.mkdtemp(prefix="squid-bot-demo-"))).resolve()
        repository = build_sample(folder, agent, server)
        queue_issues(repository)
        with web.page(repository) if with_the_page else nullcontext():
            if server:
                say(server.invitation, bold=True)
            was_stopped = _play(repository, folder, agent)
            if not server:
                _suggest_commands(repository, folder)
            elif not was_stopped:
                _suggest_in_a_browser(repository, server.invitation)
            if (with_the_page or server) and not was_stopped:
                say("\nThe page stays up, and the fleet acts on what you do there. Ctrl-C stops both.\n", bold=True)
                run_fleet(repository, until_idle=False)


def _play(repository: Repository, folder: Path, agent: str) -> bool:
    """Whether it was stopped before its end."""
    say(f"Built a sample project in {folder} and queued its issues.", bold=True)
    if agent == CODEMOD:
        say("So that the demo needs no account, its agent is not a model but a script. It runs `ruff check --fix`")
        say("for six issues, and has two edits written out: an honest fix, and a cheat that keeps the tests green.")
        say("The worktrees, checks, evidence, conflicts and merges are real.")
    say()
    was_stopped = run_fleet(repository, until_idle=True)
    _close(repository)
    return was_stopped


def _close(repository: Repository) -> None:
    for receipt in repository.store.receipts.all():
        if receipt.kind != "chore" and receipt.commit:
            say(f"\nThe receipt for #{receipt.issue}:", bold=True)
            say(in_full(receipt))
    for question in Operator(repository).inbox.views():
        say()
        say_question(question)
    say("\nThe log of main:", bold=True)
    say(repository.clone.git("log", "--format=  %h %s", repository.clone.fetch("main")))


def _suggest_in_a_browser(repository: Repository, invitation: str) -> None:
    queued = repository.config.promoter.tiers[-1]
    say("\nWhat to try next:", bold=True)
    say(indent(invitation, "  "))
    say("  Read a merged pull request, with its statuses and its receipt.")
    say(f"  Open the issue “Annotate functions that return text (ANN201)”, with the labels {queued} and chore.")


def _suggest_commands(repository: Repository, folder: Path) -> None:
    questions = Operator(repository).inbox.views()
    stuck = next((question.number for question in questions if question.number), 1)
    say("\nWhat to try next:", bold=True)
    if not shutil.which("squid-bot"):  # as after `make demo`
        say(f'  PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"')
    say(f"  cd {shlex.quote(str(folder))}")
    suggestions = [
        (f"squid-bot why {stuck}", "# where that issue stands, and what happens next"),
        (f"squid-bot receipt {len(ISSUES) + len(BUGS)}", "# what was measured about the last issue's edit"),
        (f"squid-bot logs {stuck}", "# what the agent did"),
        ("squid-bot issue add 'Annotate functions that return text (ANN201)'", "# queue your own"),
        ("squid-bot up --until-idle", "# act on your answers and new issues"),
    ]
    say_table(suggestions, indent="  ")
