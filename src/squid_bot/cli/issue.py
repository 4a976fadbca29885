"""`squid-bot issue`."""

import click

from squid_bot.cli.common import NUMBER, Group, Text, json_option, open_project
from squid_bot.cli.output import say, say_json, say_table
from squid_bot.errors import Refused
from squid_bot.fleet.project import Project
from squid_bot.forge.labels import check_spelling
from squid_bot.forge.model import Issue
from squid_bot.promoter.questions import RETRY, topic_of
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
    project = open_project()
    tiers = project.config.promoter.tiers
    for label in labels:
        check_spelling(label, tiers)
    number = project.forge.create_issue(title, body, labels if set(labels) & set(tiers) else (*labels, tiers[-1]))
    project.bell.ring()
    say(str(number))


@command.command("list")
@json_option
def list_issues(as_json: bool) -> None:
    """List the open issues."""
    project = open_project()
    issues = project.forge.issues()
    if as_json:
        say_json([_summary(issue, project) for issue in issues])
    else:
        say_table(
            (f"#{issue.number}", _progress(issue, project), issue.title, ", ".join(issue.labels)) for issue in issues
        )


@command.command()
@click.argument("number", type=NUMBER)
@json_option
def show(number: int, as_json: bool) -> None:
    """Show one issue."""
    project = open_project()
    issue = project.forge.issue(number)
    if as_json:
        say_json(_summary(issue, project))
        return
    say(f"#{number} {one_line(issue.title)}", bold=True)
    say_table([("state", f"{issue.state}, {_progress(issue, project)}"), ("labels", ", ".join(issue.labels) or "none")])
    if issue.body:
        say(f"\n{issue.body}")


@command.command()
@click.argument("number", type=NUMBER)
def close(number: int) -> None:
    """Close an issue. Its run is ended, its pull request closed, and its work kept."""
    project = open_project()
    if project.forge.issue(number).state != "open":
        say(f"#{number} was already closed.")
        return
    project.forge.close_issue(number)
    project.bell.ring()
    say(f"Closed #{number}.")


@command.command()
@click.argument("number", type=NUMBER)
def retry(number: int) -> None:
    """Queue an issue again after it got stuck or was dropped."""
    project = open_project()
    issue, item = project.forge.issue(number), project.store.items.get(number)
    question = project.store.questions.live().get(topic_of(number))
    if issue.state != "open":
        raise Refused(f"#{number} is closed; add a new issue")
    if question:
        project.store.questions.answer(question.id, RETRY.key)
    elif item and item.live:
        raise Refused(f"#{number} is already {item.state.replace('_', ' ')}; see `squid-bot why {number}`")
    else:
        project.forge.remove_label(number, project.config.promoter.tiers[-1])
        project.forge.add_label(number, project.config.promoter.tiers[-1])
    project.bell.ring()
    say(f"Queued #{number} again.")


def _progress(issue: Issue, project: Project) -> str:
    item = project.store.items.get(issue.number)
    labelled = issue.state == "open" and issue.labels.keys() & project.config.promoter.tiers
    return item.state if item and (item.live or not labelled) else "queued" if labelled else "unqueued"


def _summary(issue: Issue, project: Project) -> dict[str, object]:
    item = project.store.items.get(issue.number)
    fields = {name: getattr(issue, name) for name in ("number", "title", "body", "state", "author", "url")}
    return fields | {
        "labels": list(issue.labels),
        "progress": _progress(issue, project),
        "pr": item.pr if item else None,
    }
