"""Decides what a pull or a push does to one file, and what is remembered afterwards. It writes nothing.

The three-way merge covers the file's existence, kind, line endings and, by git, its lines.
"""

import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeVar

from squid_bot.git.command import Git
from squid_bot.sync.bridge import File, Record
from squid_bot.sync.config import Respeller, Translator
from squid_bot.sync.sides import OTHER, SIDES, WHERE, Both, Side, Version, fingerprint, lines_of

T = TypeVar("T")
Resolution = Side | Literal["markers"]

_MARKER = re.compile(rb"^(<{7}|>{7}) sync: (upstream|local)\r?$", re.MULTILINE)
_MOST_CONFLICTS = 127  # `git merge-file` exits with their number, or above this on a fault

Action = Literal["none", "record", "create", "update", "delete", "markers", "conflict"]
REMEMBERED_PUSHES = 20


@dataclass(frozen=True)
class MergedFile:
    version: Version | None
    conflicted: bool = False


def merge(
    ours: Version | None, base: Version | None, theirs: Version | None, side: Side, winner: Side | None = None
) -> MergedFile:
    """Makes the change from `base` to `theirs` in `ours`, which is on `side`.

    With no winner, conflicting lines are left between markers; a file that cannot hold markers stays as it is.
    """
    if theirs in (base, ours):
        return MergedFile(ours)
    if ours == base:
        return MergedFile(theirs)
    whole = MergedFile(theirs if winner == OTHER[side] else ours, conflicted=winner is None)
    if ours is None or theirs is None or (base is None and winner):
        return whole
    origin = base or Version(b"", ours.kind)
    versions = (ours, origin, theirs)
    kind = _changed(ours.kind, origin.kind, theirs.kind) if base else ours.kind
    if all(version.is_text for version in versions):
        content, conflicted = _merge_text([version.content for version in versions], side, winner)
        return MergedFile(Version(content, kind), conflicted or base is None)
    # A binary file has no lines to merge, but its content and its mode may change on different sides.
    if len({version.content for version in versions}) < 3 and all(version.kind != "symlink" for version in versions):
        return MergedFile(Version(_changed(ours.content, origin.content, theirs.content), kind)) if base else whole
    return whole


def has_markers(version: Version | None) -> bool:
    return bool(version and version.is_text and _MARKER.search(version.content))


def _changed(ours: T, base: T, theirs: T) -> T:
    return theirs if ours == base else ours


def _merge_text(texts: list[bytes], side: Side, winner: Side | None) -> tuple[bytes, bool]:
    """Line endings are merged apart from the lines, or a file saved with other endings would conflict everywhere."""
    if any(0 < text.count(b"\r\n") < text.count(b"\n") for text in texts):
        return _merge_file(texts, side, winner)
    ours, base, theirs = (b"\r\n" in (text if b"\n" in text else texts[1]) for text in texts)
    merged, conflicted = _merge_file([text.replace(b"\r\n", b"\n") for text in texts], side, winner)
    crlf = _changed(ours, base, theirs) if b"\n" in texts[1] else b"\r\n" in texts[0]
    return merged.replace(b"\n", b"\r\n") if crlf else merged, conflicted


def _merge_file(texts: list[bytes], side: Side, winner: Side | None) -> tuple[bytes, bool]:
    names = [f"sync: {side}", "sync: last synced", f"sync: {OTHER[side]}"]  # git labels its markers with these
    favour = [] if winner is None else ["--ours" if winner == side else "--theirs"]
    with tempfile.TemporaryDirectory() as folder:
        for name, text in zip(names, texts, strict=True):
            Path(folder, name).write_bytes(text)
        result = Git(Path(folder)).attempt("merge-file", *favour, *names)
        if not 0 <= result.returncode <= _MOST_CONFLICTS:
            raise Git(Path(folder)).failure("merge-file", result)
        return Path(folder, names[0]).read_bytes(), result.returncode > 0


@dataclass(frozen=True)
class FileStep:
    file: File
    target: Side
    version: Version | None
    record: Record | None
    conflict: str | None = None

    @property
    def writes(self) -> bool:
        return self.version != self.file.now[self.target]

    @property
    def action(self) -> Action:
        if self.conflict:
            return "conflict"
        if not self.writes:
            return "none" if self.record == self.file.record else "record"
        if has_markers(self.version):
            return "markers"
        return "delete" if self.version is None else "update" if self.file.now[self.target] else "create"


def carry(file: File, source: Side, resolution: Resolution | None = None, accident: str | None = None) -> FileStep:
    """Makes on the other side the change that `source` has had since the last sync."""
    target = OTHER[source]
    winner = None if resolution == "markers" else resolution
    stay = FileStep(file, target, file.now[target], file.record)
    if not has_changed(file, source):
        return stay
    if marked := [side for side in SIDES if has_markers(file.now[side])]:
        return replace(stay, conflict=f"conflict markers are still in the file {WHERE[marked[0]]}; resolve them")
    if accident and not winner:
        return replace(stay, conflict=accident)
    if sides_agree(file):
        return replace(stay, record=_record(file, source, file.now[target], file.now[target]))

    before, after = _translated_change(file, source)
    merged = merge(file.now[target], before, after, target, winner)
    if merged.conflicted and not (resolution and has_markers(merged.version)):
        return replace(stay, conflict=_describe_conflict(file))
    # The target's remembered version takes the same change, so what is left between it and the file is exactly the
    # target's own edits, still to be carried back. Where that conflicts, a standing difference stays one.
    synced = file.synced[target] if file.record else file.now[target]
    reusable = synced == file.now[target] and not merged.conflicted
    remembered = merged if reusable else merge(synced, before, after, target, winner or target)
    version = file.now[target] if accident and winner == target else merged.version
    return FileStep(file, target, version, _record(file, source, remembered.version, version))


def has_changed(file: File, side: Side) -> bool:
    """An edit to the rewrites changes what the upstream says here, so a pull brings it like any other."""
    now = file.now[side]
    if now != file.synced[side]:
        return True
    if side == "local" or file.record is None or file.record.rewrites == file.rewrites:
        return False
    return Translator(file.record.rewrites, side)(now) != Translator(file.rewrites, side)(now)


def sides_agree(file: File) -> bool:
    """Line endings alone are no reason to stop a first sync."""
    translated, local = Translator(file.rewrites, "upstream")(file.now.upstream), file.now.local
    return translated == local or (file.record is None and _with_lf(translated) == _with_lf(local))


def _with_lf(version: Version | None) -> Version | None:
    return Version(version.content.replace(b"\r\n", b"\n"), version.kind) if version and version.is_text else version


def _translated_change(file: File, source: Side) -> tuple[Version | None, Version | None]:
    """The source as last synced and as it is now, both in the target's spelling."""
    earlier = file.record.rewrites if file.record else ()
    # Until a pull applies edited rewrites, the local file may hold the old spellings as well as the new.
    old, new = (earlier, file.rewrites) if source == "upstream" else (file.rewrites + earlier,) * 2
    respell = Respeller(old, source, file.synced)
    return respell(Translator(old, source)(file.synced[source])), respell(Translator(new, source)(file.now[source]))


def _record(file: File, source: Side, on_target: Version | None, written: Version | None) -> Record | None:
    on_source = file.now[source]
    if on_source is None or on_target is None:
        return None
    versions = Both.of(source, on_source, on_target)
    record = file.record or Record(versions, file.rewrites)
    pushed = set(record.pushed_lines)
    if source == "local":
        pushed |= lines_of(written).keys() - lines_of(file.now.upstream).keys()
    record = replace(record, pushed_lines=tuple(sorted(pushed & lines_of(versions.upstream).keys())))
    if source == "upstream":
        replaced_here = file.now.local and file.now.local != written
        before_pull = fingerprint(file.now.local) if replaced_here else None
        before_pushes = tuple(earlier for earlier in record.before_pushes if earlier != fingerprint(on_source))
        return Record(versions, file.rewrites, 0, before_pushes, before_pull, record.pushed_lines)
    replaced = dict.fromkeys([*record.before_pushes, fingerprint(file.now.upstream)])
    for current in (on_target, written):
        replaced.pop(fingerprint(current), None)
    return replace(record, versions=versions, before_pushes=tuple(replaced)[-REMEMBERED_PUSHES:], before_pull=None)


def _describe_conflict(file: File) -> str:
    if file.record is None:
        return "never synced, and the two sides differ"
    for side in SIDES:
        if file.now[side] is None:
            return f"deleted {WHERE[side]}, but has changes of its own {WHERE[OTHER[side]]}"
    if all(version and version.is_text for version in (file.now.upstream, file.now.local)):
        return "both sides changed the same or neighbouring lines"
    return "both sides changed it, and it has no lines to merge"
