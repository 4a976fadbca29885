"""Gathers the facts about an edit that the push gate judges."""

from collections.abc import Sequence
from functools import cache

from squid_bot.agents.push_gate import LARGEST_FILE, OutgoingFile, findings
from squid_bot.git.changes import Blob, Change, changes_between, contents_of, filters_in
from squid_bot.git.clone import Clone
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
    changes = changes_between(clone, start, tree)
    earlier_blobs = {change.before.blob for change in changes if change.before}
    versions = (version for change in changes if change.after for version in (change.before, change.after))
    contents = contents_of(clone, {it.blob for it in versions if it and not it.is_gitlink and it.size <= LARGEST_READ})
    missed_filters = _missed_filters(clone, start, tree, changes)

    def text_of(version: Blob | None) -> str:
        return contents.get(version.blob, b"").decode(errors="surrogateescape") if version else ""

    def is_a_submodule(change: Change) -> bool:
        return bool(change.before and change.before.is_gitlink) and not (worktree.path / change.path / ".git").exists()

    return [
        OutgoingFile(
            path=change.path,
            size=change.after.size,
            size_before=change.before.size if change.before else 0,
            text=text_of(change.after),
            text_before=text_of(change.before),
            is_new_gitlink=change.after.is_gitlink and not is_a_submodule(change),
            was_moved=change.after.blob in earlier_blobs,
            missed_filter=missed_filters.get(change.path),
        )
        for change in changes
        if change.after
    ]


def _missed_filters(clone: Clone, start: str, tree: str, changes: Sequence[Change]) -> dict[str, str]:
    """Either the edit took the attribute away, or the owner's config does not define the filter."""
    paths = [change.path for change in changes if change.after]
    before, after = filters_in(clone, start, paths), filters_in(clone, tree, paths)
    defined = clone.conventions().cleaning_filters
    removed = {path: name for path, name in before.items() if after.get(path) != name}
    return {**removed, **{path: name for path, name in after.items() if name not in defined}}
