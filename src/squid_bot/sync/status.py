"""What `sync` shows: how each file stands, warnings about the config, and differences in git's patch format."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

from squid_bot.git.command import Git
from squid_bot.sync.bridge import Bridge, File
from squid_bot.sync.carry import FileStep, carry, has_changed, sides_agree
from squid_bot.sync.config import Translator
from squid_bot.sync.sides import GIT_MODES, OTHER, SIDES, WHERE, Both, Side, Version
from squid_bot.sync.transfer import likely_accident
from squid_bot.text import listing

IN_SYNC = "in sync"

Snapshot = Mapping[str, Version | None]


@dataclass(frozen=True)
class Standing:
    state: str
    note: str | None = None


def standing(bridge: Bridge, file: File) -> Standing:
    """The note is what would stop a pull or a push, if anything."""
    changed = [side for side in SIDES if has_changed(file, side)]
    if not changed or sides_agree(file) or (len(changed) == 2 and _same_change_on_both(file)):
        return Standing(IN_SYNC, None if sides_agree(file) else "with differences that are not carried")
    conflicts = (carry(file, side, accident=likely_accident(bridge, file, side)).conflict for side in changed)
    state = "changed on both" if len(changed) == 2 else _one_sided(file, changed[0])
    return Standing(state, next(filter(None, conflicts), None))


def _one_sided(file: File, side: Side) -> str:
    verb = "new" if file.record is None else "changed" if file.now[side] else "deleted"
    return f"{verb} {WHERE[side]}"


def _same_change_on_both(file: File) -> bool:
    """As after a patch was applied upstream: a pull would only take note, and leave nothing to push."""
    step = carry(file, "upstream")
    return step.action == "record" and not has_changed(replace(file, record=step.record), "local")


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


def translated_difference(files: Sequence[File]) -> bytes:
    """From the upstream, in this side's paths and spelling, to this side."""
    upstream = {file.paths.local: Translator(file.rewrites, "upstream")(file.now.upstream) for file in files}
    local = {file.paths.local: file.now.local for file in files}
    return _diff(upstream, local, "--src-prefix=upstream/", "--dst-prefix=local/")


def as_committed(bridge: Bridge, file: File) -> File:
    """A file to be pushed, with the upstream's uncommitted edits left out, as they are in a fresh worktree."""
    committed = has_changed(file, "local") and bridge.history.committed(file.paths.upstream)
    return replace(file, now=Both(committed, file.now.local)) if committed else file


def host_patch(bridge: Bridge, steps: Sequence[FileStep]) -> bytes:
    """What a push would write, for `git apply` at the top of the upstream's repository."""
    by_path = {bridge.history.prefix + step.file.paths.upstream: step for step in steps}
    before = {path: step.file.now.upstream for path, step in by_path.items()}
    return _diff(before, {path: step.version for path, step in by_path.items()}, "--binary")


def _diff(before: Snapshot, after: Snapshot, *options: str) -> bytes:
    differing = [path for path in before if before[path] != after[path]]
    with tempfile.TemporaryDirectory() as folder:
        git = Git(Path(folder))
        git("init", "--quiet", "--bare", "--template=")
        trees = [_store(git, {path: snapshot[path] for path in differing}) for snapshot in (before, after)]
        patch = git("diff-tree", "--patch", *options, *trees)
        return f"{patch}\n".encode(errors="surrogateescape") if patch else b""


def _store(git: Git, snapshot: Snapshot) -> str:
    entries = []
    for path, version in snapshot.items():
        if version:
            blob = git("hash-object", "-w", "--stdin", stdin=version.content.decode(errors="surrogateescape"))
            entries.append(f"{GIT_MODES[version.kind]} {blob}\t{path}\0")
    git("read-tree", "--empty")
    git("update-index", "-z", "--index-info", stdin="".join(entries))
    return git("write-tree")
