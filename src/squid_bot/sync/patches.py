"""Differences in git's patch format, written by git."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from squid_bot.git.command import Git
from squid_bot.sync.bridge import Bridge, File
from squid_bot.sync.carry import FileStep, has_changed
from squid_bot.sync.model import GIT_MODES, Both, Version
from squid_bot.sync.spelling import Translator

Snapshot = Mapping[str, Version | None]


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
