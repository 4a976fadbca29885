"""A folder of files that hangs off the fleet's clone. Nothing in it is trusted, its `.git` file included."""

import filecmp
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from squid_bot.files import discard, read_if_there, remove_tree
from squid_bot.git.clone import Clone
from squid_bot.git.command import Git
from squid_bot.git.conventions import Conventions
from squid_bot.git.private_repository import IndexEntry, PrivateRepository, index_entries

TRASH = "trash"  # beside the worktrees, for what could not be deleted


Entries = Mapping[str, IndexEntry]


def take_snapshot(
    git: Git,
    index: Path,
    conventions: Conventions,
    staged: Entries | None,
    leave_out: Iterable[str],
    unedited: Iterable[str],
) -> str:
    """Turns a worktree's files into a tree.

    Content comes from the files alone, through the owner's filters. The agent's index only says which paths to track.
    `index` is as the fleet checked the files out, and `staged` as the agent has them.
    """
    git = git.with_settings(conventions.settings())
    checked_out = index_entries(git)
    staged = checked_out if staged is None else staged
    with tempfile.TemporaryDirectory(dir=index.parent) as scratch:
        # Without this, git would store a file in the clear when its filter failed.
        must_succeed = {f"filter.{name}.required": "true" for name in conventions.cleaning_filters}
        on_a_copy = replace(git, env={**git.env, "GIT_INDEX_FILE": str(shutil.copy2(index, scratch))})
        draft = _Draft(on_a_copy.with_settings(must_succeed), checked_out, staged)
        draft.update_tracked_files(unedited)
        draft.restore_untouched_files(git, Path(scratch, "as-checked-out"))
        draft.add_new_files(set(map(PurePath, leave_out)))
        draft.renormalize()
        return draft.git("write-tree")


class _Draft:
    """A copy of the index, on its way from the files as they were checked out to the files as they stand."""

    def __init__(self, git: Git, checked_out: Entries, staged: Entries) -> None:
        self.git = git
        self._folder = git.cwd
        self._checked_out = checked_out
        self._staged = staged
        self._gitlinks = {path: entry for path, entry in staged.items() if self._is_gitlink(path, entry)}
        # git would look into a submodule's folder, and obey any repository that the agent had put there.
        self._pathspecs = [".", *(f":(exclude,literal){path}" for path in self._gitlinks)]

    def _is_gitlink(self, path: str, entry: IndexEntry) -> bool:
        return entry.is_gitlink and (path in self._checked_out or (self._folder / path / ".git").exists())

    def update_tracked_files(self, unedited: Iterable[str]) -> None:
        self._update_index("--force-remove", self._checked_out.keys() - self._staged.keys())
        self._set_entries(self._gitlinks)
        sparse = [path for path, entry in self._staged.items() if entry.sparse and not self._exists(path)]
        self._update_index("--skip-worktree", {*unedited, *sparse} & self._checked_out.keys() & self._staged.keys())
        if self._checked_out.keys() & self._staged.keys() - self._gitlinks.keys():
            self.git("add", "--update", "--", *self._pathspecs)

    def restore_untouched_files(self, original: Git, scratch: Path) -> None:
        """git calls a file changed if the attributes are newer than its last commit, or its filter adds a salt."""
        changed = [path for path, now in index_entries(self.git).items() if self._has_new_content(path, now)]
        if not changed:
            return
        scratch.mkdir()
        original.in_folder(scratch).attempt("checkout-index", "-z", "--stdin", stdin=_terminated(changed))
        untouched, _, _ = filecmp.cmpfiles(self._folder, scratch, changed, shallow=False)
        self._set_entries({path: self._checked_out[path] for path in untouched})

    def _has_new_content(self, path: str, now: IndexEntry) -> bool:
        before = self._checked_out.get(path, now)
        return now.mode.startswith("100") and before.mode == now.mode and before.blob != now.blob

    def add_new_files(self, leave_out: set[PurePath]) -> None:
        # Those that are ignored count only if the agent added them by force.
        forced = [path for path in self._staged.keys() - self._checked_out.keys() if self._is_file(path)]
        wanted = [path for path in forced if not _is_within(path, leave_out)] + self._untracked_files(leave_out)
        self._update_index("--add --replace", set(wanted))

    def _untracked_files(self, leave_out: set[PurePath]) -> list[str]:
        """git lists a folder with a `.git` of its own as one entry, unless the index has something inside it."""
        others = self.git.entries("ls-files", "-z", "--others", "--exclude-standard", "--", *self._pathspecs)
        listed = [path for path in others if not _is_within(path, leave_out)]
        decoys = [f"{path}.squid-bot-decoy" for path in listed if path.endswith("/")]
        if not decoys:
            return listed
        self._set_entries(dict.fromkeys(decoys, IndexEntry("100644", self.git("hash-object", "-w", "--stdin"))))
        found = self._untracked_files(leave_out)
        self._update_index("--force-remove", decoys)
        return found

    def renormalize(self) -> None:
        """An agent that changes the attributes may stage files under the new ones without touching them."""
        restaged = [path for path, entry in self._staged.items() if entry != self._checked_out.get(path)]
        if any(PurePath(path).name == ".gitattributes" for path in restaged):
            tracked = index_entries(self.git)
            paths = [f":(literal){path}" for path in restaged if path in tracked and self._is_file(path)]
            if paths:
                from_stdin = ("--pathspec-from-file=-", "--pathspec-file-nul")
                self.git("add", "--renormalize", *from_stdin, stdin=_terminated(paths))

    def _exists(self, path: str) -> bool:
        return os.path.lexists(self._folder / path)

    def _is_file(self, path: str) -> bool:
        """Or a link. A path that leads through a link is neither."""
        place = self._folder / path
        is_direct = place.parent.resolve() == self._folder.resolve() / PurePath(path).parent
        return is_direct and (place.is_symlink() or place.is_file())

    def _set_entries(self, entries: Entries) -> None:
        self._update_index("--index-info", [f"{entry.mode} {entry.blob}\t{path}" for path, entry in entries.items()])

    def _update_index(self, options: str, lines: Iterable[str]) -> None:
        if stdin := _terminated(lines):
            source = () if options == "--index-info" else ("--stdin",)
            self.git("update-index", "-z", *options.split(), *source, stdin=stdin)


def _is_within(path: str, places: set[PurePath]) -> bool:
    return not places.isdisjoint([PurePath(path), *PurePath(path).parents])


def _terminated(lines: Iterable[str]) -> str:
    return "".join(f"{line}\0" for line in lines)


@dataclass(frozen=True)
class UsedFiles:
    """What is left of an earlier worktree."""

    folder: Path
    index: Path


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

    def create(self, head: str, tree: str | None = None, used: UsedFiles | None = None) -> None:
        """Replaces whatever is at the path with `head` checked out, holding the files of `tree` if given.

        `used` may hold nothing but files as git wrote them. Its folders are moved here, and git writes the rest.
        """
        settings = self.clone.conventions().settings()
        self.remove()
        for folder in (self.path, self.git_dir):
            folder.mkdir(parents=True)
        (self.git_dir / "locked").touch()  # or `git gc` would prune the record
        credentials = self.clone.remote.env()  # it may fetch large files
        git = self._git.with_settings(settings)
        if used:
            # Its root stays behind, and with that any container or sandbox that was given it.
            for entry in used.folder.iterdir():
                if entry.is_dir() and not entry.is_symlink():
                    entry.rename(self.path / entry.name)
            git = replace(git, env={**git.env, "GIT_INDEX_FILE": str(used.index)})
        git("read-tree", "--reset", "-u", tree or head, env=credentials)
        if used:
            used.index.rename(self._index)  # only now does the worktree exist
        self.private.create(head, self._index, settings)

    def filtered_files(self) -> list[str]:
        """Those that pass through a filter, other than that for large files."""
        git = self._git.with_settings(self.clone.conventions().settings())
        return git.entries("ls-files", "-z", "--", ".", ":(exclude,attr:!filter)", ":(exclude,attr:filter=lfs)")

    def submodules(self) -> dict[str, str]:
        """Each submodule's commit by its path."""
        return {path: entry.blob for path, entry in index_entries(self._git).items() if entry.is_gitlink}

    def snapshot(self, leave_out: Iterable[str] = (), unedited: Iterable[str] = ()) -> str:
        """The tree of the files as they stand. A working agent is not disturbed.

        `leave_out` names untracked files and folders, and `unedited` tracked files whose changes do not count.
        """
        private_git = self.private.git
        has_staged = read_if_there(self.private.path / "index") not in (b"", self._index.read_bytes())
        staged = index_entries(private_git) if has_staged else None
        return take_snapshot(self._git, self._index, self.clone.conventions(), staged, leave_out, unedited)

    def give_up(self, to: UsedFiles) -> None:
        self.path.rename(to.folder)
        self._index.rename(to.index)
        remove_tree(self.git_dir)

    def remove(self) -> None:
        remove_tree(self.git_dir)
        discard(self.path, self.path.parent / TRASH)
