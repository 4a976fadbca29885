"""The fleet's own bare clone: every fetch, merge, commit and push happens here."""

import re
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path, PurePath

from squid_bot.errors import ServiceError, UsageError
from squid_bot.files import route, write_atomically
from squid_bot.git.checkout import Identity
from squid_bot.git.command import Git, GitError, require_recent_git
from squid_bot.git.conventions import Conventions
from squid_bot.text import one_line

# What running a Python project leaves behind, whether or not its .gitignore says so.
ALWAYS_IGNORED = b"__pycache__/\n*.pyc\n"
_CONFLICT_MARKER = "^(<{7}|>{7})( |\r?$)"
_OUTAGE = re.compile(
    r"Could not resolve|Failed to connect|Couldn't connect|Connection (refused|timed out|reset)|Network is unreachable"
    r"|returned error: (5\d\d|429)|hung up unexpectedly|early EOF|Empty reply|did not finish in"
    r"|RPC failed; (HTTP (5\d\d|429)|curl)|expected flush after|unexpected disconnect|Recv failure|Send failure"
)
READ_ATTEMPTS = 3
QUICK_SECONDS = 30
MOST_MERGES_REMEMBERED = 1024


class Unreachable(ServiceError):
    """The remote did not answer. What was asked of it may have been done all the same."""


@dataclass(frozen=True)
class Remote:
    """The repository that the forge serves."""

    url: str
    env: Mapping[str, str] = field(default_factory=dict)  # credentials, which stay out of files and command lines
    object_format: str = "sha1"


@dataclass(frozen=True)
class Merged:
    tree: str  # holds markers in the files that conflict
    conflicts: tuple[str, ...]


def lock_of(clone_path: Path) -> Path:
    return clone_path.with_suffix(".lock")


class Clone:
    def __init__(self, path: Path, remote: Remote, identity: Identity, owner_root: Path | None = None) -> None:
        self.path = path
        self.remote = remote
        self.identity = identity
        self._owner_root = owner_root
        # Commits never change, so what follows from them is worked out once.
        self.merge = lru_cache(maxsize=MOST_MERGES_REMEMBERED)(self._merge)
        self.attribute_files = lru_cache(maxsize=32)(self._read_attribute_files)

    @cached_property
    def git(self) -> Git:
        """Makes the clone on first use."""
        require_recent_git()
        self.path.mkdir(parents=True, exist_ok=True)
        git = Git(self.path, (f"--git-dir={self.path}",), lock_of(self.path), self.identity.as_environment())
        exclude = self.path / "info" / "exclude"
        if not exclude.exists():
            git("init", "--quiet", "--bare", "--template=", f"--object-format={self.remote.object_format}")
            exclude.parent.mkdir(exist_ok=True)
            write_atomically(exclude, ALWAYS_IGNORED)
        return git

    def conventions(self) -> Conventions:
        """The owner's, as they are now. The clone takes on their files, and each command must be given the settings."""
        conventions = Conventions.of(self._owner_root) if self._owner_root else Conventions()
        files = {"exclude": ALWAYS_IGNORED + conventions.excludes, "attributes": conventions.attributes}
        for name, content in files.items():
            path = self.git.cwd / "info" / name
            if not path.exists() or path.read_bytes() != content:
                write_atomically(path, content)
        return conventions

    def fetch(self, branch: str) -> str:
        """The branch's tip on the remote, now present here."""
        tracking = f"refs/remotes/origin/{branch}"
        self.fetch_ref(f"refs/heads/{branch}", tracking)
        return self.git("rev-parse", tracking)

    def forget_branch(self, branch: str) -> None:
        self.git("update-ref", "-d", f"refs/remotes/origin/{branch}")

    def last_fetched(self, branch: str) -> str | None:
        return self.git.maybe("rev-parse", "--verify", "--quiet", f"refs/remotes/origin/{branch}")

    def fetch_ref(self, remote_ref: str, local_ref: str) -> None:
        options = ("--quiet", "--update-shallow", "--no-write-fetch-head", "--no-recurse-submodules")
        self._read_remote("fetch", *options, "--", self.remote.url, f"+{remote_ref}:{local_ref}")

    def remote_tip(self, branch: str) -> str | None:
        found = self._read_remote("ls-remote", "--", self.remote.url, f"refs/heads/{branch}")
        return found.split()[0] if found else None

    def push(self, commit: str, branch: str) -> None:
        """Never forced, so nobody's commits can be overwritten."""
        self._push_large_files(commit)
        self._push(f"{commit}:refs/heads/{branch}")

    def replace_branch(self, commit: str, branch: str, tip: str) -> None:
        """Only if it still stands at `tip`, which the caller has saved."""
        self._push_large_files(commit)
        self._push(f"{commit}:refs/heads/{branch}", f"--force-with-lease=refs/heads/{branch}:{tip}")

    def push_ref(self, commit: str, ref: str) -> None:
        """Sets a ref that is the fleet's alone, and no branch."""
        self._push_large_files(commit)
        self._push(f"+{commit}:{ref}")

    def remote_refs(self, pattern: str) -> list[str]:
        listed = self._read_remote("ls-remote", "--", self.remote.url, pattern)
        return [line.split()[1] for line in listed.splitlines()]

    def delete_remote_refs(self, refs: Sequence[str]) -> None:
        if refs:
            self._remotely("push", "--quiet", "--delete", "--", self.remote.url, *refs)

    def _push_large_files(self, commit: str) -> None:
        if self.lfs_options and self.uses_lfs(commit):  # git-lfs would do this in a hook, and hooks are off
            self._remotely(*self.lfs_options, "lfs", "push", "origin", commit)

    def delete_remote_branch(self, branch: str, tip: str) -> None:
        """Only if it still stands at `tip`."""
        self._push(f":refs/heads/{branch}", f"--force-with-lease=refs/heads/{branch}:{tip}")

    def _push(self, refspec: str, *options: str) -> None:
        self._remotely("push", "--quiet", "--no-follow-tags", *options, "--", self.remote.url, refspec)

    def _read_remote(self, *arguments: str) -> str:
        """A read that fails quickly is repeated. A write never is."""
        began = time.monotonic()
        for _ in range(READ_ATTEMPTS - 1):
            try:
                return self._remotely(*arguments)
            except Unreachable:
                if time.monotonic() - began > QUICK_SECONDS:
                    raise
        return self._remotely(*arguments)

    def _remotely(self, *arguments: str) -> str:
        try:
            return self.git(*arguments, env=self.remote.env)
        except GitError as error:
            if "promisor remote" in error.stderr:
                raise UsageError(
                    f"{self.remote.url} is a partial clone, and git cannot fetch the files that it lacks; "
                    "make its origin reachable, or clone it again without --filter"
                ) from None
            if _OUTAGE.search(str(error)):
                raise Unreachable(f"cannot reach the repository: {error}") from None
            raise

    def bring(self, commit: str) -> None:
        """Fetches a commit by its id, which reaches a fork's too."""
        if not self.has(commit):
            self.fetch_ref(commit, "refs/squid/fetched")

    def describe(self, commit: str) -> str:
        return one_line(self.git("log", "-1", "--abbrev=8", "--format=%h “%s”", commit), 200)

    def has(self, commit: str) -> bool:
        return self.git.maybe("cat-file", "-e", f"{commit}^{{commit}}") is not None

    def lacking(self, commits: Sequence[str]) -> list[str]:
        """Those that are not here, found by one command."""
        lines = self.git("cat-file", "--batch-check", stdin="".join(f"{commit}\n" for commit in commits)).splitlines()
        return [line.split()[0] for line in lines if line.endswith(" missing")]

    def tree_of(self, commit: str) -> str:
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.git.maybe("merge-base", "--is-ancestor", older, newer) is not None

    def history(self, tip: str, count: int) -> list[str]:
        return self.git("rev-list", "--first-parent", f"--max-count={count}", tip).split()

    def changed_paths(self, before: str, after: str) -> list[str]:
        return self.git.entries("diff-tree", "-r", "-z", "--name-only", "--no-renames", before, after)

    def diff(self, base: str, head: str) -> str:
        """What `head` adds to `base`, as a pull request shows it."""
        return self.git("diff", "--no-ext-diff", "--no-textconv", "--no-color", f"{base}...{head}")

    def _merge(self, ours: str, theirs: str, attributes_from: str | None = None) -> Merged:
        """Merges in memory, as the owner's git would with `ours` checked out. No branch or worktree is touched."""
        options = ("--write-tree", "--allow-unrelated-histories", "--name-only", "--no-messages", "-z")
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for path, content in self.attribute_files(attributes_from or ours).items():  # git reads them from disk
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)
            git = replace(self.git, cwd=folder, options=(*self.git.options, f"--work-tree={folder}"))
            git = git.with_settings(self.conventions().settings(merging_in=folder))
            result = git.attempt("merge-tree", *options, ours, theirs)
        if result.returncode > 1 or not result.stdout:
            raise self.git.failure("merge-tree", result)
        tree, *paths = filter(None, result.stdout.split("\0"))
        # Some conflicts, such as those of a renamed folder, name no file.
        return Merged(tree, tuple(paths) or (("(renamed folders)",) if result.returncode else ()))

    def transplant(self, edited: str, made_on: str, onto: str) -> Merged:
        """The difference between `made_on` and `edited`, applied to `onto`, however those two are related."""
        ours = self.scratch_commit(self.tree_of(onto), (made_on,), "Onto")
        return self.merge(ours, self.scratch_commit(self.tree_of(edited), (made_on,), "The edit"), onto)

    def _read_attribute_files(self, commit: str) -> dict[str, bytes]:
        paths = [path for path in self.paths(commit) if PurePath(path).name == ".gitattributes"]
        inside = [path for path in paths if ".." not in PurePath(path).parts and not PurePath(path).is_absolute()]
        contents = {path: self.git.maybe("cat-file", "blob", f"{commit}:{path}") or "" for path in inside}
        return {path: content.encode(errors="surrogateescape") for path, content in contents.items()}

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        """A commit for others to see: signed off and signed, if the config says so."""
        if self.identity.signoff:
            message = f"{message}\n\nSigned-off-by: {self.identity}"
        if self.identity.signing is None:
            return self.scratch_commit(tree, parents, message)
        settings = [word for setting in self.identity.signing for word in ("-c", setting)]
        signer = replace(self.git, options=(*self.git.options, *settings))
        return signer("commit-tree", "-S", *_parent_options(parents), tree, stdin=_as_message(message))

    def scratch_commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        return self.git("commit-tree", *_parent_options(parents), tree, stdin=_as_message(message))

    def read(self, commit: str, path: str) -> str | None:
        """The text of a file, through any symbolic links."""
        content = self.git.maybe("cat-file", "blob", f"{commit}:{route(path, self.symlinks(commit))[-1]}")
        text = content and content.encode(errors="surrogateescape").decode("utf-8-sig", errors="replace")
        return text and text.replace("\r\n", "\n")

    def paths(self, commit: str) -> list[str]:
        return self.git.entries("ls-tree", "-r", "-z", "--name-only", commit)

    def symlinks(self, commit: str) -> dict[str, str]:
        """Each link's target, by its path."""
        entries = self.git.entries("ls-tree", "-r", "-z", commit)
        links = [entry.split("\t", 1) for entry in entries if entry.startswith("120000 ")]
        request = "".join(f"{fields.split()[2]}\n" for fields, _ in links)
        targets = self.git("cat-file", "--batch=%(objectname)", stdin=request) if links else ""
        by_blob = dict(re.findall(r"^([0-9a-f]{40,64})\n(.*)", targets, re.MULTILINE))
        return {path: by_blob[fields.split()[2]] for fields, path in links}

    def uses_lfs(self, commit: str) -> bool:
        attributes = (".gitattributes", "*/.gitattributes")
        return self.git.maybe("grep", "--quiet", "filter=lfs", commit, "--", *attributes) is not None

    @cached_property
    def lfs_options(self) -> tuple[str, ...]:
        """Makes git convert between pointers and large files, whether or not the owner set that up globally."""
        if not shutil.which("git-lfs"):
            return ()
        url = Path(self.remote.url).as_uri() if self.remote.url.startswith("/") else self.remote.url
        settings = ("filter.lfs.process=git-lfs filter-process", "filter.lfs.required=true", f"remote.origin.url={url}")
        return tuple(word for setting in (*settings, "lfs.locksVerify=false") for word in ("-c", setting))

    def keep(self, ref: str, target: str) -> None:
        self.git("update-ref", ref, target)

    def new_conflict_markers(self, tree: str, parents: Sequence[str]) -> list[str]:
        """The files that hold more markers than in any parent. A project's own examples of markers are fine."""
        found = self._count_markers(tree)
        before = [self._count_markers(parent) for parent in parents] if found else []
        return [path for path, count in found.items() if all(count > known.get(path, 0) for known in before)]

    def _count_markers(self, tree: str) -> dict[str, int]:
        result = self.git.attempt("grep", "-I", "--count", "-z", "--no-color", "-E", _CONFLICT_MARKER, tree)
        if result.returncode > 1:
            raise self.git.failure("grep", result)
        rows = (line.rpartition("\0") for line in result.stdout.split("\n") if "\0" in line)
        return {name.removeprefix(f"{tree}:"): int(count) for name, _, count in rows}


def _parent_options(parents: Sequence[str]) -> list[str]:
    return [word for parent in parents for word in ("-p", parent)]


def _as_message(text: str) -> str:
    return text.replace("\0", "") + "\n"
