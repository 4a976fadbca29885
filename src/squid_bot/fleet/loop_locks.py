"""Each loop runs in one process at a time for a repository, which holds the loop's lock."""

import fcntl
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from squid_bot.config.paths import StatePaths
from squid_bot.errors import Refused
from squid_bot.files import even_on_a_full_disk, is_locked, open_lock

PROMOTER, INTEGRASE = "promoter", "integrase"
SILENT_SECONDS = 15


def running_loops(paths: StatePaths) -> list[str]:
    return [loop for loop in (PROMOTER, INTEGRASE) if is_locked(paths.loop_lock(loop))]


def silent_since(paths: StatePaths) -> float | None:
    """A daemon touches its locks each second. One that is stopped or stuck still holds them, and does not."""
    heard_at = min((paths.loop_lock(loop).stat().st_mtime for loop in running_loops(paths)), default=time.time())
    return heard_at if time.time() - heard_at > SILENT_SECONDS else None


def is_heard_from(paths: StatePaths, loop: str) -> bool:
    lock = paths.loop_lock(loop)
    return is_locked(lock) and time.time() - lock.stat().st_mtime <= SILENT_SECONDS


@contextmanager
def holding(paths: StatePaths, loops: Iterable[str]) -> Iterator[None]:
    """Refuses if another process runs one of them."""
    with ExitStack() as held:
        for loop in loops:
            lock = open_lock(paths.loop_lock(loop))
            held.callback(os.close, lock)
            _take_or_refuse(lock, loop)
        yield


def _take_or_refuse(lock: int, loop: str) -> None:
    for _ in range(10):  # `status` holds it for an instant, to see whether anyone does
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.ftruncate(lock, 0)
            with even_on_a_full_disk():  # which housekeeping may be able to clear
                os.write(lock, str(os.getpid()).encode())
            return
        time.sleep(0.05)
    holder = os.pread(lock, 16, 0).decode()
    raise Refused(f"{loop} is already running on this repository (process {holder}); see `squid-bot status`")
