"""`squid-bot issue`."""

import click

from squid_bot.cli.common import NUMBER, Group, Text, json_option, open_operator
from squid_bot.cli.output import say, say_json, say_table
from squid_bot.text import one_line


@click.group("issue", cls=Group)
def command() -> None:
    """Queue work, on either forge."""


@command.command()
@click.argument("title", type=Text(256))
@click.option("--body", default="", type=Text(65_536, required=False), help="What to do, for the agent.")
@click.option("--label", "labels", multiple=True, type=Text(50), help="A label; a tier's sets the urgency.")
def add(title: str, body: str, labels: tuple[str, ...]) -> None:
    """Queue an issue, and print its number."""
    say(str(open_operator().issues.add(title, body, labels)))


@command.command("list")
@json_option
def list_issues(as_json: bool) -> None:
    """List the open issues."""
    issues = open_operator().issues.open()
    if as_json:
        say_json(issues)
    else:
        say_table((f"#{issue.number}", issue.progress, issue.title, ", ".join(issue.labels)) for issue in issues)


@command.command()
@click.argument("number", type=NUMBER)
@json_option
def show(number: int, as_json: bool) -> None:
    """Show one issue."""
    issue = open_operator().issues.get(number)
    if as_json:
        say_json(issue)
        return
    say(f"#{number} {one_line(issue.title)}", bold=True)
    say_table([("state", f"{issue.state}, {issue.progress}"), ("labels", ", ".join(issue.labels) or "none")])
    if issue.body:
        say(f"\n{issue.body}")


@command.command()
@click.argument("number", type=NUMBER)
def close(number: int) -> None:
    """Close an issue. Its run is ended, its pull request closed, and its work kept."""
    say(f"Closed #{number}." if open_operator().issues.close(number) else f"#{number} was already closed.")


@command.command()
@click.argument("number", type=NUMBER)
def retry(number: int) -> None:
    """Queue an issue again after it got stuck or was dropped."""
    open_operator().issues.retry(number)
    say(f"Queued #{number} again.")
