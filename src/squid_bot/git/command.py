"""Runs git with hooks off and without the caller's repository variables."""

import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from squid_bot.errors import NoRoom, SquidError, UsageError
from squid_bot.files import is_nearly_full, locked

OLDEST_GIT = (2, 38)  # for `merge-tree --write-tree`
TIMEOUT_SECONDS = 1800
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.autoDetach=false", "core.quotePath=false")
_NO_ROOM = re.compile(r"^(fatal|error): .*(No space left on device|Disk quota exceeded|Out of diskspace)", re.M)
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


class GitError(SquidError):
    def __init__(self, message: str, stderr: str = "") -> None:
        super().__init__(message)
        self.stderr = stderr


@dataclass(frozen=True)
class Git:
    """git, aimed at one repository.

    Each command runs in its own session and holds `lock`. So neither Ctrl-C nor a kill of this process cuts
    one short, and a restarted fleet waits for a command that its predecessor left running.
    """

    cwd: Path
    options: tuple[str, ...] = ()
    lock: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
        """The output, without its last newline. Raises GitError on failure."""
        result = self.attempt(*arguments, stdin=stdin, env=env)
        if result.returncode != 0:
            raise self.failure(arguments[0], result)
        return result.stdout.removesuffix("\n")

    def with_settings(self, settings: Mapping[str, str]) -> "Git":
        words = (word for name, value in settings.items() for word in ("-c", f"{name}={value}"))
        return replace(self, options=(*self.options, *words))

    def failure(self, action: str, result: subprocess.CompletedProcess[str]) -> SquidError:
        """git has many ways to say that it could not write, and not all of them give the cause."""
        if is_nearly_full(self.cwd) or _NO_ROOM.search(result.stderr):
            return NoRoom(self.cwd)
        return failure(action, result)

    def maybe(self, *arguments: str) -> str | None:
        """The output, or None where git's answer is no."""
        result = self.attempt(*arguments)
        return result.stdout.removesuffix("\n") if result.returncode == 0 else None

    def entries(self, *arguments: str) -> list[str]:
        """The output of a command that was given `-z`."""
        return [entry for entry in self(*arguments).split("\0") if entry]

    def attempt(
        self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        inherited = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
        with locked(self.lock) if self.lock else nullcontext() as descriptor:
            try:
                done = subprocess.run(
                    ["git", "-C", str(self.cwd), *settings, *self.options, *arguments],
                    input=stdin.encode(errors="surrogateescape"),
                    capture_output=True,
                    env={**inherited, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C", **self.env, **(env or {})},
                    pass_fds=() if descriptor is None else (descriptor,),
                    start_new_session=True,
                    timeout=TIMEOUT_SECONDS,
                )
            except FileNotFoundError:
                raise UsageError("git is not on PATH; install it") from None
            except subprocess.TimeoutExpired:
                raise GitError(f"git {arguments[0]} did not finish in {TIMEOUT_SECONDS} s") from None
        # Decoded here, as text mode would turn each carriage return in a diff or a file's name into a newline.
        stdout, stderr = (stream.decode(errors="surrogateescape") for stream in (done.stdout, done.stderr))
        return subprocess.CompletedProcess(done.args, done.returncode, stdout, stderr)


def failure(action: str, result: subprocess.CompletedProcess[str]) -> GitError:
    lines = [line.strip() for line in result.stderr.splitlines() if line.strip() and not line.startswith("hint:")]
    return GitError(f"git {action} failed: {' '.join(lines[:4]) or f'exit {result.returncode}'}", result.stderr)


def require_recent_git() -> None:
    version = Git(Path("/"))("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        raise UsageError(f"squid-bot needs git {'.'.join(map(str, OLDEST_GIT))} or later, and this is {version}")
