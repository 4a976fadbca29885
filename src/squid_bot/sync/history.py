"""What the upstream has committed. A plain folder has committed nothing."""

import os
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from squid_bot.sync.model import GIT_MODES, Version
from squid_bot.sync.tree import Tree

MOST_STRAYS = 10
_KINDS = {mode: kind for kind, mode in GIT_MODES.items()}


class UpstreamHistory:
    def __init__(self, tree: Tree) -> None:
        self.git = tree.git

    @cached_property
    def date(self) -> int:
        """Of the commit that is checked out. Unlike ancestry, dates still compare after a squash or a rebase."""
        return int(self.git.maybe("log", "-1", "--no-show-signature", "--format=%ct") or 0)

    @cached_property
    def prefix(self) -> str:
        """The upstream root's path within its repository."""
        return self.git.maybe("rev-parse", "--show-prefix") or ""

    def has_held(self, path: str, version: Version, since: int) -> bool:
        text = version.content.decode(errors="surrogateescape")
        blob = self.git("hash-object", "--stdin", f"--path={path}", stdin=text)
        return bool(self.git.maybe("log", "-1", f"--max-age={since}", f"--find-object={blob}", "--", path))

    def has_had_line(self, path: str, line: bytes, anywhere: bool = False) -> bool:
        """On the branch that is checked out, or with `anywhere` in any commit that git still knows."""
        commits = ("--all", "--reflog") if anywhere else ("HEAD",)
        return bool(self.git.maybe("log", "-1", "--format=%H", f"-S{os.fsdecode(line[:1000])}", *commits, "--", path))

    def changes_elsewhere(self, path: str) -> Iterator[tuple[Version, Version]]:
        """The file before and after each branch that changed it and is not part of the checked-out one."""
        commits = self.git.maybe("rev-list", f"--max-count={MOST_STRAYS}", "--all", "--reflog", "^HEAD", "--", path)
        for commit in (commits or "").split():
            fork = self.git.maybe("merge-base", "HEAD", commit)
            before, after = fork and self.committed(path, fork), self.committed(path, commit)
            if before and after and before != after:
                yield before, after

    def is_clean(self, path: str) -> bool:
        return not self.git("--no-optional-locks", "status", "--porcelain", "--", path)

    def committed(self, path: str, commit: str = "HEAD") -> Version | None:
        """The file as a fresh worktree would have it."""
        entry = self.git.maybe("ls-tree", "-z", commit, "--", path) or ""
        if not (kind := _KINDS.get(entry.partition(" ")[0])):
            return None
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
            self.git("read-tree", commit, env=index)
            self.git("checkout-index", f"--prefix={folder}/files/", "--", path, env=index)
            place = Path(folder, "files", self.prefix, path)
            return Version(os.fsencode(os.readlink(place)) if kind == "symlink" else place.read_bytes(), kind)
