"""What the host tools' command lines share. Standard library only."""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from squid_bot import __version__
from squid_bot.cli.exits import exit_code_of
from squid_bot.config.source import find_config, from_environment
from squid_bot.config.supervisor import HostSettings, load_host_settings
from squid_bot.errors import UsageError

NOTICE_LIMIT = 16_384


class Parser(argparse.ArgumentParser):
    def __init__(self, program: str, description: str | None, usage: str | None = None) -> None:
        # Given no width, argparse imports shutil and three compressors to find one.
        formatter = partial(argparse.HelpFormatter, width=100)
        super().__init__(program, usage, description, formatter_class=formatter, allow_abbrev=False)
        self.add_argument("--version", action="version", version=f"squid-bot {__version__}")
        self.add_argument("--debug", action="store_true", help="show a traceback with an error")

    def error(self, message: str) -> NoReturn:
        self.say(f"{message}. See `{self.prog} --help`.")
        sys.exit(UsageError.exit_code)

    def say(self, message: str) -> None:
        from squid_bot.text import one_line

        _to_stderr(f"{self.prog}: {one_line(message)}")

    def add_command(self) -> None:
        self.add_argument("--timeout", type=seconds, metavar="SECONDS", help="wait this long at most, then exit 124")
        self.add_argument("command", nargs=argparse.REMAINDER, metavar="CMD...", help="the command and its arguments")

    def command_of(self, options: argparse.Namespace) -> list[str]:
        words: list[str] = options.command
        return (words[1:] if words[:1] == ["--"] else words) or self.error("give a command to run")

    def run(self, action: Callable[[argparse.Namespace], int | None], arguments: list[str] | None) -> NoReturn:
        options = self.parse_args(arguments)
        sys.exit(exit_code_of(self.prog, lambda: action(options), options.debug))


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (value := float(text)) < 1e9:
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")


def settings_here() -> HostSettings:
    try:
        config = find_config(".")
    except FileNotFoundError:  # the working directory has been deleted
        config = None
    return load_host_settings(config)


def show_notice() -> None:
    """The fleet speaks to a running agent through the tools that the agent calls."""
    if (found := from_environment("SQUID_BOT_NOTICE")) and os.path.isfile(found[1]):
        from squid_bot.text import printable

        with suppress(OSError), open(found[1], encoding="utf-8-sig", errors="replace") as file:
            if notice := printable(file.read(NOTICE_LIMIT)).strip():
                _to_stderr(notice)


def _to_stderr(line: str) -> None:
    """A closed stderr must not cost the command its run, nor send the line to its stdout."""
    if sys.stderr:
        with suppress(OSError):
            print(line, file=sys.stderr, flush=True)
