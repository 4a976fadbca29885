"""Checkouts that jobs have finished with, kept so that git has only the differences to write for the next.

A spare is a folder with the files, the fleet's index of them and their inventory. It changes hands by a rename, and is
held against its inventory when it is taken, so one that a kill left half done is only less complete.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from squid_bot.files import remove_tree, write_atomically
from squid_bot.git.inventory import TICK_SECONDS, Inventory, delete_new, scrub
from squid_bot.git.worktree import UsedFiles, Worktree

MOST_SPARES = 4
NO_PRODUCTS = "none"
_CONTENTS = "inventory"


class Contents(Struct, frozen=True):
    """Of a worktree, before any job had it."""

    conversions: str  # stands for all that decides how git writes a file
    tracked: Inventory
    products: str  # names the products of `setup` that it was lent
    lent: Inventory


@dataclass(frozen=True)
class Spare:
    used: UsedFiles
    lent: Inventory  # what is left of the products


class Spares:
    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder = folder
        self._scratch = scratch

    def is_empty(self) -> bool:
        return not any(self._folder.glob("*"))

    def enrol(self, worktree: Worktree, contents: Contents) -> None:
        """Lets it become a spare later. The inventory lies where no job can write."""
        write_atomically(worktree.git_dir / _CONTENTS, msgspec.msgpack.encode(contents))
        time.sleep(TICK_SECONDS)

    def put(self, worktree: Worktree) -> None:
        """Removes the worktree, and keeps the files that it began with."""
        if (worktree.git_dir / _CONTENTS).exists() and not worktree.path.is_symlink() and not _is_held(worktree.path):
            with suppress(OSError, msgspec.DecodeError), scratch_folder(self._scratch) as spare:
                (worktree.git_dir / _CONTENTS).rename(spare / _CONTENTS)
                worktree.give_up(_files_in(spare))
                contents = _contents_of(spare)
                delete_new(_files_in(spare).folder, contents.tracked | contents.lent)  # such as copied secrets
                self._folder.mkdir(exist_ok=True)
                spare.rename(self._folder / f"{time.time_ns()}-{contents.conversions}-{contents.products}")
                for oldest in self._newest_first()[MOST_SPARES:]:
                    throw_away(oldest, self._scratch)
        worktree.remove()

    @contextmanager
    def take(self, conversions: str, products: str) -> Iterator[Spare | None]:
        """One without products is never taken from one with them, which the next job would have to copy again."""
        suited = [it for ending in (products, NO_PRODUCTS) for it in self._newest_first(f"*-{conversions}-{ending}")]
        with scratch_folder(self._scratch) as scratch:
            spares = (_claimed(it, scratch / str(position), products) for position, it in enumerate(suited))
            yield next(filter(None, spares), None)

    def _newest_first(self, pattern: str = "*") -> list[Path]:
        return sorted(self._folder.glob(pattern), reverse=True)


def _claimed(found: Path, spare: Path, products: str) -> Spare | None:
    """None if another job was quicker, or it is damaged."""
    try:
        found.rename(spare)
        contents = _contents_of(spare)
        lent = contents.lent if contents.products == products else {}
        left = scrub(_files_in(spare).folder, contents.tracked | lent)
    except (OSError, msgspec.DecodeError):
        return None
    return Spare(_files_in(spare), {path: left[path] for path in lent if path in left})


def _files_in(spare: Path) -> UsedFiles:
    return UsedFiles(spare / "files", spare / "index")


def _contents_of(spare: Path) -> Contents:
    return msgspec.msgpack.decode((spare / _CONTENTS).read_bytes(), type=Contents)


def _is_held(folder: Path) -> bool:
    """By a process such as the owner's shell, which would follow the files into the next job's worktree."""
    inside = os.path.join(folder.resolve(), "")
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            for link in ("cwd", *(f"fd/{number}" for number in os.listdir(f"/proc/{process}/fd"))):
                with suppress(OSError):
                    if os.path.join(os.readlink(f"/proc/{process}/{link}"), "").startswith(inside):
                        return True
    return False


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """The chores clear away one that a kill left, or that cannot be deleted now."""
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=parent))
    try:
        yield folder
    finally:
        with suppress(OSError):
            remove_tree(folder)


def throw_away(folder: Path, scratch: Path) -> None:
    """It loses its name first, so that nobody takes what is half deleted."""
    with suppress(FileNotFoundError), scratch_folder(scratch) as bin_:
        folder.rename(bin_ / folder.name)
