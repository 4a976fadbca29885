"""Turns an error into a line on stderr and an exit code. Standard library only: the host tools use it too."""

import os
import sys
from collections.abc import Callable

from squid_bot.errors import SquidError, UsageError

INTERRUPTED = 130
BROKEN_PIPE = 141


def exit_code_of(program: str, action: Callable[[], int | None], debug: bool = False) -> int:
    try:
        if sys.platform != "linux":
            raise UsageError(f"squid-bot runs only on Linux, and this is {sys.platform}")
        return action() or 0
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        return BROKEN_PIPE
    except Exception as error:
        if debug:
            raise
        return _report(program, error)


def _report(program: str, error: Exception) -> int:
    from squid_bot.text import printable

    if isinstance(error, SquidError):
        message, code = str(error), error.exit_code
    elif isinstance(error, OSError) and error.strerror:
        message, code = ": ".join(map(str, filter(None, [error.filename, error.strerror]))), UsageError.exit_code
    else:
        message, code = f"unexpected {type(error).__name__}: {error}. Run again with --debug to see where.", 1
    print(f"{program}: {printable(message)}", file=sys.stderr)
    return code
