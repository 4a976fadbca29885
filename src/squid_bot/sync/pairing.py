"""Which file on one side is which on the other."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from squid_bot.errors import UsageError
from squid_bot.sync.config import Mapping
from squid_bot.sync.model import SIDES, Both, Side
from squid_bot.sync.tree import Tree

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
