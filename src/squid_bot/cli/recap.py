"""The morning's commands: `recap` and `proposal`."""

import time
from textwrap import indent

import click

from squid_bot.agents.lessons import LONGEST_LESSON
from squid_bot.agents.outbox import Outbox
from squid_bot.api.views import Recap
from squid_bot.cli.common import NUMBER, Command, Group, Text, all_option, everywhere, json_option, open_operator
from squid_bot.cli.output import each_as_json, say, say_each, say_json, say_table
from squid_bot.clock import local_time, seconds_in
from squid_bot.errors import UsageError
from squid_bot.text import one_line

_HINTS = {
    "Worth a look": "squid-bot receipt N, pr diff N, undo N",
    "Waiting for you": "squid-bot inbox",
    "Proposed": "squid-bot proposal accept ID, or decline",
}


def _seconds(_context: click.Context, _option: click.Parameter, text: str) -> float:
    try:
        return seconds_in(text)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from None


@click.command("recap", cls=Command)
@click.option("--since", "seconds", default="24h", show_default=True, callback=_seconds, help="How far back to look.")
@all_option
@json_option
def recap_command(seconds: float, of_all: bool, as_json: bool) -> None:
    """Say what merged, what waits for you, and the bill. Each merge comes with its evidence."""
    from squid_bot.api.recap import headline_of_all  # slow to import, and `--help` does not need it

    since = time.time() - seconds
    if of_all:
        answers = everywhere().ask(lambda operator: operator.recap(since))
        if as_json:
            say_json(each_as_json(answers))
            return
        say(headline_of_all([answer.value for answer in answers if answer.value]) + "\n", bold=True)
        say_each(answers, _say_recap)
    elif as_json:
        say_json(open_operator().recap(since))
        return
    else:
        _say_recap(open_operator().recap(since))
    say(f"\nSince {local_time(since)}.")


def _say_recap(recap: Recap) -> None:
    from squid_bot.api.recap import in_words

    say(recap.headline, bold=True)
    for heading, lines in in_words(recap):
        say(f"\n{heading}" + (f" ({_HINTS[heading]})" if heading in _HINTS else ""), bold=True)
        say(indent("\n".join(lines), "  "))


@click.group("proposal", cls=Group)
def proposal_command() -> None:
    """What agents have noticed beside their tasks. Nothing is queued unless you accept it."""


@proposal_command.command()
@click.argument("text", type=Text(LONGEST_LESSON))
def add(text: str) -> None:
    """Propose other work in one sentence. For agents, inside a run."""
    if (outbox := Outbox.of_this_run()) is None:
        raise UsageError("only an agent inside one of the fleet's runs proposes; `squid-bot issue add` queues work")
    outbox.leave_proposal(one_line(text))
    say("Noted.")


@proposal_command.command("list")
@json_option
def list_proposals(as_json: bool) -> None:
    """List the open proposals."""
    proposals = open_operator().proposals.open()
    if as_json:
        say_json(proposals)
    elif proposals:
        say_table((it.id, f"from #{it.noticed_on}", it.text) for it in proposals)
    else:
        say("No proposals.")


@proposal_command.command()
@click.argument("proposal_id", metavar="ID", type=NUMBER)
def accept(proposal_id: int) -> None:
    """Queue a proposal as an issue."""
    say(f"Queued as #{open_operator().proposals.accept(proposal_id)}.")


@proposal_command.command()
@click.argument("proposal_id", metavar="ID", type=NUMBER)
def decline(proposal_id: int) -> None:
    """Dismiss a proposal. It is not made again."""
    open_operator().proposals.decline(proposal_id)
    say("Declined.")
