"""What each file was on both sides when it was last synced.

It is a folder beside the config, to be committed with the files that it describes, so a clone, a branch and a revert
all have the state that fits them. A file has a record of its own, so teammates who sync different files do not
conflict. Contents are compressed, which also keeps formatters and line-ending conversion away from them.
"""

import hashlib
import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, unquote

import msgspec

from squid_bot.errors import UsageError
from squid_bot.sync.model import SIDES, Both, Version
from squid_bot.sync.tree import Tree

FORMAT = 1


@dataclass(frozen=True)
class Record:
    """The two versions may differ by more than the rewrites. That difference is never carried."""

    versions: Both[Version]
    rewrites: tuple[Both[str], ...]
    upstream_date: int = 0  # of the commit that the upstream had checked out
    before_pushes: tuple[str, ...] = ()  # fingerprints of what pushes have replaced
    before_pull: str | None = None  # the same for what the last pull replaced, until the next push
    pushed_lines: tuple[str, ...] = ()  # fingerprints of the upstream's lines that came from here


class _Header(msgspec.Struct):
    format: int


class _Stored(_Header):
    paths: Both[str]  # percent-encoded, because a file's name need not be UTF-8
    record: Record


class State:
    def __init__(self, tree: Tree, config_path: Path) -> None:
        self.tree = tree
        self.folder = f".{config_path.stem}-state/"

    def load(self) -> dict[Both[str], Record]:
        return dict(map(_read, sorted(self.tree.locate(self.folder).glob("*.json"))))

    def save(self, paths: Both[str], record: Record | None) -> None:
        digest = hashlib.sha256(os.fsencode(f"{paths.upstream}\0{paths.local}")).hexdigest()[:16]
        name = f"{self.folder}{_quoted(Path(paths.local).name)[:80].lstrip('.')}-{digest}.json"
        if record is None:
            self.tree.locate(name).unlink(missing_ok=True)
            return
        stored = _Stored(FORMAT, Both(_quoted(paths.upstream), _quoted(paths.local)), _converted(record, zlib.compress))
        self.tree.write(name, Version(msgspec.json.format(msgspec.json.encode(stored)) + b"\n"))


def _read(path: Path) -> tuple[Both[str], Record]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        if msgspec.json.decode(text, type=_Header).format > FORMAT:
            raise UsageError(f"{path} was written by a later squid-bot; upgrade this one")
        stored = msgspec.json.decode(text, type=_Stored)
        paths = Both(*(unquote(stored.paths[side], errors="surrogateescape") for side in SIDES))
        return paths, _converted(stored.record, zlib.decompress)
    except (msgspec.DecodeError, UnicodeDecodeError, zlib.error) as error:
        raise UsageError(
            f"{path} is damaged ({error}); restore it with git, or delete it to sync that file as for the first time"
        ) from None


def _quoted(path: str) -> str:
    return quote(path, errors="surrogateescape")


def _converted(record: Record, convert: Callable[[bytes], bytes]) -> Record:
    versions = (record.versions[side] for side in SIDES)
    return replace(record, versions=Both(*(Version(convert(version.content), version.kind) for version in versions)))
