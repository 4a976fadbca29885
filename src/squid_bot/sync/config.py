"""sync.toml: where the upstream is, which files correspond, and how each side spells things."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from squid_bot.config.source import from_environment, resolve_path
from squid_bot.config.typed_toml import Name, Section, read_typed
from squid_bot.errors import UsageError
from squid_bot.sync.sides import OTHER, SIDES, Both, Side, Tree, Version

FILE_NAME = "sync.toml"
UPSTREAM_VARIABLE = "GITGALAXY_ROOT"

_LINE = re.compile(rb"[^\r\n]+")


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
    return normal + ("/" if path.endswith("/") else "")


Pairs = dict[Both[str], Mapping]


def pair_files(mappings: Sequence[Mapping], trees: Both[Tree], remembered: Iterable[Both[str]]) -> Pairs:
    """Every mapped file that either side has, or had at the last sync."""
    pairs: Pairs = {}
    for path in _listed(mappings, trees.upstream, "upstream"):
        pairs |= _pairs_of(mappings, "upstream", path)
    for paths in remembered:
        if mapping := _pairs_of(mappings, "upstream", paths.upstream).get(paths):
            pairs[paths] = mapping
    for path in _listed(mappings, trees.local, "local") - {paths.local for paths in pairs}:
        # Of several folders that feed one, the first takes its new files.
        for paths, mapping in list(_pairs_of(mappings, "local", path).items())[:1]:
            if way_back := _pairs_of(mappings, "upstream", paths.upstream):
                pairs |= {paths: mapping, **way_back}
    _refuse_shared_files(pairs, trees)
    return pairs


def _listed(mappings: Sequence[Mapping], tree: Tree, side: Side) -> set[str]:
    paths: set[str] = set()
    for mapping in mappings:
        path = mapping.path(side)
        place = tree.locate(path)
        if place.exists() and place.is_dir() != mapping.is_folder:
            kind, fix = ("a folder", "end") if place.is_dir() else ("a file", "do not end")
            raise UsageError(f"{place} is {kind}; {fix} its mapping's paths with /")
        paths.update(tree.files_under(path) if mapping.is_folder else [path])
    return paths


def _pairs_of(mappings: Sequence[Mapping], side: Side, path: str) -> Pairs:
    """By the mappings that name the path most exactly."""
    covering = [mapping for mapping in mappings if mapping.covers(side, path)]
    longest = max((len(mapping.path(side)) for mapping in covering), default=0)
    closest = [mapping for mapping in covering if len(mapping.path(side)) == longest]
    return {paths: mapping for mapping in closest if (paths := mapping.pair(side, path))}


def _refuse_shared_files(pairs: Pairs, trees: Both[Tree]) -> None:
    owners: dict[Path, Both[str]] = {}
    for paths in sorted(pairs):
        for side in SIDES:
            place = trees[side].locate(paths[side])
            if (rival := owners.get(place)) == paths:
                raise UsageError(f"{place} is mapped to itself; point `upstream` at the other repository")
            if rival:
                raise UsageError(
                    f"two sources for one target, {place}: {rival.upstream} = {rival.local} and "
                    f"{paths.upstream} = {paths.local}; map one elsewhere, or `exclude` it"
                )
            owners[place] = paths


class Translator:
    """Literal replacements in one pass, so that none sees another's output. The longest match wins, then the first."""

    def __init__(self, rewrites: Iterable[Both[str]], source: Side) -> None:
        self._rules: dict[bytes, tuple[bytes, Both[str]]] = {}
        for rewrite in rewrites:
            for ending in ("\n", "\r\n"):
                old, new = (rewrite[side].replace("\n", ending).encode() for side in (source, OTHER[source]))
                self._rules.setdefault(old, (new, rewrite))
        texts = sorted(self._rules, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, texts)) or b"(?!)")

    def __call__(self, version: Version | None) -> Version | None:
        return Version(self.text(version.content), version.kind) if version and version.is_text else version

    def text(self, content: bytes) -> bytes:
        return self._pattern.sub(lambda match: self._rules[match[0]][0], content)

    def used_on(self, content: bytes) -> set[Both[str]]:
        return {self._rules[found][1] for found in self._pattern.findall(content)}


class Respeller:
    """Gives translated lines the spelling that the target really has.

    Where a rewrite does not reverse, a line that nobody touched translates into something the target never said.
    A merge would take that for an edit, and conflict with a change beside it.
    """

    def __init__(self, rewrites: Iterable[Both[str]], source: Side, synced: Both[Version | None]) -> None:
        forth, back = Translator(rewrites, source), Translator(rewrites, OTHER[source])
        sources, targets = _lines(synced[source]), _lines(synced[OTHER[source]])
        origins = {back.text(line): line for line in sorted(targets)}
        self._real = {
            translated: origins[line]
            for line in sorted(sources & origins.keys())
            if (translated := forth.text(line)) not in targets
        }

    def __call__(self, version: Version | None) -> Version | None:
        if not (self._real and version and version.is_text):
            return version
        return Version(_LINE.sub(lambda line: self._real.get(line[0], line[0]), version.content), version.kind)


def _lines(version: Version | None) -> set[bytes]:
    return set(_LINE.findall(version.content)) if version and version.is_text else set()
