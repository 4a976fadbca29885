"""Enforces a confinement with bubblewrap: the job sees a file system that holds only what is open to it."""

import os
import shutil
from collections.abc import Iterator
from functools import cache
from pathlib import PurePath

from squid_bot.jobs.sandbox.confinement import Confinement
from squid_bot.programs import run_program
from squid_bot.text import decoded

_ISOLATION = ("--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL")
_OWN_SYSTEM = ("--dev", "/dev", "--proc", "/proc")


def why_unavailable() -> str | None:
    program = shutil.which("bwrap")
    return _why_it_cannot_start(program) if program else "bubblewrap (bwrap) is not installed"


@cache
def _why_it_cannot_start(program: str) -> str | None:
    trial = run_program([program, *_ISOLATION, "--ro-bind", "/", "/", *_OWN_SYSTEM, "true"])
    return f"bubblewrap cannot start here: {decoded(trial.err).strip()}" if trial.code else None


def prefix(confinement: Confinement) -> tuple[str, ...]:
    """What goes before the step's command."""
    own_tmp = ("--bind", confinement.scratch, "/tmp")
    words = [*_OWN_SYSTEM, *own_tmp, *_mounts(confinement)]
    return (shutil.which("bwrap") or "bwrap", *_ISOLATION, *words, "--")


def _mounts(confinement: Confinement) -> Iterator[str]:
    empty = ["/"]
    for path in sorted(confinement.rules, key=lambda path: len(PurePath(path).parts)):  # deeper ones go on top
        mode = confinement.rules[path]
        if mode in ("read", "write"):
            yield from ("--bind-try" if mode == "write" else "--ro-bind-try", path, path)
        elif mode == "closed" and os.path.isdir(path):
            yield from ("--tmpfs", path)
            empty.append(path)
        elif mode == "closed" and os.path.exists(path) and confinement.mode_of(os.path.dirname(path)) != "closed":
            yield from ("--ro-bind", os.devnull, path)
    for link, target in confinement.links.items():
        is_there = confinement.mode_of(link) != "closed" or os.path.islink(_as_in_scratch(confinement, link))
        if not is_there:
            yield from ("--symlink", target, link)
    for path in empty:  # or a write there would seem to succeed
        yield from ("--remount-ro", path)


def _as_in_scratch(confinement: Confinement, path: str) -> str:
    """Where an earlier step of the job has left what it made in /tmp."""
    return confinement.scratch + path.removeprefix("/tmp") if path.startswith("/tmp/") else ""
