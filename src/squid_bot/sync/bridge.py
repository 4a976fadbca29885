"""Reads the config, both sides and the state. Bad input is refused here, before anything is written."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from squid_bot.errors import UsageError
from squid_bot.sync.config import Mapping, load_config, upstream_root
from squid_bot.sync.history import UpstreamHistory
from squid_bot.sync.model import SIDES, Both, Side, Version
from squid_bot.sync.pairing import Pairs, pair_files
from squid_bot.sync.state import Record, State
from squid_bot.sync.tree import Tree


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
