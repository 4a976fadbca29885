"""Other processes: ends them by recorded ownership, never by name, and finds who is using the processor."""

import os
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from squid_bot.box.tree import adopt_orphans as adopt_orphans

GRACE_SECONDS = 5.0

SHOWN = 8
LEAST_CORES = 0.02


def descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def tagged(variable: str, value: str) -> list[psutil.Process]:
    """The processes that inherited this environment variable."""
    processes = psutil.process_iter(["environ"])
    return [process for process in processes if (process.info["environ"] or {}).get(variable) == value]


def an_ancestor_has(variable: str) -> bool:
    environments = (parent.as_dict(["environ"])["environ"] for parent in psutil.Process().parents())
    return any(variable in (environment or {}) for environment in environments)


def working_under(folder: str) -> list[psutil.Process]:
    """The processes whose working directory is, or was, in this folder, other than this one and its ancestors."""
    me = psutil.Process()
    spared = {me, *me.parents()}
    inside = os.path.join(os.path.realpath(folder), "")
    return [
        process
        for process in psutil.process_iter(["pid", "cwd", "cmdline"])
        if process.info["cwd"] and os.path.join(process.info["cwd"], "").startswith(inside) and process not in spared
    ]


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
                    process.resume()  # a stopped process would never see the request
        asked.update(alive)
        time.sleep(0.02)


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def busiest(seconds: float) -> list[tuple[str, float, str, bool]]:
    """Who, their cores in use, their busiest command, and whether any of it waits for a disk. The busiest first."""
    before, started = _cpu_seconds(), time.monotonic()
    time.sleep(seconds)
    after, elapsed = _cpu_seconds(), time.monotonic() - started
    groups = defaultdict(list)
    for process, used in after.items():
        cores = (used - before.get(process, 0)) / elapsed
        blocked = process.info["status"] == psutil.STATUS_DISK_SLEEP
        if process.pid != os.getpid() and (cores > 0 or blocked):
            command = process.info["name"] or "?"
            groups[_worktree_of(process) or command].append((cores, command, blocked))
    rows = [
        (who, round(sum(cores for cores, _, _ in members), 2), max(members)[1], any(stuck for _, _, stuck in members))
        for who, members in groups.items()
    ]
    return sorted((row for row in rows if row[1] >= LEAST_CORES or row[3]), key=lambda row: -row[1])[:SHOWN]


def _cpu_seconds() -> dict[psutil.Process, float]:
    try:
        processes = list(psutil.process_iter(["cpu_times", "name", "status"]))
    except OSError:  # no /proc
        return {}
    return {process: times.user + times.system for process in processes if (times := process.info["cpu_times"])}


def _worktree_of(process: psutil.Process) -> str | None:
    """In a linked worktree, `.git` is a file."""
    with suppress(psutil.Error, OSError):
        if (cwd := Path(process.cwd())).is_absolute():
            return next((f"wt:{folder.name}" for folder in (cwd, *cwd.parents) if (folder / ".git").is_file()), None)
    return None
