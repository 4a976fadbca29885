"""The commands about issues and pull requests: `issue`, `pr` and `logs`."""

import sys

import click
from msgspec.structs import asdict

from squid_bot.api.runs import heading
from squid_bot.api.views import PullView, Run
from squid_bot.cli.common import NUMBER, Command, Group, Text, json_option, open_operator
from squid_bot.cli.output import say, say_json, say_table
from squid_bot.text import decoded, one_line


@click.group("issue", cls=Group)
def issue_command() -> None:
    """Queue work, on either forge."""


@issue_command.command()
@click.argument("title", type=Text(256))
@click.option("--body", default="", type=Text(65_536, required=False), help="What to do, for the agent.")
@click.option("--label", "labels", multiple=True, type=Text(50), help="A label; a tier's sets the urgency.")
def add(title: str, body: str, labels: tuple[str, ...]) -> None:
    """Queue an issue, and print its number."""
    say(str(open_operator().issues.add(title, body, labels)))


@issue_command.command("list")
@json_option
def list_issues(as_json: bool) -> None:
    """List the open issues."""
    issues = open_operator().issues.open()
    if as_json:
        say_json(issues)
    else:
        say_table((f"#{issue.number}", issue.progress, issue.title, ", ".join(issue.labels)) for issue in issues)


@issue_command.command("show")
@click.argument("number", type=NUMBER)
@json_option
def show_issue(number: int, as_json: bool) -> None:
    """Show one issue."""
    issue = open_operator().issues.get(number)
    if as_json:
        say_json(issue)
        return
    say(f"#{number} {one_line(issue.title)}", bold=True)
    say_table([("state", f"{issue.state}, {issue.progress}"), ("labels", ", ".join(issue.labels) or "none")])
    if issue.body:
        say(f"\n{issue.body}")


@issue_command.command("close")
@click.argument("number", type=NUMBER)
def close_issue(number: int) -> None:
    """Close an issue. Its run is ended, its pull request closed, and its work kept."""
    say(f"Closed #{number}." if open_operator().issues.close(number) else f"#{number} was already closed.")


@issue_command.command()
@click.argument("number", type=NUMBER)
def retry(number: int) -> None:
    """Queue an issue again after it got stuck or was dropped."""
    open_operator().issues.retry(number)
    say(f"Queued #{number} again.")


@click.group("pr", cls=Group)
def pr_command() -> None:
    """Look at and steer pull requests, on either forge."""


@pr_command.command("list")
@json_option
def list_prs(as_json: bool) -> None:
    """List the open pull requests."""
    prs = open_operator().pulls.open()
    if as_json:
        say_json(prs)
    else:
        say_table((f"#{pr.number}", _state(pr), pr.title, ", ".join(pr.labels)) for pr in prs)


@pr_command.command("show")
@click.argument("number", type=NUMBER)
@json_option
def show_pr(number: int, as_json: bool) -> None:
    """Show one pull request, with its checks and comments."""
    operator = open_operator()
    pr, comments, receipt = operator.pulls.get(number), operator.pulls.comments(number), operator.receipts.find(number)
    if as_json:
        public = {name: value for name, value in asdict(pr).items() if name not in ("issue", "handle")}
        say_json(public | {"comments": comments, "evidence": receipt and receipt.summary})
        return
    say(f"#{number} {one_line(pr.title)}", bold=True)
    facts = [
        ("state", _state(pr)),
        ("branch", f"{pr.branch} at {pr.head[:8]}"),
        ("labels", ", ".join(pr.labels) or "none"),
        *([("evidence", receipt.summary)] if receipt else []),
    ]
    say_table(facts + [("check", f"{check.name}: {check.state} {check.url or ''}") for check in pr.checks])
    say(f"\n{pr.body}")
    for comment in comments:
        say(f"\n{comment.author} wrote:", bold=True)
        say(comment.body)


@pr_command.command()
@click.argument("number", type=NUMBER)
@json_option
def diff(number: int, as_json: bool) -> None:
    """Print a pull request's change."""
    patch = open_operator().pulls.diff(number)
    if as_json:
        say_json({"number": number, "diff": decoded(patch)})
    elif sys.stdout.isatty():
        say(decoded(patch))
    else:  # byte for byte, for `git apply`
        click.echo(patch)


@pr_command.command("close")
@click.argument("number", type=NUMBER)
def close_pr(number: int) -> None:
    """Close a pull request without merging. Its branch stays."""
    open_operator().pulls.close(number)
    say(f"Closed #{number}.")


@pr_command.command()
@click.argument("number", type=NUMBER)
@click.argument("name", metavar="LABEL", type=Text(50))
@click.option("--remove", is_flag=True, help="Take the label off.")
def label(number: int, name: str, remove: bool) -> None:
    """Set a label, such as shepherd:hold."""
    open_operator().pulls.label(number, name, remove)
    say(f"#{number} {'no longer has' if remove else 'has'} the label {name}.")


@pr_command.command()
@click.argument("number", type=NUMBER)
@click.argument("text", type=Text(65_536))
def comment(number: int, text: str) -> None:
    """Comment on a pull request. `/squid fix TEXT` has an agent change it."""
    open_operator().pulls.comment(number, text)
    say(f"Commented on #{number}.")


def _state(pr: PullView) -> str:
    return "draft" if pr.draft and pr.state == "open" else pr.state


@click.command("logs", cls=Command)
@click.argument("number", type=NUMBER)
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the current run ends.")
@json_option
def logs_command(number: int, follow: bool, as_json: bool) -> None:
    """Show what the agent did, or is doing, on an issue or pull request."""
    queries = open_operator().runs
    runs = queries.of(number)
    if as_json:
        say_json([_summary(run) | {"lines": list(queries.transcript(run, follow))} for run in runs])
        return
    for run in runs:
        say(heading(run), bold=True)
        for line in queries.transcript(run, follow):
            say(f"  {line}")


def _summary(run: Run) -> dict[str, object]:
    fields = ("id", "issue", "agent", "started_at", "ended_at", "outcome", "detail")
    return {name: getattr(run, name) for name in fields} | {"task": run.task.kind}
