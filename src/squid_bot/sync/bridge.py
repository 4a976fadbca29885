"""Reads the config, both sides and the state. Bad input is refused here, before anything is written.

The state is what each file was on both sides when it was last synced. It is a folder beside the config, to be committed
with the files that it describes, so a clone, a branch and a revert all have the state that fits them. A file has a
record of its own, so teammates who sync different files do not conflict. Contents are compressed, which also keeps
formatters and line-ending conversion away from them.
"""

import hashlib
import os
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, unquote

import msgspec

from squid_bot.errors import UsageError
from squid_bot.sync.config import Mapping, Pairs, load_config, pair_files, upstream_root
from squid_bot.sync.sides import SIDES, Both, Side, Tree, UpstreamHistory, Version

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


@dataclass(frozen=True)
class File:
    """A mapped file, now and as last synced."""

    paths: Both[str]
    mapping: Mapping
    rewrites: tuple[Both[str], ...]
    now: Both[Version | None]
    record: Record | None

    @property
    def synced(self) -> Both[Version | None]:
        return Both(self.record.versions.upstream, self.record.versions.local) if self.record else Both(None, None)


class Bridge:
    def __init__(self, config_path: Path, upstream: str | None = None) -> None:
        self.config_path = config_path.absolute().parent.resolve() / config_path.name
        self.config = load_config(self.config_path)
        root = upstream_root(self.config, self.config_path, upstream)
        self.trees = Both(Tree(root), Tree(self.config_path.parent))
        self.state = State(self.trees.local, self.config_path)
        self.history = UpstreamHistory(self.trees.upstream)

    @cached_property
    def files(self) -> list[File]:
        wanted = (paths for paths in self._pairs if paths not in self.ignored and not self._is_own(paths.local))
        mapped = sorted(wanted, key=lambda paths: paths.local)
        files = [self._read(paths, self._pairs[paths], self._records.get(paths)) for paths in mapped]
        return [file for file in files if file.record or file.now != Both(None, None)]

    @cached_property
    def ignored(self) -> dict[Both[str], Side]:
        """Files that git would not track on some side, such as secrets. They stay out of the committed state."""
        pairs: Collection[Both[str]] = {*self._pairs, *self._records}
        found = {side: self.trees[side].ignored(paths[side] for paths in pairs) for side in SIDES}
        return {paths: side for side in SIDES for paths in pairs if paths[side] in found[side]}

    @property
    def stray_records(self) -> list[Both[str]]:
        """Those of ignored files. The next pull or push drops them."""
        return sorted(self.ignored.keys() & self._records.keys())

    @cached_property
    def _records(self) -> dict[Both[str], Record]:
        return self.state.load()

    @cached_property
    def _pairs(self) -> Pairs:
        return pair_files(self.config.files, self.trees, self._records)

    def select(self, places: Sequence[Path]) -> list[File]:
        """The files at or under these places, on either side. With none, all."""
        for place in places:
            if not any(self._is_under(file, place) for file in self.files):
                raise UsageError(f"{place} is not a mapped file, nor a folder that holds one; see `sync status`")
        return [file for file in self.files if not places or any(self._is_under(file, place) for place in places)]

    def _is_under(self, file: File, place: Path) -> bool:
        real = place.resolve() if place.is_dir() else place.parent.resolve() / place.name
        return any(self.trees[side].locate(file.paths[side]).is_relative_to(real) for side in SIDES)

    def _is_own(self, path: str) -> bool:
        return path == self.config_path.name or path.startswith(self.state.folder)

    def _read(self, paths: Both[str], mapping: Mapping, record: Record | None) -> File:
        rewrites = tuple(rewrite.spellings for rewrite in self.config.rewrites if rewrite.applies_to(paths))
        now = Both(*(self.trees[side].read(paths[side]) for side in SIDES))
        return File(paths, mapping, rewrites, now, record)
