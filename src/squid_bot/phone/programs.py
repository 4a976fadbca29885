"""Runs the owner's own commands: the hook and the counters."""

import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from squid_bot.config.schema import Command
from squid_bot.errors import Refused
from squid_bot.jobs.commands import argv_of
from squid_bot.redaction import redact
from squid_bot.text import one_line

TIMEOUT_SECONDS = 60
KEPT_BYTES = 4096


def output_of(command: Command, folder: Path, stdin: bytes = b"", timeout: float = TIMEOUT_SECONDS) -> str:
    """The end of what it printed. Raises Refused with the reason if it fails."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("SQUID_BOT_NTFY_")}
    # Files rather than pipes, which a child left in the background would hold open.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            process = subprocess.Popen(
                argv_of(command),
                cwd=folder,
                env=env,
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        except OSError as error:
            raise Refused(f"{error.filename}: {error.strerror}") from None
        _finish(process, stdin, timeout)
        if process.returncode:
            raise Refused(f"exit {process.returncode} {one_line(redact(_end_of(err)), 200)}".rstrip())
        return _end_of(out)


def _finish(process: "subprocess.Popen[bytes]", stdin: bytes, timeout: float) -> None:
    try:
        process.communicate(stdin, timeout)
    except subprocess.TimeoutExpired:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        raise Refused(f"it took over {timeout:g} s") from None


def _end_of(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - KEPT_BYTES))
    return file.read().decode("utf-8-sig", errors="replace")
