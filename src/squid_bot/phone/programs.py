"""Runs the owner's own commands: the hook and the counters."""

import os
from pathlib import Path

from squid_bot.config.schema import Command
from squid_bot.errors import Refused
from squid_bot.jobs.commands import argv_of
from squid_bot.programs import USUAL_SECONDS, TooSlow, run_program
from squid_bot.redaction import redact
from squid_bot.text import decoded, one_line

KEPT_BYTES = 4096


def output_of(command: Command, folder: Path, stdin: bytes = b"", timeout: float = USUAL_SECONDS) -> str:
    """The end of what it printed. Raises Refused with the reason if it fails."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("SQUID_BOT_NTFY_")}
    try:
        done = run_program(argv_of(command), timeout, stdin, env, folder)
    except OSError as error:
        raise Refused(f"{error.filename}: {error.strerror}") from None
    except TooSlow:
        raise Refused(f"it took over {timeout:g} s") from None
    if done.code:
        raise Refused(f"exit {done.code} {one_line(redact(decoded(done.err[-KEPT_BYTES:])), 200)}".rstrip())
    return decoded(done.out[-KEPT_BYTES:])
