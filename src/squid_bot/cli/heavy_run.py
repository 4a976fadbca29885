"""Run a command in a heavy slot, with a fair share of the cores."""

import argparse
import os
import subprocess
import sys

from squid_bot import __version__
from squid_bot.cli.exits import exit_code_of
from squid_bot.config.source import find_config
from squid_bot.config.supervisor import load_host_settings
from squid_bot.host.heavy import heavy_slot


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("heavy-run", description=__doc__)
    parser.add_argument("--version", action="version", version=f"squid-bot {__version__}")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    command = parser.parse_args(arguments).command or parser.error("give a command")
    sys.exit(exit_code_of("heavy-run", lambda: _run(command)))


def _run(command: list[str]) -> int:
    with heavy_slot(load_host_settings(find_config(".")), " ".join(command)) as variables:
        try:
            code = subprocess.call(command, env={**os.environ, **variables})
        except FileNotFoundError:
            print(f"heavy-run: {command[0]}: command not found", file=sys.stderr)
            return 127
    return code if code >= 0 else 128 - code
