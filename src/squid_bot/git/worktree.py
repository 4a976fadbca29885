"""A folder of files that hangs off the fleet's clone. Nothing in it is trusted, its `.git` file included."""

from collections.abc import Iterable
from pathlib import Path

from squid_bot.files import discard, read_if_there, remove_tree
from squid_bot.git.clone import Clone
from squid_bot.git.command import Git
from squid_bot.git.private_repository import PrivateRepository, index_entries
from squid_bot.git.snapshot import take_snapshot

TRASH = "trash"  # beside the worktrees, for what could not be deleted


class Worktree:
    def __init__(self, clone: Clone, path: Path) -> None:
        self.clone = clone
        self.path = path
        self.git_dir = clone.path / "worktrees" / path.name  # the fleet's own record of what it checked out
        self.private = PrivateRepository(clone, self.git_dir / "private.git", path)
        self._index = self.git_dir / "index"

    @property
    def _git(self) -> Git:
        return self.clone.git.in_folder(self.path, self._index).with_settings(self.clone.lfs_settings())

    def exists(self) -> bool:
        return self.path.is_dir() and self._index.exists()

    def create(self, head: str, tree: str | None = None) -> None:
        """Replaces whatever is at the path with `head` checked out, holding the files of `tree` if given."""
        settings = self.clone.conventions().settings()
        self.remove()
        for folder in (self.path, self.git_dir):
            folder.mkdir(parents=True)
        (self.git_dir / "locked").touch()  # or `git gc` would prune the record
        credentials = self.clone.remote.env()  # it may fetch large files
        self._git.with_settings(settings)("read-tree", "--reset", "-u", tree or head, env=credentials)
        self.private.create(head, self._index, settings)

    def submodules(self) -> dict[str, str]:
        """Each submodule's commit by its path."""
        return {path: entry.blob for path, entry in index_entries(self._git).items() if entry.is_gitlink}

    def snapshot(self, leave_out: Iterable[str] = (), unedited: Iterable[str] = ()) -> str:
        """The tree of the files as they stand. A working agent is not disturbed.

        `leave_out` names untracked files and folders, and `unedited` tracked files whose changes do not count.
        """
        has_staged = read_if_there(self.private.path / "index") not in (b"", self._index.read_bytes())
        staged = index_entries(self.private.git) if has_staged else None
        return take_snapshot(self._git, self._index, self.clone.conventions(), staged, leave_out, unedited)

    def remove(self) -> None:
        remove_tree(self.git_dir)
        discard(self.path, self.path.parent / TRASH)
