"""Evidence for any range of any repository, with no fleet. The checkout is only read: trials run in a copy."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from squid_bot.config.load import load_config
from squid_bot.config.schema import CHECK_TIMEOUT_SECONDS, Config
from squid_bot.config.source import find_config, home
from squid_bot.errors import UsageError
from squid_bot.evidence import cache, job
from squid_bot.evidence.borrowed import lend_untracked
from squid_bot.evidence.commands import command_for_tests
from squid_bot.evidence.edit import Edit
from squid_bot.evidence.kinds import KINDS, NEEDS_PROOF, kind_by_its_files, kind_claimed_in
from squid_bot.evidence.measuring.measurements import Measurements
from squid_bot.evidence.reading.changes import Changes
from squid_bot.evidence.rules.case import Case
from squid_bot.evidence.verdict import needs_trials, receipt_for
from squid_bot.evidence.workbench import Recipe
from squid_bot.files import remove_tree
from squid_bot.git.checkout import Checkout, Identity
from squid_bot.git.command import Git, require_recent_git
from squid_bot.git.objects import Objects
from squid_bot.jobs.commands import shell_line
from squid_bot.jobs.environment import REDIRECT_IMPORTS, without_our_secrets
from squid_bot.store.receipts import Receipt, WorkKind
from squid_bot.text import one_line


@dataclass(frozen=True)
class Inquiry:
    span: str | None = None  # BASE or BASE..HEAD
    kind: WorkKind | None = None
    command: str | None = None
    issue: str = ""  # its text
    seconds: float | None = None  # for one run of the tests


class Scratch(Objects):
    """A repository that borrows the checkout's objects, so that nothing is ever written there."""

    def __init__(self, folder: Path, theirs: Git) -> None:
        super().__init__()
        self.root = folder / (theirs.cwd.name or "checkout")
        self.root.mkdir()
        self._git = Git(self.root, env=Identity().as_environment())
        self._git("init", "--quiet", "--template=", f"--object-format={theirs('rev-parse', '--show-object-format')}")
        for name, own in (("objects", "objects/info/alternates"), ("shallow", "shallow")):
            place = Path(theirs("rev-parse", "--path-format=absolute", "--git-path", name))
            if place.exists():
                (self.root / ".git" / own).write_bytes(bytes(place) if place.is_dir() else place.read_bytes())
        # Files go in and out through the checkout's own git, which knows its filters and ignore rules.
        self._through = Git(
            theirs.cwd,
            env={"GIT_OBJECT_DIRECTORY": f"{self.root}/.git/objects", "GIT_INDEX_FILE": f"{self.root}/.git/index"},
        )
        self._through = self._through.with_settings({"core.splitIndex": "false", "core.sparseCheckout": "false"})
        self._theirs = theirs

    @property
    def git(self) -> Git:
        return self._git

    def commit_of_the_files(self, head: str) -> str:
        """`head` itself, if nothing is uncommitted."""
        with suppress(FileNotFoundError):
            shutil.copy2(
                self._theirs("rev-parse", "--path-format=absolute", "--git-path", "index"), self.root / ".git/index"
            )
        self._through(
            "add", "--all", "--", ".", ":(exclude,glob)**/__pycache__/**", ":(exclude,glob)**/node_modules/**"
        )
        tree = self._through("write-tree")
        return (
            head
            if tree == self.tree_of(head)
            else self._git("commit-tree", "--no-gpg-sign", "-p", head, "-m", "Uncommitted work", tree)
        )

    def check_out(self, commit: str) -> None:
        (self.root / ".git/index").unlink(missing_ok=True)
        self._through.in_folder(self.root)(
            "read-tree",
            "--reset",
            "-u",
            "--no-recurse-submodules",
            commit,
            env={"GIT_DIR": self._theirs("rev-parse", "--absolute-git-dir")},
        )
        self._git("update-ref", "--no-deref", "HEAD", commit)


def examine(folder: Path, inquiry: Inquiry, guess_command: Callable[[Path], str | None]) -> Receipt:
    require_recent_git()
    root = Git(folder).maybe("rev-parse", "--show-toplevel")
    if root is None:
        raise UsageError(f"{folder} is not in a git repository; change to one")
    theirs, place = Git(Path(root), ("--no-optional-locks",)), Path(tempfile.mkdtemp(prefix="squid-evidence-"))
    try:
        scratch = Scratch(place.resolve(), theirs)
        base, head = _commits(inquiry.span, theirs, scratch)
        config = _config_at(base, scratch, theirs.cwd)
        edit = Edit.between(scratch, base, head)
        if not edit.changes:
            raise UsageError(
                f"nothing differs from {base[:8]}; name the base to compare with, as in `squid-bot evidence HEAD~1`"
            )
        recipe = _recipe(inquiry, config, edit, scratch, base, guess_command, theirs.cwd)
        changes = Changes(Edit(edit.changes, edit.paths, edit.read_unchanged, recipe.command if recipe else ""))
        messages = [commit.message for commit in scratch.commits_beyond(base, head)]
        kind, source = _kind(inquiry, messages, edit)
        measured = None
        why_not = "no test command is known; give --test" if needs_trials(changes, kind) else ""
        if recipe and why_not:
            measured = _measure(changes.edit, recipe, kind, scratch, head, theirs)
            measured, why_not = (None, measured.trouble) if measured.trouble else (measured, "")
        case = Case(
            changes, kind, "\n".join([inquiry.issue, *messages]), measured, why_not, config.promoter.allowed_paths
        )
        return replace(
            receipt_for(case, base, head),
            base_tree=scratch.tree_of(base),
            head_tree=scratch.tree_of(head),
            kind_from=source,
        )
    finally:
        remove_tree(place)


def _commits(span: str | None, theirs: Git, scratch: Scratch) -> tuple[str, str]:
    """The base is where the head left it, so that what the base has gained since is not read as a loss."""
    first, dots, last = (span or "").strip().replace("...", "..").partition("..")
    base, head = (_resolved(name, theirs) for name in (first or _usual_base(theirs), last or "HEAD"))
    if (fork := theirs.maybe("merge-base", base, head)) is None:
        raise UsageError(f"{base[:8]} and {head[:8]} share no history; if this clone is shallow, fetch the rest")
    return fork, head if dots else scratch.commit_of_the_files(head)


def _resolved(name: str, git: Git) -> str:
    if found := git.maybe("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"):
        return found
    raise UsageError(f"there is no commit {one_line(name, 80)!r} in {git.cwd}; give BASE or BASE..HEAD")


def _usual_base(git: Git) -> str:
    found = find_config(str(git.cwd))
    chosen = load_config(Path(found)).repository.base if found else None
    names = [chosen] if chosen else [Checkout(git.cwd).default_branch() if git("branch", "--list", "[!(]*") else None]
    candidates = (
        f"{prefix}{name}" for name in filter(None, [*names, "main", "master", "HEAD"]) for prefix in ("", "origin/")
    )
    return next((it for it in candidates if git.maybe("rev-parse", "--verify", "--quiet", it)), "HEAD")


def _config_at(base: str, scratch: Scratch, root: Path) -> Config:
    """The base's, as the edit must not choose its own judge. One that git does not track is the owner's."""
    committed = scratch.contents(f"{base}:squid-bot.toml")
    if committed is None:
        is_tracked = Git(root).maybe("ls-files", "--error-unmatch", "squid-bot.toml")
        found = None if is_tracked else find_config(str(root))
        return load_config(Path(found) if found else None)
    (copy := scratch.root.parent / "squid-bot.toml").write_bytes(committed)
    return load_config(copy)


def _recipe(
    inquiry: Inquiry,
    config: Config,
    edit: Edit,
    scratch: Scratch,
    base: str,
    guess: Callable[[Path], str | None],
    root: Path,
) -> Recipe | None:
    check = command_for_tests(config, edit.old)
    command = inquiry.command or (shell_line(check.run) if check else guess(root))
    context = f"{root} {scratch.tree_of(base)} {os.environ.get('PATH')}"
    seconds = inquiry.seconds or (check.timeout_seconds if check else CHECK_TIMEOUT_SECONDS)
    return Recipe(command, seconds, config.evidence.junit, context) if command else None


def _kind(inquiry: Inquiry, messages: list[str], edit: Edit) -> tuple[WorkKind, str]:
    if inquiry.kind:
        return inquiry.kind, "as given"
    if claimed := kind_claimed_in(inquiry.issue):
        return claimed, "as its description claims"
    claims = [kind_claimed_in(message) for message in messages]
    if claims and all(claims):
        return next(kind for kind in KINDS if kind in claims), "as its commits claim"
    return kind_by_its_files(edit), "going by its files; --kind gives another"


def _measure(edit: Edit, recipe: Recipe, kind: WorkKind, scratch: Scratch, head: str, theirs: Git) -> Measurements:
    scratch.check_out(head)
    env = without_our_secrets(os.environ) | lend_untracked(theirs, scratch.root)
    # Whatever is installed in editable mode, from here or from the checkout that this one serves, must be the copy's.
    originals = [str(theirs.cwd), *filter(None, [env.get("SQUID_BOT_OWNER_ROOT")])]
    others = (it for it in env.get("PYTHONPATH", "").split(os.pathsep) if it and it != REDIRECT_IMPORTS)
    env |= {
        "SQUID_BOT_OWNER_ROOT": "\n".join(originals),
        "SQUID_BOT_CHECKOUT": str(scratch.root),
        "PWD": str(scratch.root),
    }
    env["PYTHONPATH"] = os.pathsep.join([REDIRECT_IMPORTS, *others])
    try:
        trials = cache.prepared(Path(home(), "trials"))
    except OSError:  # as inside the sandbox
        trials = cache.prepared(scratch.root.parent / "trials")
    result = job.carry_out(job.Order.of(edit, recipe, kind in NEEDS_PROOF, trials), scratch.root, env)
    with suppress(OSError):
        cache.keep(result.trials, trials)
    return result.measurements
