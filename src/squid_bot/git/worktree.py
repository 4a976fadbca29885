"""A folder of files that hangs off the fleet's clone. Nothing in it is trusted, its `.git` file included."""

import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePath

from squid_bot.files import remove_tree
from squid_bot.git.clone import Clone
from squid_bot.git.command import Git


class Worktree:
    def __init__(self, clone: Clone, path: Path) -> None:
        self.clone = clone
        self.path = path
        self.git_dir = clone.path / "worktrees" / path.name

    @property
    def git(self) -> Git:
        options = (f"--git-dir={self.git_dir}", f"--work-tree={self.path}", *self.clone.lfs_options)
        return replace(self.clone.git, cwd=self.path, options=options)

    def exists(self) -> bool:
        return self.path.is_dir() and (self.git_dir / "index").exists()

    def create(self, head: str, tree: str | None = None) -> None:
        """Replaces whatever is at the path with `head` checked out, holding the files of `tree` if given."""
        self.clone.git("worktree", "prune")  # also waits out a command that a killed fleet left writing here
        self.remove()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.clone.git("worktree", "add", "--quiet", "--detach", "--no-checkout", str(self.path), head)
        self.git("read-tree", "--reset", "-u", tree or head, env=self.clone.remote.env)  # it may fetch large files

    def submodules(self) -> dict[str, str]:
        return gitlinks(self.git.entries("ls-files", "--stage", "-z"))

    def snapshot(self, leave_out: Iterable[str] = (), unedited: Iterable[str] = ()) -> str:
        """The tree of the files as they stand. It uses a copy of the index, so a working editor is not disturbed.

        `leave_out` names untracked files and folders, and `unedited` tracked files whose changes do not count.
        """
        # git would look into a submodule's folder, and obey any repository that the editor had put there.
        pathspecs = [".", *(f":(exclude,literal){path}" for path in (*self.submodules(), *unedited))]
        with tempfile.TemporaryDirectory(dir=self.git_dir) as scratch:
            index = {"GIT_INDEX_FILE": str(shutil.copy2(self.git_dir / "index", scratch))}
            self.git("add", "--update", "--", *pathspecs, env=index)
            wanted = self._new_files(pathspecs, set(map(PurePath, leave_out)), index)
            self.git("update-index", "--add", "--replace", "-z", "--stdin", stdin="\0".join([*wanted, ""]), env=index)
            return self.git("write-tree", env=index)

    def _new_files(self, pathspecs: list[str], leave_out: set[PurePath], index: dict[str, str]) -> list[str]:
        """git lists a folder with a `.git` of its own as one entry, unless the index has something inside it."""
        others = self.git("ls-files", "-z", "--others", "--exclude-standard", "--", *pathspecs, env=index).split("\0")
        listed = [name for name in others if name and leave_out.isdisjoint([PurePath(name), *PurePath(name).parents])]
        decoys = [f"{name}.squid-bot-decoy" for name in listed if name.endswith("/")]
        if not decoys:
            return listed
        empty = self.git("hash-object", "-w", "--stdin")
        self.git(
            "update-index", "-z", "--index-info", stdin="".join(f"100644 {empty}\t{d}\0" for d in decoys), env=index
        )
        found = self._new_files(pathspecs, leave_out, index)
        self.git("update-index", "--force-remove", "--", *decoys, env=index)
        return found

    def remove(self) -> None:
        remove_tree(self.git_dir)
        remove_tree(self.path)


def gitlinks(entries: Iterable[str]) -> dict[str, str]:
    """Each submodule's commit by its path, from the output of `ls-files --stage` or `ls-tree`."""
    links = (entry.split("\t", 1) for entry in entries if entry.startswith("160000 "))
    return {path: max(fields.split(), key=len) for fields, path in links}
