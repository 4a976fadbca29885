"""A three-way merge of one file: its existence, kind, line endings and, by git, its lines."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from squid_bot.git.command import Git
from squid_bot.sync.model import OTHER, Side, Version

T = TypeVar("T")
Resolution = Side | Literal["markers"]

_MARKER = re.compile(rb"^(<{7}|>{7}) sync: (upstream|local)\r?$", re.MULTILINE)
_MOST_CONFLICTS = 127  # `git merge-file` exits with their number, or above this on a fault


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
