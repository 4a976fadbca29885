"""The commands that show the whole fleet: `report` for its history, and `top` live."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from squid_bot.cli.common import Command, Text, all_option, everywhere, json_option, open_operator
from squid_bot.cli.output import say, say_json, say_table
from squid_bot.errors import UsageError

if TYPE_CHECKING:
    from squid_bot.api.history import Past
    from squid_bot.report.collector import Track
    from squid_bot.report.reporter import Report

MAX_REQUESTS = 900  # the token of a workflow has 1,000 an hour


@click.command("report", cls=Command)
@click.option("--out", metavar="DIR", type=click.Path(file_okay=False, path_type=Path), help="Default: with the state.")
@click.option("--days", default=30, show_default=True, type=click.IntRange(1, 366), help="Ending with today, in UTC.")
@click.option("--weekly", is_flag=True, help="Also write report.md.")
@click.option("--publish", is_flag=True, help="Also commit the files to a branch of the repository.")
@click.option("--branch", default="dashboard", show_default=True, help="The branch to publish to.")
@click.option("--repo", metavar="OWNER/NAME", help="A repository on a hosted forge. No checkout is needed.")
@click.option("--title", type=Text(200, required=False), help="The heading. It is remembered, as the prefixes are.")
@click.option("--agent-branch-prefixes", metavar="A/,B/", default="", help="Of other agents' branches.")
@click.option("--bot-branch-prefixes", metavar="A/,B/", default="", help="Of this fleet's branches.")
@click.option("--max-requests", default=MAX_REQUESTS, show_default=True, type=click.IntRange(10), help="To the forge.")
@json_option
def report_command(
    out: Path | None,
    days: int,
    weekly: bool,
    publish: bool,
    branch: str,
    repo: str | None,
    title: str | None,
    agent_branch_prefixes: str,
    bot_branch_prefixes: str,
    max_requests: int,
    as_json: bool,
) -> None:
    """Write the dashboard and its metrics. They show what was merged, what it cost, and what held it up."""
    from squid_bot.report.archive import DashboardBranch  # `--help` needs neither
    from squid_bot.report.reporter import Reporter, Request

    if repo:
        os.environ["SQUID_BOT_REPO"] = repo
    operator = open_operator()
    past = operator.past
    if repo and not past.web_address:
        raise UsageError(
            f"--repo is for a hosted forge, but {operator.config_path} chooses the local forge; run it elsewhere"
        )
    if publish and branch == operator.config.repository.base:
        raise UsageError(f"{branch} is the base branch; publish to one of its own, such as dashboard")
    given = {"agent": agent_branch_prefixes, "bot": bot_branch_prefixes}
    prefixes = {origin: found for origin, text in given.items() if (found := tuple(re.findall(r"[^\s,]+", text)))}
    target = DashboardBranch(past.clone_for_publishing(), branch, operator.name) if publish else None
    request = Request(operator.name, out or operator.paths.root / "report", days, weekly, title, prefixes, target)
    with _progress() as track:
        report = Reporter(request, past.on_the_forge(max_requests), past, operator.clock.now()).run(track)
    if report.cut_short:
        click.echo(f"Stopped early: {report.cut_short}\nWhat was read is saved; the next report goes on.", err=True)
    if as_json:
        say_json(report.metrics)
    else:
        _describe(report, days, past, branch if publish else None)


@contextmanager
def _progress() -> Iterator["Track"]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        yield lambda days, stage: bars.track(days, description=stage)


def _describe(report: "Report", days: int, past: "Past", branch: str | None) -> None:
    from squid_bot.report.figures import Span
    from squid_bot.report.model import days_ending
    from squid_bot.report.summaries import fleet_headlines, forge_headlines

    span = Span(report.metrics, days_ending(report.today, days))
    say_table([*forge_headlines(span), *fleet_headlines(span)])
    if past.untold:
        say(past.untold)
    say()
    for path in report.paths:
        say(f"Wrote {path}")
    if branch and past.web_address:
        say(f"Published {past.web_address}/raw/{branch}/dashboard.svg")
    elif branch:
        say(f"Published to the branch {branch}")


@click.command("top", cls=Command)
@all_option
def top_command(of_all: bool) -> int | None:
    """Watch the fleet live. Keys open logs and digests, answer questions, pause and resume."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("top needs a terminal; `squid-bot status` prints the same once, and has --json")
    from squid_bot.top.app import Top  # Textual is slow to import
    from squid_bot.top.fleet_source import FleetSource
    from squid_bot.top.source import Source

    if of_all:
        app = Top(FleetSource(everywhere()))
    else:
        operator = open_operator()
        operator.inbox.open()  # a damaged store is an error here, before the screen is taken
        app = Top(Source(operator))
    app.run()
    return app.return_code
