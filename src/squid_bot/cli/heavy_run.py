"""Run a command in a heavy slot. It gets a fair share of the cores."""

from argparse import Namespace
from functools import partial

from squid_bot.box.heavy import HeavyJob, in_scope
from squid_bot.box.wrapper import Launch, become, find_program, run_wrapped
from squid_bot.cli.host_tool import Parser, settings_here, show_notice


def main(arguments: list[str] | None = None) -> None:
    parser = Parser("heavy-run", __doc__, "%(prog)s [--exclusive] [--timeout SECONDS] CMD...")
    parser.add_argument("--exclusive", action="store_true", help="take every slot, for a timing-sensitive suite")
    parser.add_command()
    parser.run(lambda options: _run(parser, options), arguments)


def _run(parser: Parser, options: Namespace) -> None:
    command = parser.command_of(options)
    show_notice()
    find_program(command[0])  # a typo should not have to queue
    job = HeavyJob(settings_here(), " ".join(command), parser.say, options.exclusive)
    if outer := job.claim.already_held_by:
        if options.exclusive and len(outer.holds) < outer.capacity:
            parser.say("--exclusive has no effect inside another heavy job; give it to the outer one")
        become(command)
    acquire = partial(job.acquire, options.timeout)
    run_wrapped(Launch(in_scope(command), job.claim, acquire, job.watch, parser.say, heavy=True))
