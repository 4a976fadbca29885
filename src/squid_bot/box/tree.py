"""This process's family. Where there is /proc it needs no psutil, whose import is slow when memory is short."""

import os
import signal
import time
from contextlib import suppress
from typing import NamedTuple

from squid_bot.box import kernel

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_UNKILLABLE_SECONDS = 10  # a process stuck in the kernel, or another user's, is not waited for longer


class Member(NamedTuple):
    pid: int
    parent: int
    session: int
    born: float  # comparable only with another member's
    ended: bool


def adopt_orphans() -> None:
    """Makes descendants that lose their parent become this process's children, so that none gets away."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def pid_namespace() -> str:
    """Process ids mean the same only to processes that agree on this."""
    try:
        return os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""


def member(pid: int) -> Member | None:
    fields = kernel.read(f"/proc/{pid}/stat").rpartition(")")[2].split()
    if not fields:
        return None
    ended = fields[0] in "ZX" and int(fields[17]) <= 1  # a zombie's other threads may still be running
    return Member(pid, int(fields[1]), int(fields[3]), int(fields[19]), ended)


def ancestors() -> set[int]:
    found, pid = set(), os.getppid()
    while pid and pid not in found:
        found.add(pid)
        pid = parent.parent if (parent := member(pid)) else 0
    return found


def descendants(born_since: float = 0) -> list[Member]:
    """The living ones, parents first. Children older than `born_since` are left out, with their own."""
    children: dict[int, list[Member]] = {}
    for process in filter(None, map(member, _all_pids())):
        children.setdefault(process.parent, []).append(process)
    family = [child for child in children.pop(os.getpid(), []) if child.born >= born_since]
    for process in family:
        family.extend(children.pop(process.pid, []))
    return [process for process in family if not process.ended]


def end_descendants(grace: float, born_since: float = 0) -> None:
    """TERM, wait, KILL. It looks again each time, because a dying process may still start another."""
    asked: set[int] = set()
    deadline, empty_looks = time.monotonic() + grace, 0
    # One look can miss a child whose parent ends during it.
    while empty_looks < 2 and (now := time.monotonic()) < deadline + _UNKILLABLE_SECONDS:
        alive = descendants(born_since)
        for process in alive:
            if now >= deadline:
                send(process, signal.SIGKILL)
            elif process.pid not in asked:
                send(process, signal.SIGTERM)
                send(process, signal.SIGCONT)
                asked.add(process.pid)
        empty_looks = 0 if alive else empty_looks + 1
        time.sleep(0.01 if alive else 0)


def send(process: Member, number: int) -> None:
    """Signals the process, unless its id has passed to another."""
    if (now := member(process.pid)) and now.born == process.born:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(process.pid, number)


def _prctl(option: int, value: int) -> None:
    import ctypes

    ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()] if os.path.isdir("/proc") else []
