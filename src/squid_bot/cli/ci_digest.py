"""`ci-digest`."""

import click

from squid_bot.cli.common import NUMBER, Command, json_option, open_project, run
from squid_bot.cli.output import say, say_json
from squid_bot.triage.digests import Digests
from squid_bot.triage.render import render


@click.command("ci-digest", cls=Command)
@click.argument("number", metavar="PR", type=NUMBER)
@json_option
def command(number: int, as_json: bool) -> int:
    """Say what failed on a pull request, why, and how to repeat it."""
    project = open_project()
    forge = project.forge
    digest = Digests(forge, project.store, project.config).of(forge.pull_request(number), forge.snapshot(number).base)
    say_json(digest) if as_json else say(render(digest))
    return int(bool(digest.failed))


def main() -> None:
    run(command)
