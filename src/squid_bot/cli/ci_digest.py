"""`ci-digest`."""

import sys
from contextlib import nullcontext
from pathlib import Path

import click

from squid_bot.cli import common
from squid_bot.cli.common import NUMBER, Command, Text, json_option, open_operator, run
from squid_bot.cli.output import say_either
from squid_bot.config.load import load_config
from squid_bot.config.source import find_config
from squid_bot.errors import UsageError
from squid_bot.text import one_line
from squid_bot.triage.classify import failure_in, read_file
from squid_bot.triage.findings import Unreadable
from squid_bot.triage.model import Digest, render


@click.command("ci-digest", cls=Command)
@click.argument("number", metavar="[PR]", type=NUMBER, required=False)
@click.option("--log", metavar="FILE", help="Digest one saved job log instead. `-` is standard input.")
@click.option("--check", metavar="NAME", type=Text(1000), help="The log's check, for [repro.rules].")
@json_option
def command(number: int | None, log: str | None, check: str | None, as_json: bool) -> int:
    """Say what failed, why, and how to repeat it. It reads a pull request or a log, and exits 1 on a failure."""
    if log is not None and number is None:
        digest = _of_log(log, check)
    elif number is not None and log is None and check is None:
        digest = _of_pull_request(number)
    else:
        raise click.UsageError("Give either a pull request's number, or --log FILE with an optional --check NAME.")
    say_either(as_json, digest, render(digest))
    return int(bool(digest.failed))


def _of_pull_request(number: int) -> Digest:
    digest, caveat = open_operator().pulls.digest(number)
    if caveat:
        _note(f"there may be more to come: {caveat}")
    return digest


def _of_log(log: str, check: str | None) -> Digest:
    here, piped = common.here(), log == "-"
    config_path = find_config(str(here))
    config = load_config(Path(config_path) if config_path else None)
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), None)
    try:
        with nullcontext(sys.stdin.buffer) if piped else open(log, "rb") as file:
            found = read_file(file, root)
    except Unreadable as error:
        raise UsageError(f"{'standard input' if piped else log}: {error}") from None
    if found.cut_short and not found.failed:
        _note("the log ends before its job did, so the job may have failed later")
    failure = failure_in(found, check or ("log" if piped else Path(log).stem), config, None if piped else log)
    return Digest(None, None, (failure,) if found.failed else ())


def _note(text: str) -> None:
    click.echo(f"ci-digest: {one_line(text)}", err=True)


def main() -> None:
    run(command)
