"""`squid-bot pr`."""

import sys

import click

from squid_bot.cli.common import NUMBER, Group, Text, json_option, open_project
from squid_bot.cli.output import say, say_json, say_table
from squid_bot.forge.labels import check_spelling
from squid_bot.forge.model import PullRequest
from squid_bot.text import one_line


@click.group("pr", cls=Group)
def command() -> None:
    """Look at and steer pull requests, on either forge."""


@command.command("list")
@json_option
def list_prs(as_json: bool) -> None:
    """List the open pull requests."""
    prs = open_project().forge.snapshot().pull_requests
    if as_json:
        say_json([_summary(pr) for pr in prs])
    else:
        say_table((f"#{pr.number}", _state(pr), pr.title, ", ".join(pr.labels)) for pr in prs)


@command.command()
@click.argument("number", type=NUMBER)
@json_option
def show(number: int, as_json: bool) -> None:
    """Show one pull request, with its checks and comments."""
    forge = open_project().forge
    pr, comments = forge.pull_request(number), forge.comments(number)
    if as_json:
        say_json(
            _summary(pr) | {"comments": [{"author": comment.author, "body": comment.body} for comment in comments]}
        )
        return
    say(f"#{number} {one_line(pr.title)}", bold=True)
    facts = [
        ("state", _state(pr)),
        ("branch", f"{pr.branch} at {pr.head[:8]}"),
        ("labels", ", ".join(pr.labels) or "none"),
    ]
    say_table(facts + [("check", f"{check.name}: {check.state} {check.url or ''}") for check in pr.checks.checks])
    say(f"\n{pr.body}")
    for comment in comments:
        say(f"\n{comment.author} wrote:", bold=True)
        say(comment.body)


@command.command()
@click.argument("number", type=NUMBER)
@json_option
def diff(number: int, as_json: bool) -> None:
    """Print a pull request's change."""
    patch = open_project().forge.diff(number)
    if as_json:
        say_json({"number": number, "diff": patch.encode(errors="surrogateescape").decode(errors="replace")})
    elif sys.stdout.isatty():
        say(patch)
    else:  # byte for byte, for `git apply`
        click.echo(patch.encode(errors="surrogateescape"))


@command.command()
@click.argument("number", type=NUMBER)
def close(number: int) -> None:
    """Close a pull request without merging. Its branch stays."""
    project = open_project()
    project.forge.close_pull_request(number)
    project.bell.ring()
    say(f"Closed #{number}.")


@command.command()
@click.argument("number", type=NUMBER)
@click.argument("name", metavar="LABEL", type=Text(50))
@click.option("--remove", is_flag=True, help="Take the label off.")
def label(number: int, name: str, remove: bool) -> None:
    """Set a label, such as shepherd:hold."""
    project = open_project()
    if not remove:
        check_spelling(name, project.config.promoter.tiers)
    project.forge.pull_request(number)
    (project.forge.remove_label if remove else project.forge.add_label)(number, name)
    project.bell.ring()
    say(f"#{number} {'no longer has' if remove else 'has'} the label {name}.")


@command.command()
@click.argument("number", type=NUMBER)
@click.argument("text", type=Text(65_536))
def comment(number: int, text: str) -> None:
    """Comment on a pull request. `/squid fix TEXT` has an agent change it."""
    project = open_project()
    project.forge.pull_request(number)
    project.forge.add_comment(number, text)
    project.bell.ring()
    say(f"Commented on #{number}.")


def _state(pr: PullRequest) -> str:
    return "draft" if pr.draft and pr.state == "open" else pr.state


def _summary(pr: PullRequest) -> dict[str, object]:
    fields = ("number", "title", "body", "state", "draft", "base", "branch", "head", "mergeable", "merge_commit", "url")
    checks = [{"name": check.name, "state": check.state, "url": check.url} for check in pr.checks.checks]
    return {name: getattr(pr, name) for name in fields} | {"labels": list(pr.labels), "checks": checks}
