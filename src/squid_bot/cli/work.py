"""The commands about issues and pull requests: `issue`, `pr` and `logs`."""

from collections.abc import Callable, Sequence
from typing import TextIO

import click
from msgspec.structs import asdict

from squid_bot.api import limits
from squid_bot.api.runs import heading
from squid_bot.api.views import CommentView, IssueState, IssueView, PullView, Run, state_in_words, without_markers
from squid_bot.cli.common import NUMBER, Command, Group, Text, json_option, open_operator
from squid_bot.cli.output import say, say_json, say_patch, say_table
from squid_bot.clock import local_time
from squid_bot.errors import UsageError
from squid_bot.text import is_garbled, one_line

BODY = Text(limits.BODY, required=False)
MOST_MERGED = 50


@click.group("issue", cls=Group)
def issue_command() -> None:
    """Queue work, on either forge."""


def _body_options(command: Callable[..., None]) -> Callable[..., None]:
    text_file = click.File(encoding="utf-8-sig", errors="replace")
    file = click.option("--body-file", type=text_file, help="Read the body from a file; - is stdin.")
    return click.option("--body", type=BODY, help="What to do, for the agent.")(file(command))


def _body_from(body: str | None, file: TextIO | None) -> str | None:
    if file is None:
        return body
    if body is not None:
        raise UsageError("give --body or --body-file, not both")
    text = file.read(limits.BODY + 1)
    if is_garbled(text):
        raise UsageError(f"{file.name} is not UTF-8 text; save it as that")
    if len(text) > limits.BODY:
        raise UsageError(f"{file.name} has more than the {limits.BODY:,} characters that a body may have")
    return text.strip()


@issue_command.command()
@click.argument("title", type=Text(limits.TITLE))
@_body_options
@click.option("--label", "labels", multiple=True, type=Text(limits.LABEL), help="A label; a tier's sets the urgency.")
def add(title: str, body: str | None, body_file: TextIO | None, labels: tuple[str, ...]) -> None:
    """Queue an issue, and print its number."""
    text = _body_from(body, body_file) or ""
    say(str(open_operator().issues.add(title, text, labels)))


@issue_command.command()
@click.argument("number", type=NUMBER)
@click.option("--title", type=Text(limits.TITLE), help="The new title.")
@_body_options
def edit(number: int, title: str | None, body: str | None, body_file: TextIO | None) -> None:
    """Change an issue's text. An agent that is at work on it is told."""
    text = _body_from(body, body_file)
    open_operator().issues.edit(number, title, text)
    say(f"Edited #{number}.")


@issue_command.command("comment")
@click.argument("number", type=NUMBER)
@click.argument("text", type=Text(limits.BODY))
def comment_on_issue(number: int, text: str) -> None:
    """Comment on an issue. Its agent is told."""
    operator = open_operator()
    operator.issues.comment(number, text)
    say(f"Commented on #{number}. {operator.steering.fate_of_a_comment(number, text)}")


@issue_command.command("label")
@click.argument("number", type=NUMBER)
@click.argument("name", metavar="LABEL", type=Text(limits.LABEL))
@click.option("--remove", is_flag=True, help="Take the label off.")
def label_issue(number: int, name: str, remove: bool) -> None:
    """Set a label, such as a tier, squid:plan or squid:agent:NAME."""
    open_operator().issues.label(number, name, remove)
    say(f"#{number} {'no longer has' if remove else 'has'} the label {name}.")


@issue_command.command()
@click.argument("number", type=NUMBER)
def reopen(number: int) -> None:
    """Open a closed issue again."""
    issues = open_operator().issues
    done = f"Reopened #{number}." if issues.reopen(number) else f"#{number} was already open."
    is_idle = issues.get(number).progress in ("unqueued", IssueState.MERGED, IssueState.DROPPED, IssueState.UNDONE)
    say(done + (f" `squid-bot issue retry {number}` queues it." if is_idle else ""))


@issue_command.command("list")
@click.option("--all", "closed_too", is_flag=True, help="The closed ones too.")
@json_option
def list_issues(closed_too: bool, as_json: bool) -> None:
    """List the open issues."""
    issues = open_operator().issues.listed(closed_too)
    if as_json:
        say_json(issues)
    else:
        rows = [(f"#{issue.number}", _progress(issue), issue.title, ", ".join(issue.labels)) for issue in issues]
        _say_list(rows, "No issues." if closed_too else "No open issues.")


def _say_list(rows: Sequence[Sequence[object]], if_empty: str) -> None:
    say_table(rows)
    if not rows:
        click.echo(if_empty, err=True)  # so that a pipe gets nothing but rows


def _progress(issue: IssueView) -> str:
    if (issue.state, issue.progress) == ("closed", "unqueued"):
        return "closed"
    return state_in_words(issue.progress, issue.pr)


@issue_command.command("show")
@click.argument("number", type=NUMBER)
@json_option
def show_issue(number: int, as_json: bool) -> None:
    """Show one issue."""
    issues = open_operator().issues
    issue, comments = issues.get(number), issues.comments(number)
    if as_json:
        say_json(asdict(issue) | {"comments": comments})
        return
    say(f"#{number} {one_line(issue.title)}", bold=True)
    facts = {
        "state": ", ".join(dict.fromkeys([issue.state, _progress(issue)])),
        "labels": ", ".join(issue.labels) or "none",
        "pull request": issue.pr and f"#{issue.pr}",
        "part of": issue.parent and f"#{issue.parent}",
        "parts": ", ".join(f"#{part}" for part in issue.parts),
    }
    say_table(fact for fact in facts.items() if fact[1])
    if issue.body:
        say(f"\n{issue.body}")
    _say_comments(comments)


def _say_comments(comments: list[CommentView]) -> None:
    for comment in comments:
        say(f"\n{'squid-bot' if comment.by_the_bot else comment.author} wrote:", bold=True)
        say(without_markers(comment.body))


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
@click.option("--merged", is_flag=True, help=f"The last {MOST_MERGED} that merged instead.")
@json_option
def list_prs(merged: bool, as_json: bool) -> None:
    """List the open pull requests."""
    pulls = open_operator().pulls
    if as_json:
        say_json(pulls.merged(MOST_MERGED) if merged else pulls.open())
    elif merged:
        listed = pulls.merged(MOST_MERGED)
        rows = [
            (f"#{it.number}", "undone" if it.undone else it.state, local_time(it.merged_at), it.title) for it in listed
        ]
        _say_list(rows, "No merged pull requests.")
    else:
        rows = [(f"#{pr.number}", _state(pr), pr.title, ", ".join(pr.labels)) for pr in pulls.open()]
        _say_list(rows, "No open pull requests.")


@pr_command.command("show")
@click.argument("number", type=NUMBER)
@json_option
def show_pr(number: int, as_json: bool) -> None:
    """Show one pull request, with its checks and comments."""
    operator = open_operator()
    pr, comments, receipt = operator.pulls.get(number), operator.pulls.comments(number), operator.receipts.find(number)
    review = operator.pulls.review(number)
    if as_json:
        say_json(asdict(pr) | {"comments": comments, "evidence": receipt and receipt.summary, "review": review or None})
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
    if review:
        say("\nReview", bold=True)
        say(review)
    _say_comments(comments)


@pr_command.command()
@click.argument("number", type=NUMBER)
@json_option
def diff(number: int, as_json: bool) -> None:
    """Print a pull request's change."""
    say_patch(number, open_operator().pulls.diff(number), as_json)


@pr_command.command("close")
@click.argument("number", type=NUMBER)
def close_pr(number: int) -> None:
    """Close a pull request without merging. Its branch stays."""
    open_operator().pulls.close(number)
    say(f"Closed #{number}.")


@pr_command.command()
@click.argument("number", type=NUMBER)
@click.argument("name", metavar="LABEL", type=Text(limits.LABEL))
@click.option("--remove", is_flag=True, help="Take the label off.")
def label(number: int, name: str, remove: bool) -> None:
    """Set a label, such as shepherd:hold."""
    open_operator().pulls.label(number, name, remove)
    say(f"#{number} {'no longer has' if remove else 'has'} the label {name}.")


@pr_command.command()
@click.argument("number", type=NUMBER)
@click.argument("text", type=Text(limits.BODY))
def comment(number: int, text: str) -> None:
    """Comment on a pull request. If it is the fleet's, its agent is told."""
    operator = open_operator()
    operator.pulls.comment(number, text)
    say(f"Commented on #{number}. {operator.steering.fate_of_a_comment(number, text)}")


def _state(pr: PullView) -> str:
    return "draft" if pr.draft and pr.state == "open" else pr.state


@click.command("logs", cls=Command)
@click.argument("number", type=NUMBER)
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the current run ends.")
@json_option
def logs_command(number: int, follow: bool, as_json: bool) -> None:
    """Show what an agent did, or is doing. NUMBER is an issue or a pull request."""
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
