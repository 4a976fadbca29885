"""Ends processes by recorded ownership, never by name."""

import ctypes
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

GRACE_SECONDS = 5.0
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Makes descendants that lose their parent become this process's children, so that none gets away."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def tagged(variable: str, value: str) -> list[psutil.Process]:
    """The processes that inherited this environment variable."""
    processes = psutil.process_iter(["environ"])
    return [process for process in processes if (process.info["environ"] or {}).get(variable) == value]


def end_all(find: Callable[[], list[psutil.Process]], grace: float = GRACE_SECONDS) -> None:
    """TERM, wait, KILL. It looks again each time, because a dying process may still start another."""
    asked: set[psutil.Process] = set()
    started = time.monotonic()
    while (alive := list(filter(_is_running, find()))) and (waited := time.monotonic() - started) < grace + 5:
        for process in alive:
            with suppress(psutil.Error):  # psutil refuses to signal a reused process id
                if waited >= grace:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked.update(alive)
        time.sleep(0.02)


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
