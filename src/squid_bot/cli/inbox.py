"""The commands about what is waiting, and for whom: `inbox`, `answer` and `why`."""

from textwrap import indent

import click
from msgspec.structs import asdict

from squid_bot.api import limits
from squid_bot.api.views import Explanation, OpenQuestion, state_in_words
from squid_bot.cli.common import (
    NUMBER,
    Command,
    Text,
    all_option,
    choose_repository,
    chosen_name,
    everywhere,
    json_option,
    open_operator,
)
from squid_bot.cli.output import say, say_event, say_json, say_table
from squid_bot.fleet.registry import Registry
from squid_bot.fleet.repository import NoRepository
from squid_bot.text import counted, one_line, printable


@click.command("inbox", cls=Command)
@all_option
@json_option
def inbox_command(of_all: bool, as_json: bool) -> None:
    """List the questions that wait for you."""
    answers = everywhere().ask(lambda operator: operator.inbox.views()) if of_all else []
    named = [(it.name, question) for it in answers for question in it.value or ()]
    questions = named if of_all else [(chosen_name(), question) for question in open_operator().inbox.views()]
    for answer in (it for it in answers if it.error):
        click.echo(printable(f"{answer.name}: {answer.error}"), err=True)
    if as_json:
        say_json([asdict(question) | ({"repo": name} if of_all else {}) for name, question in questions])
        return
    for position, (name, question) in enumerate(questions):
        if position:
            say()
        say_question(question, name)
    if not questions:
        say("No open questions.")


def say_question(question: OpenQuestion, repository: str = "") -> None:
    name = f"{repository}/{question.id}" if repository else question.id
    say(f"Question {name}: {question.question}", bold=True)
    if question.context:
        say(indent(question.context, "  "))
    say_table([(f"squid-bot answer {name} {key}", f"# {effect}") for key, effect in question.effects.items()], "  ")


@click.command("answer", cls=Command)
@click.argument("question_id", metavar="ID", type=NUMBER)
@click.argument("choice", nargs=-1, required=True)
@click.option("--note", default="", type=Text(limits.NOTE, required=False), help="Words for the agent's next brief.")
def answer_command(question_id: int, choice: tuple[str, ...], note: str) -> None:
    """Answer a question from the inbox. An agent's question also takes your own words as CHOICE."""
    try:
        inbox = open_operator().inbox
    except NoRepository:
        if not Registry().all():
            raise
        choose_repository(everywhere().with_question(question_id))
        inbox = open_operator().inbox
    say(inbox.promise(inbox.answer(question_id, " ".join(choice), note)))


@click.command("why", cls=Command)
@click.argument("number", type=NUMBER)
@json_option
def why_command(number: int, as_json: bool) -> None:
    """Say why an issue or pull request is not moving. Also says what happens next."""
    why = open_operator().why(number)
    if as_json:
        say_json(why)
        return
    say(f"#{why.number} {one_line(why.title)}", bold=True)
    say(_standing(why))
    say(f"next: {why.next}")
    if why.bill.runs:
        cost = f", for {why.bill}" if why.bill.usd or why.bill.runs_of_unknown_cost else ""
        say(f"so far: {counted(why.bill.runs, 'run')}{cost}")
    if why.digest and not any(why.digest in question.context for question in why.questions):
        say(f"\n{why.digest}")
    for question in why.questions:
        say()
        say_question(question, chosen_name())
    if why.events:
        say("\nLatest events", bold=True)
    for event in why.events:
        say_event(event, "  %b %d %H:%M:%S")


def _standing(why: Explanation) -> str:
    if why.reason.startswith("merged as ") or why.reason == f"it is {why.state}":  # which say the state already
        return why.reason
    is_about_the_issue = why.issue is not None and (why.issue.state, why.issue.reason) == (why.state, why.reason)
    pr = why.issue.pr if why.issue and is_about_the_issue else None
    return f"{state_in_words(why.state, pr)}: {why.reason}"
