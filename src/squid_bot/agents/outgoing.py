"""Gathers the facts about an edit that the push gate judges."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from squid_bot.agents.push_gate import LARGEST_FILE, OutgoingFile, findings
from squid_bot.git.clone import Clone
from squid_bot.git.objects import Blob, Change
from squid_bot.git.worktree import Worktree
from squid_bot.jobs.handed_over import HandedOver
from squid_bot.redaction import redact

MOST_OBJECTIONS = 20
LARGEST_READ = 10 * LARGEST_FILE  # as much as GitHub takes


def objections_to(
    worktree: Worktree, start: str, tree: str, handed_over: HandedOver, allowed: Sequence[str]
) -> list[str]:
    """Why the difference between these two trees may not be pushed. Empty if it may."""
    clone = worktree.clone
    secrets = handed_over.secrets(clone.conventions().decrypted_files())

    @cache
    def is_public(text: str) -> bool:
        return clone.git.attempt("grep", "--quiet", "--fixed-strings", "-f", "-", start, stdin=text).returncode == 0

    found = findings(_outgoing_files(worktree, start, tree), secrets, allowed, is_public)
    return [redact(str(finding)) for finding in found[:MOST_OBJECTIONS]]


def _outgoing_files(worktree: Worktree, start: str, tree: str) -> list[OutgoingFile]:
    clone = worktree.clone
    changes = clone.changes(start, tree)
    earlier_blobs = {change.before.id for change in changes if change.before}
    missed_filters = _missed_filters(clone, start, tree)

    def text_of(blob: Blob | None) -> str:
        return os.fsdecode(clone.contents(blob.id) or b"") if blob and 0 < clone.size_of(blob) <= LARGEST_READ else ""

    def is_a_submodule(change: Change) -> bool:
        return bool(change.before and change.before.is_gitlink) and not (worktree.path / change.path / ".git").exists()

    return [
        OutgoingFile(
            path=change.path,
            size=clone.size_of(change.after),
            size_before=clone.size_of(change.before),
            text=text_of(change.after),
            text_before=text_of(change.before),
            is_new_gitlink=change.after.is_gitlink and not is_a_submodule(change),
            was_moved=change.after.id in earlier_blobs,
            missed_filter=missed_filters.get(change.path),
        )
        for change in changes
        if change.after
    ]


def _missed_filters(clone: Clone, start: str, tree: str) -> dict[str, str]:
    """Either the edit took the attribute away, or the owner's config does not define the filter."""
    paths = [change.path for change in clone.changes(start, tree) if change.after]
    before, after = _filters_in(clone, start, paths), _filters_in(clone, tree, paths)
    defined = clone.conventions().cleaning_filters
    removed = {path: name for path, name in before.items() if after.get(path) != name}
    return {**removed, **{path: name for path, name in after.items() if name not in defined}}


def _filters_in(clone: Clone, tree: str, paths: Sequence[str]) -> dict[str, str]:
    """The filter that the tree's attributes give to each of these paths that has one."""
    conventions = clone.conventions()
    if not any(b"filter=" in text for text in (conventions.attributes, *clone.attribute_files(tree).values())):
        return {}
    with TemporaryDirectory(dir=clone.path) as scratch:
        git = clone.git.in_folder(Path(scratch), Path(scratch, "index")).with_settings(conventions.settings())
        git("read-tree", tree)
        fields = git("check-attr", "--cached", "-z", "--stdin", "filter", stdin="\0".join([*paths, ""])).split("\0")
    named = zip(fields[::3], fields[2::3], strict=False)
    return {path: name for path, name in named if name not in ("unspecified", "unset", "set", "")}
