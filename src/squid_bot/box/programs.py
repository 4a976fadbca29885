"""Finds and becomes a wrapper's command, as a shell would."""

import errno
import os
import signal
from typing import NoReturn

from squid_bot.errors import CommandNotExecutable, CommandNotFound


def find_program(name: str) -> str:
    candidates = [name] if "/" in name else [os.path.join(folder or ".", name) for folder in os.get_exec_path()]
    for path in candidates:
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    if any(map(os.path.exists if "/" in name else os.path.isfile, candidates)):
        raise CommandNotExecutable(f"{name}: not an executable file")
    hint = "; give the command as separate words, or use sh -c '...'" if " " in name else ""
    raise CommandNotFound(f"{name}: command not found{hint}")


def become(command: list[str]) -> NoReturn:
    path = find_program(command[0])
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(path, command)
    except FileNotFoundError:
        raise CommandNotFound(f"{command[0]}: the interpreter on its first line was not found") from None
    except OSError as error:
        if error.errno == errno.ENOEXEC:  # a script with no #! line
            os.execv("/bin/sh", ["sh", path, *command[1:]])
        raise CommandNotExecutable(f"{command[0]}: {error.strerror}") from None
