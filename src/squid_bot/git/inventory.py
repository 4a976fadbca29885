"""What a folder held before any job had it, so that all that a job did there can be found and deleted.

No content is read. Every change to a file moves its ctime, which no call can set back.
"""

import mmap
import os
import stat
import tempfile
import time
import zlib
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from squid_bot.files import remove_tree

TICK_SECONDS = 0.02  # after which a change gets a later ctime
_USABLE = os.R_OK | os.W_OK | os.X_OK

Fingerprint = tuple[int, int, int, int, int]  # the mode comes first
Inventory = dict[bytes, Fingerprint]  # by relative path; a folder comes before what it holds


def fingerprint(path: bytes) -> Fingerprint:
    """A folder's times move with each file made in it, so they are left out."""
    facts = os.lstat(path)
    if stat.S_ISDIR(facts.st_mode):
        return facts.st_mode, facts.st_ino, facts.st_uid, facts.st_gid, _extended_attributes(path)
    return facts.st_mode, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns


def _extended_attributes(path: bytes) -> int:
    with suppress(OSError):
        return zlib.crc32(repr({name: os.getxattr(path, name) for name in os.listxattr(path)}).encode())
    return 0


def walk(root: Path, enters: Callable[[bytes], bool]) -> Iterator[tuple[bytes, "os.DirEntry[bytes]"]]:
    """Each entry with its relative path. No link is followed, and a folder is entered only after it was yielded."""
    ahead = [b""]
    while ahead:
        prefix = ahead.pop()
        for entry in list(os.scandir(bytes(root) + b"/" + prefix)):
            path = prefix + entry.name
            is_folder = entry.is_dir(follow_symlinks=False)
            yield path, entry
            if is_folder and enters(path):
                ahead.append(path + b"/")


def take_inventory(root: Path, apart_from: frozenset[bytes] = frozenset()) -> Inventory:
    entries = walk(root, lambda folder: folder not in apart_from)
    return {path: fingerprint(entry.path) for path, entry in entries if path not in apart_from}


def scrub(root: Path, inventory: Inventory) -> Inventory:
    """Deletes all that is not as the inventory has it, and the folders that this empties. Returns what is left."""
    left: Inventory = {}
    for path, entry in walk(root, left.__contains__):
        if path in inventory and inventory[path] == fingerprint(entry.path):
            left[path] = inventory[path]
        else:
            _delete(entry)
    occupied = set()
    for path in reversed(list(left)):
        if stat.S_ISDIR(left[path][0]) and path not in occupied:
            os.rmdir(os.path.join(bytes(root), path))
            del left[path]
        else:
            occupied.add(path.rpartition(b"/")[0])
    return left


def delete_new(root: Path, known: Container[bytes]) -> None:
    """Goes by names alone, which is quicker."""
    for path, entry in walk(root, known.__contains__):
        if path not in known or (entry.is_dir(follow_symlinks=False) and not os.access(entry.path, _USABLE)):
            _delete(entry)


def _delete(entry: "os.DirEntry[bytes]") -> None:
    if entry.is_dir(follow_symlinks=False):
        os.chmod(entry.path, 0o700)
        remove_tree(Path(os.fsdecode(entry.path)))
    else:
        os.unlink(entry.path)


@cache
def shows_every_change(folder: Path) -> bool:
    """Some file systems keep coarse times, and tmpfs overlooks a write through a mapping that was read first."""
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        file.write(b"a")
        before = os.fstat(file.fileno()).st_ctime_ns
        time.sleep(TICK_SECONDS)
        with mmap.mmap(file.fileno(), 1) as mapped:
            mapped[0] += 1
        after = os.fstat(file.fileno()).st_ctime_ns
    return after != before and after % 1_000_000_000 != 0
