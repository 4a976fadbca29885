"""Run a command alone on a named resource."""

from argparse import Namespace

from squid_bot.box.slots import DEFAULT_LOCK, LOOK_SECONDS, Claim, named_lock
from squid_bot.box.wrapper import Launch, become, find_program, run_wrapped
from squid_bot.cli.host_tool import Parser, settings_here


def main(arguments: list[str] | None = None) -> None:
    parser = Parser("exclusive-lock", __doc__, "%(prog)s [--name NAME] [--timeout SECONDS] CMD...")
    parser.add_argument("--name", default=DEFAULT_LOCK, help="the resource (default: %(default)s)")
    parser.add_command()
    parser.run(lambda options: _run(parser, options), arguments)


def _run(parser: Parser, options: Namespace) -> None:
    command = parser.command_of(options)
    find_program(command[0])  # a typo should not have to queue
    claim = Claim(named_lock(settings_here(), options.name.strip()), " ".join(command))
    if claim.already_held_by:
        become(command)

    def acquire() -> dict[str, str]:
        claim.acquire(parser.say, options.timeout)
        return claim.as_environment()

    def watch() -> float:
        claim.mend()
        return LOOK_SECONDS

    run_wrapped(Launch(command, claim, acquire, watch, parser.say))
