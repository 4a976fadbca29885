"""`squid-bot pr`."""

import sys

import click
from msgspec.structs import asdict

from squid_bot.api.views import PullView
from squid_bot.cli.common import NUMBER, Group, Text, json_option, open_operator
from squid_bot.cli.output import say, say_json, say_table
from squid_bot.text import decoded, one_line


@click.group("pr", cls=Group)
def command() -> None:
    """Look at and steer pull requests, on either forge."""


@command.command("list")
@json_option
def list_prs(as_json: bool) -> None:
    """List the open pull requests."""
    prs = open_operator().pulls.open()
    if as_json:
        say_json(prs)
    else:
        say_table((f"#{pr.number}", _state(pr), pr.title, ", ".join(pr.labels)) for pr in prs)


@command.command()
@click.argument("number", type=NUMBER)
@json_option
def show(number: int, as_json: bool) -> None:
    """Show one pull request, with its checks and comments."""
    pulls = open_operator().pulls
    pr, comments = pulls.get(number), pulls.comments(number)
    if as_json:
        say_json(asdict(pr) | {"comments": comments})
        return
    say(f"#{number} {one_line(pr.title)}", bold=True)
    facts = [
        ("state", _state(pr)),
        ("branch", f"{pr.branch} at {pr.head[:8]}"),
        ("labels", ", ".join(pr.labels) or "none"),
    ]
    say_table(facts + [("check", f"{check.name}: {check.state} {check.url or ''}") for check in pr.checks])
    say(f"\n{pr.body}")
    for comment in comments:
        say(f"\n{comment.author} wrote:", bold=True)
        say(comment.body)


@command.command()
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


@command.command()
@click.argument("number", type=NUMBER)
def close(number: int) -> None:
    """Close a pull request without merging. Its branch stays."""
    open_operator().pulls.close(number)
    say(f"Closed #{number}.")


@command.command()
@click.argument("number", type=NUMBER)
@click.argument("name", metavar="LABEL", type=Text(50))
@click.option("--remove", is_flag=True, help="Take the label off.")
def label(number: int, name: str, remove: bool) -> None:
    """Set a label, such as shepherd:hold."""
    open_operator().pulls.label(number, name, remove)
    say(f"#{number} {'no longer has' if remove else 'has'} the label {name}.")


@command.command()
@click.argument("number", type=NUMBER)
@click.argument("text", type=Text(65_536))
def comment(number: int, text: str) -> None:
    """Comment on a pull request. `/squid fix TEXT` has an agent change it."""
    open_operator().pulls.comment(number, text)
    say(f"Commented on #{number}.")


def _state(pr: PullView) -> str:
    return "draft" if pr.draft and pr.state == "open" else pr.state
