"""Keeps a mutant from doing harm. It is faulty code, and may delete the very file that the real code spares."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from squid_bot.jobs.sandbox import landlock
from squid_bot.jobs.sandbox.confinement import Confinement, Mode

T = TypeVar("T")
_CACHES = (Path("~/.cache"), Path("~/.npm"))  # without which launchers such as `uv run` do not start


def can_contain() -> bool:
    return landlock.why_unavailable() is None


def contained(start: Callable[[], T], writable: Iterable[Path]) -> T:
    """The programs that `start` runs can write only there. Landlock binds one thread and its children."""
    rules: dict[str, Mode] = {"/": "read"}
    rules |= {os.path.realpath(os.path.expanduser(path)): "write" for path in (*writable, *_CACHES)}
    confinement = Confinement("Landlock", rules, {}, "", "", "", landlock_version=landlock.version())
    ruleset = landlock.make_ruleset(confinement, ())
    try:
        with ThreadPoolExecutor(1, initializer=landlock.enter, initargs=(ruleset,)) as thread:
            return thread.submit(start).result()
    finally:
        os.close(ruleset)
