"""The commands about what an edit has been shown to do: `evidence` and `receipt`."""

import signal
from typing import TYPE_CHECKING

import click

from squid_bot.cli import common
from squid_bot.cli.common import NUMBER, Command, Text, json_option, open_operator
from squid_bot.cli.output import say, say_json

if TYPE_CHECKING:
    from squid_bot.api.views import Receipt, WorkKind

KINDS = ("fix", "feature", "refactor", "tests", "docs", "chore")
_COLOURS = {"proven": "green", "objected": "red"}


@click.command("evidence", cls=Command)
@click.argument("span", metavar="[BASE[..HEAD]]", required=False)
@click.option(
    "--kind", type=click.Choice(KINDS, case_sensitive=False), help="The kind of work, which decides what it must show."
)
@click.option("--test", "command", type=Text(4000), help="The command that runs the tests.")
@click.option(
    "--issue", default="", type=Text(65_536, required=False), help="What was asked for. It may name new dependencies."
)
@click.option("--timeout", "seconds", type=click.IntRange(1, 86_400), help="Seconds for one run of the tests.")
@json_option
def evidence_command(
    span: str | None, kind: "WorkKind | None", command: str | None, issue: str, seconds: int | None, as_json: bool
) -> int:
    """Measure whether an edit does its job and weakens nothing. Exit 1 on an objection.

    With no range, the edit is this branch and its uncommitted work. The tests run in a scratch copy.
    """
    from squid_bot.evidence.anywhere import Inquiry, examine  # slow to import
    from squid_bot.setup.habits import guess_toolchain

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its tests end, and its copy goes
    receipt = examine(
        common.here(), Inquiry(span, kind, command, issue, seconds), lambda root: guess_toolchain(root).test
    )
    _say(receipt, as_json)
    return int(receipt.verdict == "objected")


@click.command("receipt", cls=Command)
@click.argument("number", type=NUMBER)
@json_option
def receipt_command(number: int, as_json: bool) -> None:
    """Show the evidence for an issue's or a pull request's edit."""
    _say(open_operator().receipts.of(number), as_json)


def _say(receipt: "Receipt", as_json: bool) -> None:
    from squid_bot.evidence.wording import in_full

    if as_json:
        say_json(receipt)
        return
    summary, _, rest = in_full(receipt).partition("\n")
    say(summary, _COLOURS.get(receipt.verdict, "yellow"), bold=True)
    say(rest)
