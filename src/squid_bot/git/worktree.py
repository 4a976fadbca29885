"""A folder of files that hangs off the fleet's clone. Nothing in it is trusted, its `.git` file included."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from squid_bot.files import remove_tree
from squid_bot.git.clone import Clone
from squid_bot.git.command import Git
from squid_bot.git.private_repository import PrivateRepository, index_entries
from squid_bot.git.snapshot import take_snapshot


class Worktree:
    def __init__(self, clone: Clone, path: Path) -> None:
        self.clone = clone
        self.path = path
        self.git_dir = clone.path / "worktrees" / path.name  # the fleet's own record of what it checked out
        self.private = PrivateRepository(clone, self.git_dir / "private.git", path)

    @property
    def _git(self) -> Git:
        options = (f"--git-dir={self.git_dir}", f"--work-tree={self.path}", *self.clone.lfs_options)
        return replace(self.clone.git, cwd=self.path, options=options)

    def exists(self) -> bool:
        return self.path.is_dir() and (self.git_dir / "index").exists()

    def create(self, head: str, tree: str | None = None) -> None:
        """Replaces whatever is at the path with `head` checked out, holding the files of `tree` if given."""
        self.clone.git("worktree", "prune")  # also waits out a command that a killed fleet left writing here
        self.remove()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # Locked, or git would prune the record if an agent deleted the folder's `.git` file.
        self.clone.git("worktree", "add", "--quiet", "--detach", "--lock", "--no-checkout", str(self.path), head)
        settings = self.clone.conventions().settings()
        credentials = self.clone.remote.env  # it may fetch large files
        self._git.with_settings(settings)("read-tree", "--reset", "-u", tree or head, env=credentials)
        self.private.create(head, self.git_dir / "index", settings)

    def submodules(self) -> dict[str, str]:
        """Each submodule's commit by its path."""
        return {path: entry.blob for path, entry in index_entries(self._git).items() if entry.is_gitlink}

    def snapshot(self, leave_out: Iterable[str] = (), unedited: Iterable[str] = ()) -> str:
        """The tree of the files as they stand. A working agent is not disturbed.

        `leave_out` names untracked files and folders, and `unedited` tracked files whose changes do not count.
        """
        staged = index_entries(self.private.git) if self.private.exists() else None
        return take_snapshot(self._git, self.git_dir / "index", self.clone.conventions(), staged, leave_out, unedited)

    def remove(self) -> None:
        remove_tree(self.git_dir)
        remove_tree(self.path)
