"""Warnings about the config: what matches nothing, and what would not come back as it went."""

from collections.abc import Iterator
from itertools import zip_longest

from squid_bot.sync.bridge import Bridge, File
from squid_bot.sync.model import OTHER, SIDES, WHERE, Both, Side
from squid_bot.sync.spelling import Translator
from squid_bot.text import listing


def warnings_about(bridge: Bridge) -> list[str]:
    one_way = (warning for file in bridge.files for side in SIDES if (warning := _irreversible(file, side)))
    return [*_ignored_files(bridge), *_missing_mappings(bridge), *_idle_rewrites(bridge), *one_way]


def _ignored_files(bridge: Bridge) -> Iterator[str]:
    for paths in bridge.stray_records:
        side = bridge.ignored[paths]
        yield (
            f"git ignores {paths[side]} {WHERE[side]}, so it is no longer synced, and a pull or a push drops its copy "
            f"from {bridge.state.folder}. If that was ever committed and holds a secret, change the secret"
        )
    unsynced = sorted(bridge.ignored.keys() - bridge.stray_records)
    if names := [paths.local for paths in unsynced]:
        yield f"not synced, as git ignores them on one side: {listing(names)}"


def _missing_mappings(bridge: Bridge) -> Iterator[str]:
    for mapping in bridge.config.files:
        if not bridge.trees.upstream.locate(mapping.path("upstream")).exists():
            yield f"the mapped path {mapping.upstream} does not exist upstream"
        elif all(file.mapping != mapping for file in bridge.files):
            yield f"the mapped path {mapping.upstream} has no file to sync; it is empty, excluded or ignored by git"


def _idle_rewrites(bridge: Bridge) -> Iterator[str]:
    used = {file.paths: Translator(file.rewrites, "upstream").used_on(_text(file, "upstream")) for file in bridge.files}
    for rewrite in bridge.config.rewrites:
        if not any(rewrite.spellings in found for paths, found in used.items() if rewrite.applies_to(paths)):
            scope = f" in {listing(rewrite.files)}" if rewrite.files else ""
            yield f"the rewrite {_name(rewrite.spellings)} matches nothing upstream{scope}"


def _irreversible(file: File, side: Side) -> str | None:
    forth, back = Translator(file.rewrites, side), Translator(file.rewrites, OTHER[side])
    text = _text(file, side)
    lines = zip_longest(text.split(b"\n"), back.text(forth.text(text)).split(b"\n"), fillvalue=b"")
    for number, (line, returned) in enumerate(lines, 1):
        if line != returned:
            culprits = back.used_on(forth.text(line)) or back.used_on(forth.text(text)) or forth.used_on(text)
            return (
                f"the rewrite {listing(map(_name, sorted(culprits)))} would not reverse in {file.paths[side]} "
                f"{WHERE[side]}, line {number}: {_excerpt(line)} would come back as {_excerpt(returned)}"
            )
    return None


def _text(file: File, side: Side) -> bytes:
    version = file.now[side]
    return version.content if version and version.is_text else b""


def _name(rewrite: Both[str]) -> str:
    return f"{rewrite.upstream!r} = {rewrite.local!r}"


def _excerpt(line: bytes) -> str:
    return repr(line.decode(errors="replace").strip()[:100])
