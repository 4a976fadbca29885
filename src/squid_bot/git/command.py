"""Runs git with hooks off, within a time limit, and without the caller's repository variables."""

import fcntl
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from squid_bot.clock import MINUTE
from squid_bot.errors import NoRoom, SquidError, UsageError
from squid_bot.files import is_nearly_full, open_lock
from squid_bot.programs import USUAL_SECONDS, TooSlow, run_program
from squid_bot.text import clean

OLDEST_GIT = (2, 38)  # for `merge-tree --write-tree`
REMOTE_SECONDS = 5 * MINUTE
WHOLE_TREE_SECONDS = 30 * MINUTE
_ON_WHOLE_TREES = ("read-tree", "checkout-index", "add", "update-index", "merge", "gc")
HOOKS_OFF = "/dev/null"
_SETTINGS = (
    *(f"core.hooksPath={HOOKS_OFF}", "core.fsmonitor=false", "core.quotePath=false", "protocol.version=2"),
    *("gc.autoDetach=false", "maintenance.auto=false"),  # the chores do that
)
_NO_ROOM = re.compile(r"^(fatal|error): .*(No space left on device|Disk quota exceeded|Out of diskspace)", re.M)
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


class GitError(SquidError):
    def __init__(self, message: str, stderr: str = "") -> None:
        super().__init__(message)
        self.stderr = stderr


class GitResult(NamedTuple):
    """The text keeps git's own bytes, as `os.fsdecode` does. `text.clean` makes it fit to store or show."""

    returncode: int
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Git:
    """git, aimed at one repository.

    Each command holds `lock` shared, and finishes even if this process is killed. A restarted fleet waits for those.
    """

    cwd: Path
    options: tuple[str, ...] = ()
    lock: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    seconds: float | None = None  # by default, what suits the command

    def __call__(self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
        """The output, without its last newline. Raises GitError on failure."""
        result = self.attempt(*arguments, stdin=stdin, env=env)
        if result.returncode != 0:
            raise self.failure(arguments[0], result)
        return result.stdout.removesuffix("\n")

    def with_settings(self, settings: Mapping[str, str]) -> "Git":
        words = (word for name, value in settings.items() for word in ("-c", f"{name}={value}"))
        return replace(self, options=(*self.options, *words))

    def in_folder(self, folder: Path, index: Path | None = None) -> "Git":
        """With that folder as its working tree."""
        env = {**self.env, "GIT_INDEX_FILE": str(index)} if index else self.env
        return replace(self, cwd=folder, options=(*self.options, f"--work-tree={folder}"), env=env)

    def failure(self, action: str, result: GitResult) -> SquidError:
        """git has many ways to say that it could not write, and not all of them give the cause."""
        if is_nearly_full(self.cwd) or _NO_ROOM.search(result.stderr):
            return NoRoom(self.cwd)
        lines = [line.strip() for line in clean(result.stderr).splitlines() if not line.startswith("hint:")]
        said = " ".join([line for line in lines if line][:4]) or f"exit {result.returncode}"
        return GitError(f"git {action} failed: {said}", result.stderr)

    def maybe(self, *arguments: str) -> str | None:
        """The output, or None where git's answer is no."""
        result = self.attempt(*arguments)
        return result.stdout.removesuffix("\n") if result.returncode == 0 else None

    def entries(self, *arguments: str) -> list[str]:
        """The output of a command that was given `-z`."""
        return [entry for entry in self(*arguments).split("\0") if entry]

    def attempt(self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> GitResult:
        seconds = self.seconds or (WHOLE_TREE_SECONDS if arguments[0] in _ON_WHOLE_TREES else USUAL_SECONDS)
        variables = {**self.environment(), **(env or {})}
        # Our own time limit ends with this process, and a remote could then keep the command waiting for ever.
        own_limit = ["timeout", f"{seconds + 5:g}"] if self.seconds and shutil.which("timeout") else []
        argv = [*own_limit, *self.argv(*arguments)]
        lock = open_lock(self.lock) if self.lock else None
        try:
            if lock is not None:
                fcntl.flock(lock, fcntl.LOCK_SH)
            done = run_program(argv, seconds, os.fsencode(stdin), variables, holding=lock)
        except FileNotFoundError:
            raise UsageError("git is not on PATH; install it") from None
        except TooSlow:
            raise GitError(f"git {arguments[0]} did not finish in {seconds:g} s") from None
        finally:
            if lock is not None:
                fcntl.flock(lock, fcntl.LOCK_UN)
                os.close(lock)
        return GitResult(done.code, os.fsdecode(done.out), os.fsdecode(done.err))

    def argv(self, *arguments: str) -> list[str]:
        settings = (word for setting in _SETTINGS for word in ("-c", setting))
        return ["git", "-C", str(self.cwd), *settings, *self.options, *arguments]

    def environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
        return {**inherited, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C", **self.env}


@cache
def require_recent_git() -> None:
    version = Git(Path("/"))("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        raise UsageError(f"squid-bot needs git {'.'.join(map(str, OLDEST_GIT))} or later, and this is {version}")
