"""Runs another program within a time limit. A thread cannot be killed, so this is what ends a hang."""

import atexit
import ctypes
import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from squid_bot.errors import SquidError

USUAL_SECONDS = 60
_CLOSE_ON_EXEC = 1
_libc = ctypes.CDLL(None, use_errno=True)
_disposable: set["subprocess.Popen[bytes]"] = set()


class TooSlow(SquidError):
    pass


class Finished(NamedTuple):
    code: int
    out: bytes
    err: bytes


def run_program(
    argv: Sequence[str],
    seconds: float = USUAL_SECONDS,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    holding: int | None = None,
) -> Finished:
    """It has its own session, so Ctrl-C does not cut it short.

    A program that is `holding` a lock's descriptor may finish after this process has exited. Any other ends with it.
    """
    # Files rather than pipes, which a child left in the background would hold open.
    with _memory_file(stdin) as given, _memory_file() as out, _memory_file() as err:
        kept = () if holding is None else (holding,)
        process = subprocess.Popen(
            argv, stdin=given, stdout=out, stderr=err, env=env, cwd=cwd, pass_fds=kept, start_new_session=True
        )
        _disposable.update([] if kept else [process])
        with time_limit(process, seconds, Path(argv[0]).name):
            process.wait()
        _disposable.discard(process)
        out.seek(0)
        err.seek(0)
        return Finished(process.returncode, out.read(), err.read())


@contextmanager
def time_limit(process: "subprocess.Popen[bytes]", seconds: float, name: str) -> Iterator[None]:
    """Ends the process's group, and raises TooSlow, if the block takes longer."""
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        _end_group(process)

    timer = threading.Timer(seconds, expire)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if expired.is_set():
            raise TooSlow(f"{name} did not finish in {seconds:g} s")


def _end_group(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)  # which lets git take its lock files away
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.5)
        os.killpg(process.pid, signal.SIGKILL)


@atexit.register
def _end_the_disposable() -> None:
    for process in list(_disposable):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)


def _memory_file(content: bytes = b"") -> IO[bytes]:
    """It works on a full disk. Some builds of Python, such as conda's, have no `os.memfd_create`."""
    if (descriptor := _libc.memfd_create(b"squid-bot", _CLOSE_ON_EXEC)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    file = open(descriptor, "w+b")  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file
