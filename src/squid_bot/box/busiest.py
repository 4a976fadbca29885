"""Who is using the processor, by worktree or else by command."""

import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

SHOWN = 8
LEAST_CORES = 0.02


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
