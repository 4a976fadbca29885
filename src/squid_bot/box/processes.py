"""Ends processes by recorded ownership, never by name."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from squid_bot.box.tree import adopt_orphans as adopt_orphans

GRACE_SECONDS = 5.0


def descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def tagged(variable: str, value: str) -> list[psutil.Process]:
    """The processes that inherited this environment variable."""
    processes = psutil.process_iter(["environ"])
    return [process for process in processes if (process.info["environ"] or {}).get(variable) == value]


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
