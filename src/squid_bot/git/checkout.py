"""The owner's own repository. It is only read, apart from moving the base branch on, and what they take over."""

import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

from squid_bot.config.schema import PullRequestStyle
from squid_bot.errors import UsageError
from squid_bot.files import read_if_there
from squid_bot.git.command import HOOKS_OFF, Git, GitError
from squid_bot.text import clean

_STARTED_AT = time.monotonic()
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
_SIGNING_SETTINGS = ("user.signingKey", "gpg.format", "gpg.program", "gpg.ssh.program")


@dataclass(frozen=True)
class Identity:
    name: str = "squid-bot"
    email: str = "squid-bot@localhost"
    signoff: bool = False
    signing: Mapping[str, str] | None = None  # git settings; None to leave commits unsigned

    def __str__(self) -> str:
        return f"{self.name} <{self.email}>"

    def as_config(self) -> str:
        name, email = (json.dumps(part, ensure_ascii=False) for part in (self.name, self.email))
        return f"[user]\n\tname = {name}\n\temail = {email}\n"

    def as_environment(self) -> dict[str, str]:
        parts = {"NAME": self.name, "EMAIL": self.email}
        return {f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER") for part, value in parts.items()}


@cache
def git_dir_of(root: Path) -> Path:
    return root / ".git" if (root / ".git").is_dir() else root / Git(root)("rev-parse", "--git-common-dir")


def settings_of(root: Path) -> dict[str, str]:
    """Read again when one of the usual files changes, and each minute for those that they include."""
    files = (git_dir_of(root) / "config", Path.home() / ".gitconfig")
    return _settings(root, (*map(read_if_there, files), int(time.monotonic() - _STARTED_AT) // 60))


@lru_cache(maxsize=256)  # enough for all of a fleet's repositories
def _settings(root: Path, _as_of: object) -> dict[str, str]:
    entries = (entry.partition("\n") for entry in Git(root).entries("config", "--list", "-z"))
    return {name: value if has_value else "true" for name, has_value, value in entries if value != HOOKS_OFF}


def _is_a_plain_root(folder: Path) -> bool:
    """Known from its settings, which are needed anyway, and which git lists only if it accepts the repository."""
    git_dir = folder / ".git"
    with suppress(OSError, GitError):
        is_whole = all((git_dir / name).is_dir() for name in ("objects", "refs"))
        is_own = not (git_dir.is_symlink() or (git_dir / "commondir").exists())
        if is_whole and is_own and read_if_there(git_dir / "HEAD").startswith(b"ref: refs/"):
            return "core.repositoryformatversion" in settings_of(folder)
    return False


class Checkout:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.git = Git(root, ("--no-optional-locks",))
        self._listing = lru_cache(maxsize=1)(self._list_branches)

    @classmethod
    def containing(cls, folder: Path) -> "Checkout | None":
        """The repository around `folder`. From a linked worktree, that is the main one."""
        if _is_a_plain_root(root := folder.resolve()):
            return cls(root)
        result = Git(folder).attempt("worktree", "list", "--porcelain", "-z")
        if result.returncode == 0:
            return cls(Path(result.stdout.split("\0")[0].removeprefix("worktree ")).resolve())
        if "not a git repository" in result.stderr:
            return None
        raise UsageError(f"git cannot read the repository at {folder}: {result.stderr.strip()}")

    def setting(self, name: str) -> str | None:
        section, _, rest = name.partition(".")
        middle, dot, key = rest.rpartition(".")  # only a subsection's case counts
        return settings_of(self.root).get(f"{section.lower()}.{middle}{dot}{key.lower()}")

    def identity(self) -> Identity:
        name, email = self.setting("user.name"), self.setting("user.email")
        return Identity(name, email) if name and email else Identity()

    def branches(self) -> dict[str, str]:
        """Each branch's tip."""
        return {name: tip for name, (tip, _) in self._branches().items()}

    def _branches(self) -> dict[str, tuple[str, str]]:
        """Each one's tip, and where it is checked out. git is asked only when its own files of them have changed."""
        git_dir = git_dir_of(self.root)
        loose = (Path(folder, name) for folder, _, names in os.walk(git_dir / "refs/heads") for name in names)
        heads = (git_dir / "HEAD", *git_dir.glob("worktrees/*/HEAD"), git_dir / "reftable/tables.list")
        return self._listing(
            hash(tuple((path, read_if_there(path)) for path in (*loose, *heads, git_dir / "packed-refs")))
        )

    def _list_branches(self, _as_of: int) -> dict[str, tuple[str, str]]:
        lines = self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname) %(worktreepath)", "refs/heads")
        rows = (line.split(" ", 2) for line in lines.split("\n") if line.count(" ") >= 2)
        return {name: (tip, folder) for name, tip, folder in rows}

    def default_branch(self) -> str | None:
        """None rather than a guess: the branch that happens to be checked out may be anyone's feature."""
        branches = [name for name in self.branches() if not name.startswith("squid/")]
        if not branches:
            raise UsageError(f"{self.root} has no commits yet; make the first commit, then try again")
        if len(branches) == 1:
            return branches[0]
        origin = self.git.maybe("symbolic-ref", "--short", "refs/remotes/origin/HEAD") or ""
        usual = (
            origin.removeprefix("origin/"),
            "main",
            "master",
            self.setting("init.defaultBranch"),
            "trunk",
            "develop",
        )
        return next((name for name in usual if name and name in branches), None)

    def uncommitted(self, folder: Path | None = None) -> list[str]:
        """Changed, staged and untracked paths. An untracked folder is one entry, ending in a slash."""
        git = replace(self.git, cwd=folder or self.root)
        if not (git.cwd / ".git").exists():
            return []
        status = git.entries("status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal")
        return [clean(entry[3:]) for entry in status]

    def folder_on(self, branch: str) -> Path | None:
        """Where this branch is checked out, if anywhere."""
        folder = self._branches().get(branch, ("", ""))[1]
        return Path(folder) if folder and Path(folder, ".git").exists() else None

    def why_busy(self, branch: str) -> str | None:
        """What the owner is in the middle of, that keeps this branch from being moved."""
        main = git_dir_of(self.root)
        for git_dir in (main, *main.glob("worktrees/*")):
            ours = f"refs/heads/{branch}\n".encode()
            if ours in map(read_if_there, git_dir.glob("rebase-*/head-name")):
                return f"you are rebasing {branch}; finish that, or abort it"
            blockers = [git_dir / name for name in ("index.lock", "MERGE_HEAD") if (git_dir / name).exists()]
            if blockers and read_if_there(git_dir / "HEAD") == b"ref: " + ours:
                return f"{blockers[0]} exists; finish the git command that made it, or delete it if none is running"
        return None

    def add_worktree(self, folder: Path, branch: str, commit: str, source: Path, files: str | None = None) -> None:
        """On a new branch at a commit that `source` holds. The files of the commit `files` are left uncommitted."""
        self.git(*_FETCH, str(source), files or commit)
        self.git("worktree", "add", "--quiet", "--no-track", "-b", branch, "--", str(folder), commit)
        if files:
            there = replace(self.git, cwd=folder)
            there("read-tree", "-u", "--reset", files)
            there("reset", "--quiet")

    def fast_forward(self, branch: str, commit: str, source: Path, lock: Path) -> None:
        """Moves the branch to a commit held by `source`. git itself refuses if that would lose anything."""
        fetch = (*_FETCH, str(source))
        git = replace(self.git, lock=lock)
        if folder := self.folder_on(branch):
            git(*fetch, commit)
            safely = ("--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures", "--no-squash")
            replace(git, cwd=folder)("merge", "--quiet", *safely, commit)
        else:
            git(*fetch, f"{commit}:refs/heads/{branch}")


def committer(style: PullRequestStyle, checkout: Checkout | None) -> Identity:
    """Who the fleet's commits are by, and how they are vouched for."""
    identity = checkout.identity() if checkout else Identity()
    if style.author:
        name, _, email = style.author.removesuffix(">").partition(" <")
        identity = Identity(name, email)
    settings = {name: checkout.setting(name) for name in _SIGNING_SETTINGS} if checkout and style.sign else {}
    signing = {name: value for name, value in settings.items() if value}
    return Identity(identity.name, identity.email, style.signoff, signing if style.sign else None)
