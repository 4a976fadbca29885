"""The commands that a config names: how they are run, shown, and checked before use."""

import re
import shlex
from collections.abc import Mapping

from squid_bot.config.schema import Command
from squid_bot.programs import run_program

_PLAIN_PROGRAM = re.compile(r"\s*(?:\w+=[\w./:,@+-]*\s+)*((?:/[\w.+@-]+)+|[\w.+-]+)(?=\s|$)(?!\s*\()")
_OWN_SCRIPT = re.compile(r"\s*(?!\.\./)([\w.+@-]+(?:/[\w.+@-]+)+)(?=\s|$)")


def argv_of(command: Command) -> tuple[str, ...]:
    return ("sh", "-c", command) if isinstance(command, str) else tuple(command)


def shell_line(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(command)


def missing_program(command: Command, env: Mapping[str, str]) -> str | None:
    """The command's program, where it is plain which that is and the shell cannot find it."""
    line = shell_line(command)
    found = _PLAIN_PROGRAM.match(line)
    if not found or "PATH=" in line:
        return None
    lookup = run_program(["/bin/sh", "-c", 'command -v "$1"', "sh", found[1]], env=env)
    return found[1] if lookup.code else None


def own_script(command: Command) -> str | None:
    """The command's program, where that is a path inside the folder that it runs in."""
    found = _OWN_SCRIPT.match(shell_line(command))
    return found[1] if found else None
