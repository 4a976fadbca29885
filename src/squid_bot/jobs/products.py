"""A copy of the packages that `setup` installed from main's code, which no job can write and each may be lent.

Only `node_modules` and Python environments are kept: their installers expect to find them there already.
"""

import os
import shutil
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from squid_bot.clock import DAY
from squid_bot.git.inventory import Inventory, fingerprint, take_inventory
from squid_bot.git.objects import Change
from squid_bot.git.spares import scratch_folder, throw_away

MOST_COPIES = 2
FRESH_SECONDS = DAY  # what a registry or the machine offers may change, and no file of the repository shows that
LARGEST_TEXT = 10_000_000
_ABOUT = "about"


class Origin(Struct, frozen=True):
    """What one `setup` depended on, and what it made. Paths are relative to its checkout."""

    tree: str
    place: bytes  # how that checkout's path ends
    folders: frozenset[bytes]  # all that it began with
    opened: frozenset[bytes]
    looked_in: frozenset[bytes]  # folders, where it may have asked for a file that was not there
    products: frozenset[bytes]
    also_made: frozenset[bytes]

    def would_notice(self, change: Change) -> bool:
        path = os.fsencode(change.path)
        is_plain = all(blob.mode.startswith("100") for blob in (change.before, change.after) if blob)
        if path in self.opened or not is_plain or path.endswith(b".gitattributes"):
            return True
        if change.before and change.after and change.before.mode == change.after.mode:
            return False
        while (path := os.path.dirname(path)) not in self.folders:
            pass
        return path in self.looked_in


class _About(Struct, frozen=True):
    origin: Origin
    inventory: Inventory
    naming_the_place: frozenset[bytes]  # such as the scripts of a Python environment


class Unfit(Exception):
    """The products cannot be used in another checkout."""


@dataclass(frozen=True)
class Products:
    folder: Path
    about: _About

    @classmethod
    def at(cls, folder: Path) -> "Products | None":
        with suppress(OSError, msgspec.DecodeError):
            return cls(folder, msgspec.msgpack.decode((folder / _ABOUT).read_bytes(), type=_About))
        return None

    @property
    def id(self) -> str:
        return self.folder.name.partition("-")[0]

    @property
    def origin(self) -> Origin:
        return self.about.origin

    @property
    def is_declined(self) -> bool:
        return (self.folder / "declined").exists()

    def decline(self) -> None:
        """They stay on record, or the next `setup` would be copied again to no purpose."""
        with suppress(OSError):
            (self.folder / "declined").touch()

    def lend(self, root: Path, there: Inventory) -> Inventory:
        """Copies what is not `there` yet. Returns what could serve a further checkout too."""
        lent, place = {}, place_of(root)
        for path, known in self.about.inventory.items():
            if path in there:
                lent[path] = there[path]
                continue
            source, target = bytes(self.folder) + b"/files/" + path, bytes(root) + b"/" + path
            if path in self.about.naming_the_place:
                _copy_renaming(source, target, self.origin.place, place)
            else:
                _copy(source, target, known[0])
                lent[path] = fingerprint(target)
            if fingerprint(source) != known:
                raise Unfit(f"{os.fsdecode(source)} has been changed")
        return lent


class Shelf:
    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder = folder
        self._scratch = scratch

    def made_by(self, recipe: str) -> Iterable[Products]:
        """The newest first."""
        folders = sorted(self._folder.glob(f"*-{recipe}"), reverse=True)
        fresh = (it for it in folders if int(it.name.partition("-")[0]) / 1e9 > time.time() - FRESH_SECONDS)
        return filter(None, map(Products.at, fresh))

    def keep(self, recipe: str, origin: Origin, root: Path, home: bytes) -> None:
        """`home` is how the path of the job's own home ends, which goes with the job."""
        if any(other.origin.tree == origin.tree for other in self.made_by(recipe)):
            return
        with scratch_folder(self._scratch) as draft:
            try:
                about = _copied(origin, root, draft / "files", home)
            except Unfit:
                shutil.rmtree(draft / "files")
                about = _About(origin, {}, frozenset())
                Products(draft, about).decline()
            (draft / _ABOUT).write_bytes(msgspec.msgpack.encode(about))
            self._folder.mkdir(exist_ok=True)
            draft.rename(self._folder / f"{time.time_ns()}-{recipe}")
        for oldest in sorted(self._folder.glob("*"), reverse=True)[MOST_COPIES:]:
            self.throw_away(oldest)

    def throw_away(self, folder: Path) -> None:
        throw_away(folder, self._scratch)


def is_a_product(folder: bytes) -> bool:
    is_one = os.path.basename(folder) == b"node_modules" or os.path.exists(folder + b"/pyvenv.cfg")
    return is_one and stat.S_ISDIR(os.lstat(folder).st_mode)


def place_of(folder: Path) -> bytes:
    """The end of its path, which is the same however a tool spells the beginning."""
    return os.fsencode(f"/{folder.resolve().parent.name}/{folder.name}")


def _copied(origin: Origin, root: Path, copy: Path, home: bytes) -> _About:
    inventory, naming_the_place = {}, set()
    for product in sorted(origin.products):
        os.makedirs(os.path.join(bytes(copy), os.path.dirname(product)), exist_ok=True)
        within = take_inventory(root / os.fsdecode(product))
        for path in (product, *(product + b"/" + name for name in within)):
            source, target = bytes(root) + b"/" + path, bytes(copy) + b"/" + path
            mode = os.lstat(source).st_mode
            if _names_its_place(source, mode, origin.place, home):
                naming_the_place.add(path)
            _copy(source, target, mode)
            inventory[path] = fingerprint(target)
    return _About(origin, inventory, frozenset(naming_the_place))


def _names_its_place(path: bytes, mode: int, place: bytes, home: bytes) -> bool:
    """Raises if it could not be made to work in another place."""
    if stat.S_ISDIR(mode) and mode & stat.S_IRWXU == stat.S_IRWXU:
        return False
    if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
        raise Unfit
    if b"/__pycache__/" in path:  # Python puts the source's present path into what it loads from there
        return False
    found = _words_in(path, (place, home))
    if home in found or (found and not _is_text(path)):
        raise Unfit
    return bool(found)


def _words_in(path: bytes, words: tuple[bytes, ...]) -> set[bytes]:
    if os.path.islink(path):
        return {word for word in words if word in os.readlink(path)}
    found, window = set(), b""
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            window = window[-max(map(len, words)) :] + chunk
            found |= {word for word in words if word in window}
    return found


def _is_text(path: bytes) -> bool:
    if os.path.islink(path):
        return True
    return os.path.getsize(path) <= LARGEST_TEXT and b"\0" not in Path(os.fsdecode(path)).read_bytes()


def _copy(source: bytes, target: bytes, mode: int) -> None:
    if stat.S_ISDIR(mode):
        os.mkdir(target)
        os.chmod(target, stat.S_IMODE(mode))
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def _copy_renaming(source: bytes, target: bytes, old: bytes, new: bytes) -> None:
    if os.path.islink(source):
        os.symlink(os.readlink(source).replace(old, new), target)
        return
    with open(source, "rb") as original, open(target, "xb") as copy:
        copy.write(original.read().replace(old, new))
    shutil.copymode(source, target)
    later = os.path.getmtime(source) + 1  # or Python would take its old compiled form for current
    os.utime(target, (later, later))
