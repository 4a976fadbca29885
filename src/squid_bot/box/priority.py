"""Lowers priority so that it holds across sessions too.

Where the kernel groups tasks by session (autogroup), nice counts only within one. So both are set. Neither is ever
raised, and a process that starts a new session keeps its nice value but gets a fresh group.
"""

import os
import time
from contextlib import suppress

from squid_bot.box import kernel

AGENT_NICE = 5
HEAVY_NICE = 10  # protects others as well as 19 does, without starving
HIGHEST_OOM_SCORE = 1000


def lower_session(nice: int = AGENT_NICE) -> None:
    """Lowers this process, its future children and, if it leads one, its whole session."""
    lower_process(nice)
    if os.getsid(0) == os.getpid():  # anyone else's session is not ours to slow down
        for _ in range(20):
            if lower_group_of(os.getpid(), nice):
                return
            time.sleep(0.1)


def lower_process(nice: int) -> None:
    with suppress(OSError):
        os.nice(max(0, nice - os.nice(0)))


def lower_group_of(pid: int, nice: int) -> bool:
    """False if it is worth trying again: without privilege, the kernel takes ten such changes a second in all."""
    path = f"/proc/{pid}/autogroup"
    current = kernel.read(path).split()
    if current and int(current[-1]) < nice:
        try:
            _write(path, nice)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
    return True


def die_first() -> None:
    """Makes this process and its future children the kernel's first choice when memory runs out."""
    with suppress(OSError):
        _write("/proc/self/oom_score_adj", HIGHEST_OOM_SCORE)


def _write(path: str, value: int) -> None:
    descriptor = os.open(path, os.O_WRONLY)
    try:
        os.write(descriptor, b"%d" % value)
    finally:
        os.close(descriptor)
