"""The fleet's own bare clone: every fetch, merge, commit and push happens here."""

import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from squid_bot.errors import ServiceError, UsageError
from squid_bot.files import locked, write_atomically
from squid_bot.git import command
from squid_bot.git.checkout import Identity
from squid_bot.git.command import Git, GitError, require_recent_git
from squid_bot.git.conventions import Conventions
from squid_bot.git.objects import Blob, Objects
from squid_bot.text import clean

# What running a Python project leaves behind, whether or not its .gitignore says so.
ALWAYS_IGNORED = b"__pycache__/\n*.pyc\n"
_CONFLICT_MARKER = re.compile(rb"^(<{7}|>{7})( |\r?$)", re.MULTILINE)
_OUTAGE = re.compile(
    r"Could not resolve|Failed to connect|Couldn't connect|Connection (refused|timed out|reset)|Network is unreachable"
    r"|returned error: (5\d\d|429)|hung up unexpectedly|early EOF|Empty reply|did not finish in"
    r"|RPC failed; (HTTP (5\d\d|429)|curl)|expected flush after|unexpected disconnect|Recv failure|Send failure"
)
READ_ATTEMPTS = 3
DELETE_ATTEMPTS = 3  # a remote also refuses while another deletion holds its lock
QUICK_SECONDS = 30
LARGEST_TEXT = 100 << 20

MOST_REMEMBERED = 256


class Unreachable(ServiceError):
    """The remote did not answer. What was asked of it may have been done all the same."""


@dataclass(frozen=True)
class Remote:
    """The repository that the forge serves."""

    url: str
    env: Callable[[], Mapping[str, str]] = dict  # credentials as they are now. They stay out of files and commands
    object_format: str = "sha1"
    tips: Callable[[], Mapping[str, str]] | None = None  # of its branches, where there is a quicker way than to ask git


@dataclass(frozen=True)
class Merged:
    tree: str  # holds markers in the files that conflict
    conflicts: tuple[str, ...]


def lock_of(clone_path: Path) -> Path:
    return clone_path.with_suffix(".lock")


class Clone(Objects):
    """Safe to share between threads."""

    def __init__(self, path: Path, remote: Remote, identity: Identity, owner_root: Path | None = None) -> None:
        super().__init__()
        self.path = path
        self.remote = remote
        self.identity = identity
        self.merge = lru_cache(maxsize=1024)(self._merge)
        self._owner_root = owner_root
        self._first_fetch = threading.Lock()
        self._tracked: dict[str, str] = {}
        self._git = Git(path, (f"--git-dir={path}",), lock_of(path), identity.as_environment())

    @property
    def git(self) -> Git:
        """Makes the clone on first use."""
        require_recent_git()
        if not (exclude := self.path / "info" / "exclude").exists():
            with locked(self.path.with_suffix(".making")):
                exclude.parent.mkdir(parents=True, exist_ok=True)
                if not exclude.exists():
                    self._git("init", "-q", "--bare", "--template=", f"--object-format={self.remote.object_format}")
                    write_atomically(exclude, ALWAYS_IGNORED)
        return self._git

    def conventions(self) -> Conventions:
        """The owner's, as they are now. The clone takes on their files, and each command must be given the settings."""
        conventions = Conventions.of(self._owner_root) if self._owner_root else Conventions()
        files = {"exclude": ALWAYS_IGNORED + conventions.excludes, "attributes": conventions.attributes}
        for name, content in files.items():
            path = self.git.cwd / "info" / name
            if not path.exists() or path.read_bytes() != content:
                write_atomically(path, content)
        return conventions

    # The remote

    def remote_tip(self, branch: str) -> str | None:
        if self.remote.tips:
            return self.remote.tips().get(branch)
        found = self._read_remote("ls-remote", "--", self.remote.url, f"refs/heads/{branch}")
        return found.split()[0] if found else None

    def remote_refs(self, pattern: str) -> list[str]:
        listed = self._read_remote("ls-remote", "--", self.remote.url, pattern)
        return [line.split()[1] for line in listed.splitlines()]

    def fetch(self, branch: str) -> str:
        """The branch's tip on the remote, now present here."""
        if (tip := self.remote_tip(branch)) is None:
            raise GitError(f"the repository has no branch {branch}")
        self.bring(tip)
        return tip

    def bring(self, commit: str) -> None:
        """Fetches a commit by its id, which reaches a fork's too."""
        try:
            with self._first_fetch if self._is_empty else nullcontext():
                if not self.has(commit):  # into one of a few refs, since two fetches into the same one collide
                    self.fetch_ref(commit, f"refs/squid/fetched-{commit[0]}")
        except GitError:
            if not self.has(commit):
                raise

    def fetch_ref(self, remote_ref: str, local_ref: str) -> None:
        options = ("--quiet", "--update-shallow", "--no-write-fetch-head", "--no-recurse-submodules")
        self._read_remote("fetch", *options, "--", self.remote.url, f"+{remote_ref}:{local_ref}")

    def fetch_from(self, checkout: Path, commit: str, ref: str) -> None:
        """From a repository on this box, which need not be the forge's."""
        options = ("--quiet", "--update-shallow", "--no-write-fetch-head", "--no-recurse-submodules", "--no-tags")
        self.git("fetch", *options, "--", str(checkout), f"+{commit}:{ref}")

    def track(self, branch: str, tip: str) -> None:
        """Makes `origin/BRANCH` name this commit, for agents and checks. Only the reading does so."""
        if self._tracked.get(branch) != tip:
            self.bring(tip)
            self.keep(f"refs/remotes/origin/{branch}", tip)
            self._tracked[branch] = tip

    def is_tracked_tip(self, commit: str) -> bool:
        return commit in list(self._tracked.values())

    def push(self, commit: str, branch: str, replacing: str | None = None) -> None:
        """Not forced, so nobody's commits can be overwritten, other than the head that it is `replacing`."""
        self._push_large_files(commit)
        self._push(commit, f"refs/heads/{branch}", replacing)

    def push_ref(self, commit: str, ref: str) -> None:
        """Sets a ref that is the fleet's alone, and no branch."""
        self._push_large_files(commit)
        self._push(f"+{commit}", ref)

    def delete_remote_branch(self, branch: str, tip: str) -> None:
        """Only if it still stands at `tip`. It also stays if it is checked out, or the repository's rules say so."""
        for _ in range(DELETE_ATTEMPTS):
            with suppress(GitError):
                if self.remote_tip(branch) == tip:
                    self._push("", f"refs/heads/{branch}", tip)
                return

    def delete_remote_refs(self, refs: Sequence[str]) -> None:
        if refs:
            self._remotely("push", "--quiet", "--delete", "--", self.remote.url, *refs)

    def _push_large_files(self, commit: str) -> None:
        """git-lfs would do this in a hook, and hooks are off."""
        if self.lfs_settings() and any(b"filter=lfs" in text for text in self.attribute_files(commit).values()):
            self._remotely("lfs", "push", "origin", commit)

    def _push(self, source: str, ref: str, expected: str | None = None) -> None:
        lease = [f"--force-with-lease={ref}:{expected}"] if expected else []
        self._remotely("push", "--quiet", "--no-follow-tags", *lease, "--", self.remote.url, f"{source}:{ref}")

    def _read_remote(self, *arguments: str) -> str:
        """A read that fails quickly is repeated. A write never is."""
        began = time.monotonic()
        for _ in range(READ_ATTEMPTS - 1):
            try:
                return self._remotely(*arguments)
            except Unreachable as error:
                if time.monotonic() - began > QUICK_SECONDS or "did not finish" in str(error):
                    raise
        return self._remotely(*arguments)

    @property
    def _is_empty(self) -> bool:
        """Then the next fetch brings the whole history, which takes long and should happen once."""
        return not any(self.git.cwd.glob("objects/pack/*.pack"))

    def _remotely(self, *arguments: str) -> str:
        seconds = command.WHOLE_TREE_SECONDS if self._is_empty and arguments[0] == "fetch" else command.REMOTE_SECONDS
        # A pack arrives whole, so no other thread sees a commit before its files.
        git = replace(self.git, lock=None, seconds=seconds).with_settings(
            {"fetch.unpackLimit": "1", **self.lfs_settings()}
        )
        try:
            return git(*arguments, env=self.remote.env())
        except GitError as error:
            if "promisor remote" in error.stderr:
                raise UsageError(
                    f"{self.remote.url} is a partial clone, and git cannot fetch the files that it lacks; "
                    "make its origin reachable, or clone it again without --filter"
                ) from None
            if _OUTAGE.search(str(error)):
                raise Unreachable(f"cannot reach the repository: {error}") from None
            raise

    def lfs_settings(self) -> dict[str, str]:
        """Makes git convert between pointers and large files, whether or not the owner set that up globally."""
        if not shutil.which("git-lfs"):
            return {}
        url = Path(self.remote.url).as_uri() if self.remote.url.startswith("/") else self.remote.url
        converting = {"filter.lfs.process": "git-lfs filter-process", "filter.lfs.required": "true"}
        return {**converting, "remote.origin.url": url, "lfs.locksVerify": "false"}

    # Merges and commits

    def diff(self, base: str, head: str) -> str:
        """What `head` adds to `base`, as a pull request shows it, in git's own bytes."""
        return self.diff_between(f"{base}...{head}")

    def diff_between(self, *revisions: str) -> str:
        prefixes = ("--src-prefix=a/", "--dst-prefix=b/")  # whatever the owner's settings, so that it reads as a patch
        return self.git("diff", "--no-ext-diff", "--no-textconv", "--no-color", *prefixes, *revisions)

    def _merge(self, ours: str, theirs: str, attributes_from: str | None = None) -> Merged:
        """Merges in memory, as the owner's git would with `ours` checked out. No branch or worktree is touched."""
        if self.is_ancestor(ours, theirs):
            return Merged(self.tree_of(theirs), ())
        options = ("--write-tree", "--allow-unrelated-histories", "--name-only", "--no-messages", "-z")
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for path, content in self.attribute_files(attributes_from or ours).items():  # git reads them from disk
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)
            git = self.git.in_folder(folder).with_settings(self.conventions().settings(merging_in=folder))
            result = git.attempt("merge-tree", *options, ours, theirs)
        if result.returncode > 1 or not result.stdout:
            raise self.git.failure("merge-tree", result)
        tree, *paths = filter(None, clean(result.stdout).split("\0"))
        # Some conflicts, such as those of a renamed folder, name no file.
        return Merged(tree, tuple(paths) or (("(renamed folders)",) if result.returncode else ()))

    def only_takes_in(self, base_tip: str, old_head: str, new_head: str) -> bool:
        """Whether `new_head` is a clean merge of the base into `old_head`, with nothing added."""
        parents = self.commit_at(new_head).parents
        if len(parents) != 2 or parents[0] != old_head or not self.is_ancestor(parents[1], base_tip):
            return False
        merged = self.merge(parents[1], old_head)
        return not merged.conflicts and merged.tree == self.tree_of(new_head)

    def transplant(self, edited: str, made_on: str, onto: str) -> Merged:
        """The difference between `made_on` and `edited`, applied to `onto`, however those are related."""
        ours = self.scratch_commit(self.tree_of(onto), (made_on,), "Onto")
        return self.merge(ours, self.scratch_commit(self.tree_of(edited), (made_on,), "The edit"), onto)

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        """A commit for others to see: signed off and signed, if the config says so."""
        if self.identity.signoff and (sign_off := f"Signed-off-by: {self.identity}") not in message.splitlines():
            ends_in_trailers = re.search(r"\n\n([\w-]+: .*\n)*[\w-]+: .*\Z", message)  # only the last paragraph's count
            message += ("\n" if ends_in_trailers else "\n\n") + sign_off
        if self.identity.signing is None:
            return self.scratch_commit(tree, parents, message)
        return _commit_tree(self.git.with_settings(self.identity.signing), tree, parents, message, "-S")

    def scratch_commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        return _commit_tree(self.git, tree, parents, message)

    def keep(self, ref: str, target: str) -> None:
        self.git("update-ref", ref, target)

    def new_conflict_markers(self, tree: str, parents: Sequence[str]) -> list[str]:
        """The files that hold more markers than in any parent. A project's own examples of markers are fine."""
        gained = [
            [it.path for it in self.changes(parent, tree) if 0 < self._markers(it.after) > self._markers(it.before)]
            for parent in parents
        ]
        return [clean(path) for path in gained[0] if all(path in paths for paths in gained)]

    def _markers(self, blob: Blob | None) -> int:
        content = (self.contents(blob.id) or b"") if blob and 0 < self.size_of(blob) <= LARGEST_TEXT else b""
        return 0 if b"\0" in content[:8000] else len(_CONFLICT_MARKER.findall(content))


def _commit_tree(git: Git, tree: str, parents: Sequence[str], message: str, *options: str) -> str:
    lineage = (word for parent in parents for word in ("-p", parent))
    return git("commit-tree", *options, *lineage, tree, stdin=message.replace("\0", "") + "\n")


@dataclass(frozen=True)
class Fit:
    """How a branch fits onto main as main is today, which may have lost commits since the branch began."""

    merged: Merged  # the branch's own changes, applied to main
    dropped: str | None = None  # the newest commit that main has lost and the branch still holds
    behind: bool = False  # main has commits that the branch lacks


class Fits:
    def __init__(self, clone: Clone) -> None:
        self._clone = clone
        self._apart = lru_cache(maxsize=MOST_REMEMBERED)(self._commits_apart)
        self._transplant = lru_cache(maxsize=MOST_REMEMBERED)(clone.transplant)

    def of(self, head: str, main: str, once_on_main: Container[str]) -> Fit:
        """A plain merge would bring a dropped commit back, so then only what came after it is applied."""
        ahead, behind = self._apart(head, main)
        dropped = next((commit for commit in ahead if commit in once_on_main), None)
        merged = self._transplant(head, dropped, main) if dropped else self._clone.merge(main, head)
        return Fit(merged, dropped, behind)

    def _commits_apart(self, head: str, main: str) -> tuple[list[str], bool]:
        """The commits that only the branch has, newest first, and whether main has any of its own."""
        self._clone.bring(main)
        self._clone.bring(head)
        if self._clone.commit_at(head).parents == (main,):
            return [head], False
        lines = self._clone.git("rev-list", "--topo-order", "--left-right", f"{main}...{head}").split()
        return [line[1:] for line in lines if line[0] == ">"], any(line[0] == "<" for line in lines)
