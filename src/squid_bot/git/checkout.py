"""The owner's own repository. It is only read, apart from fast-forwarding the base branch."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from squid_bot.config.schema import PullRequestStyle
from squid_bot.errors import UsageError
from squid_bot.git.command import Git

_SIGNING_SETTINGS = ("user.signingKey", "gpg.format", "gpg.program", "gpg.ssh.program")


@dataclass(frozen=True)
class Identity:
    name: str = "squid-bot"
    email: str = "squid-bot@localhost"
    signoff: bool = False
    signing: tuple[str, ...] | None = None  # git settings, as NAME=VALUE; None to leave commits unsigned

    def __str__(self) -> str:
        return f"{self.name} <{self.email}>"

    def as_environment(self) -> dict[str, str]:
        parts = {"NAME": self.name, "EMAIL": self.email}
        return {f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER") for part, value in parts.items()}


class Checkout:
    def __init__(self, root: Path, lock: Path | None = None) -> None:
        self.root = root
        self.git = Git(root, ("--no-optional-locks",), lock)

    @classmethod
    def containing(cls, folder: Path) -> "Checkout | None":
        """The repository around `folder`. From a linked worktree, that is the main one."""
        result = Git(folder).attempt("worktree", "list", "--porcelain", "-z")
        if result.returncode == 0:
            return cls(Path(result.stdout.split("\0")[0].removeprefix("worktree ")).resolve())
        if "not a git repository" in result.stderr:
            return None
        raise UsageError(f"git cannot read the repository at {folder}: {result.stderr.strip()}")

    def setting(self, name: str) -> str | None:
        """As it was when the first was asked for."""
        section, _, rest = name.partition(".")
        middle, dot, key = rest.rpartition(".")  # only a subsection's case counts
        return self._settings.get(f"{section.lower()}.{middle}{dot}{key.lower()}")

    @cached_property
    def _settings(self) -> dict[str, str]:
        entries = (entry.partition("\n") for entry in self.git.entries("config", "--list", "-z"))
        return {name: value for name, _, value in entries}

    def identity(self) -> Identity:
        name, email = self.setting("user.name"), self.setting("user.email")
        return Identity(name, email) if name and email else Identity()

    def branches(self) -> dict[str, str]:
        """Each branch's tip."""
        lines = self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads").splitlines()
        return dict(line.rsplit(" ", 1) for line in lines)

    def default_branch(self) -> str | None:
        """None rather than a guess: the branch that happens to be checked out may be anyone's feature."""
        branches = [name for name in self.branches() if not name.startswith("squid/")]
        if not branches:
            raise UsageError(f"{self.root} has no commits yet; make the first commit, then try again")
        origin = self.git.maybe("symbolic-ref", "--short", "refs/remotes/origin/HEAD") or ""
        usual = (
            origin.removeprefix("origin/"),
            "main",
            "master",
            self.setting("init.defaultBranch"),
            "trunk",
            "develop",
        )
        return next((name for name in usual if name and name in branches), branches[0] if len(branches) == 1 else None)

    def uncommitted(self, folder: Path | None = None) -> list[str]:
        """Changed, staged and untracked paths. An untracked folder is one entry, ending in a slash."""
        git = self._git_in(folder or self.root)
        if git.maybe("rev-parse", "--is-inside-work-tree") != "true":
            return []
        status = git.entries("status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal")
        return [entry[3:] for entry in status]

    def folder_on(self, branch: str) -> Path | None:
        """Where this branch is checked out, if anywhere."""
        folder = self.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")
        return Path(folder) if folder and Path(folder, ".git").exists() else None

    def fast_forward(self, branch: str, commit: str, source: Path) -> None:
        """Moves the branch to a commit held by `source`. git itself refuses if that would lose anything."""
        fetch = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", str(source))
        if folder := self.folder_on(branch):
            self.git(*fetch, commit)
            safely = ("--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures", "--no-squash")
            self._git_in(folder)("merge", "--quiet", *safely, commit)
        else:
            self.git(*fetch, f"{commit}:refs/heads/{branch}")

    def _git_in(self, folder: Path) -> Git:
        return Git(folder, self.git.options, self.git.lock)


def committer(style: PullRequestStyle, checkout: Checkout | None) -> Identity:
    """Who the fleet's commits are by, and how they are vouched for."""
    identity = checkout.identity() if checkout else Identity()
    if style.author:
        name, _, email = style.author.removesuffix(">").partition(" <")
        identity = Identity(name, email)
    settings = {name: checkout.setting(name) for name in _SIGNING_SETTINGS} if checkout and style.sign else {}
    signing = tuple(f"{name}={value}" for name, value in settings.items() if value)
    return Identity(identity.name, identity.email, style.signoff, signing if style.sign else None)
