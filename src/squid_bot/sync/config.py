"""sync.toml: where the upstream is, which files correspond, and how each side spells things."""

import posixpath
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from squid_bot.config.section import Name, Section
from squid_bot.config.source import from_environment, resolve_path
from squid_bot.config.typed_toml import read_typed
from squid_bot.errors import UsageError
from squid_bot.sync.model import SIDES, Both, Side

FILE_NAME = "sync.toml"
UPSTREAM_VARIABLE = "GITGALAXY_ROOT"


class Mapping(Section, frozen=True):
    """A file, or a folder ending in a slash."""

    upstream: Name
    local: Name
    exclude: tuple[Name, ...] = ()

    @property
    def is_folder(self) -> bool:
        return self.upstream.endswith("/")

    def path(self, side: Side) -> str:
        """As a prefix of its files' paths, so the root is empty."""
        return Both(self.upstream, self.local)[side].removeprefix("./")

    def covers(self, side: Side, path: str) -> bool:
        return path.startswith(self.path(side)) if self.is_folder else path == self.path(side)

    def pair(self, side: Side, path: str) -> Both[str] | None:
        """Both paths of a file that this covers, unless it is excluded."""
        rest = path.removeprefix(self.path(side))
        paths = Both(self.path("upstream") + rest, self.path("local") + rest)
        return None if any(self._excludes(side, paths[side]) for side in SIDES) else paths

    def _excludes(self, side: Side, path: str) -> bool:
        """A glob that fits the mapped folder's own path is meant for what is inside it."""
        folder = posixpath.dirname(self.path(side))
        inside = path.removeprefix(f"{folder}/")
        return any(_fits(glob, inside if folder and _fits(glob, folder) else path) for glob in self.exclude)


class Rewrite(Section, frozen=True):
    upstream: str
    local: str
    files: tuple[Name, ...] = ()

    @property
    def spellings(self) -> Both[str]:
        return Both(self.upstream, self.local)

    def applies_to(self, paths: Both[str]) -> bool:
        return not self.files or matches(self.files, paths)


class SyncConfig(Section, frozen=True):
    files: Annotated[tuple[Mapping, ...], Meta(min_length=1)]
    upstream: Name | None = None
    rewrites: tuple[Rewrite, ...] = ()


def matches(patterns: Iterable[str], paths: Both[str]) -> bool:
    """Whether a glob fits a file's name, or a run of its path's parts, on either side."""
    return any(_fits(glob, paths[side]) for glob in patterns for side in SIDES)


def _fits(glob: str, path: str) -> bool:
    return fnmatchcase(f"/{path}/", f"*/{posixpath.normpath(glob).strip('/')}/*")


def find_config(start: Path) -> Path:
    for folder in (start, *start.parents):
        if (folder / FILE_NAME).is_file():
            return folder / FILE_NAME
    raise UsageError(f"no {FILE_NAME} in {start} or above; write one, or name it with --config")


def load_config(path: Path) -> SyncConfig:
    config = read_typed(path, SyncConfig)
    for number, rewrite in enumerate(config.rewrites, 1):
        if not (rewrite.upstream and rewrite.local):
            raise UsageError(f"{path}: rewrite {number} has an empty side, so it would not reverse; give both texts")
    return replace(config, files=tuple(_tidy(mapping, path) for mapping in config.files))


def upstream_root(config: SyncConfig, path: Path, chosen: str | None) -> Path:
    """From the flag, else the environment, else the file."""
    if given := ("--upstream", chosen) if chosen else from_environment(UPSTREAM_VARIABLE):
        origin, root = given[0], resolve_path(given[1], None)
    elif config.upstream:
        origin, root = str(path), resolve_path(config.upstream, str(path))
    else:
        raise UsageError(f"{path}: no upstream; set `upstream`, {UPSTREAM_VARIABLE} or --upstream to its checkout")
    if not Path(root).is_dir():
        raise UsageError(f"{origin}: the upstream {root} is not a folder; check it out there, or correct the path")
    return Path(root).resolve()


def _tidy(mapping: Mapping, origin: Path) -> Mapping:
    if mapping.is_folder != mapping.local.endswith("/"):
        raise UsageError(
            f"{origin}: {mapping.upstream} and {mapping.local} must both end in / (folders), or neither (files)"
        )
    return replace(mapping, upstream=_inside(mapping.upstream, origin), local=_inside(mapping.local, origin))


def _inside(path: str, origin: Path) -> str:
    normal = posixpath.normpath(path)
    if posixpath.isabs(normal) or normal.split("/")[0] == "..":
        raise UsageError(f"{origin}: {path} leaves its root; a mapped path is relative, and stays inside")
    if "\\" in path or "\0" in path:
        raise UsageError(f"{origin}: {path} is not a path here; separate folders with /")
    return normal + "/" * path.endswith("/")
