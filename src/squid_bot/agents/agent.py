"""What the fleet needs of a program that edits files."""

import hashlib
import os
import signal
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal

from squid_bot.agents.logins import Login, LoginFile
from squid_bot.agents.outcome import Cost, Outcome
from squid_bot.config.schema import AgentSettings, Command
from squid_bot.jobs.sandbox.home import owners
from squid_bot.jobs.sandbox.policy import Access

# Whether a run can be stopped at its budget.
Capping = Literal["by itself", "on an estimate", "where it reports its cost", "never"]
Meter = Callable[[], Cost | None]  # what a run has cost so far
NOT_RUN = (126, 127)  # a shell's exit codes for a program that it could not start


@dataclass(frozen=True)
class Invocation:
    budget_usd: float = 0
    seconds: float = 0  # that the run may take
    read_only: bool = False
    session: str | None = None  # to resume
    confined: bool = False  # the fleet's sandbox is around it
    shared_folders: tuple[str, ...] = ()  # outside the worktree, which it must be able to write


@dataclass(frozen=True)
class Ended:
    exit_code: int
    output: Path
    errors: Path
    at: float


class Agent(ABC):
    is_model: ClassVar[bool] = False
    variables: ClassVar[tuple[str, ...]] = ()  # of the owner's environment; `*` is a wildcard
    rules_files: tuple[str, ...] = ()  # patterns for where its users keep a repository's rules
    # A confined run gets new folders at these places in its home, with the owner's settings and logins copied in.
    own_folders: tuple[str, ...] = ()
    settings_files: tuple[str, ...] = ()  # patterns within those
    login_files: tuple[str, ...] = ()
    seconds_to_cancel: ClassVar[float] = 0  # that it is given to heed the run's cancel file

    def __init__(self, name: str, settings: AgentSettings) -> None:
        self.name = name
        self.settings = settings

    @abstractmethod
    def command(self, invocation: Invocation) -> Command:
        """It runs in the worktree, with the brief on stdin."""

    @abstractmethod
    def outcome(self, ended: Ended) -> Outcome: ...

    @abstractmethod
    def meter(self, output: Path, outbox: Path, find_own: Callable[[str], Path]) -> Meter:
        """`find_own` says where one of its own folders is in this run."""

    @property
    def capping(self) -> Capping:
        return "where it reports its cost"

    def own_command(self) -> Command:
        """What has to be installed."""
        return self.command(Invocation())

    def passed_variables(self) -> tuple[str, ...]:
        """What it gets of the owner's environment, and no other step does."""
        return (*self.variables, *self.settings.pass_env)

    @cached_property
    def account(self) -> str:
        """Stands for the login that it uses, whatever a repository calls it. Limits belong to that."""
        patterns = self.passed_variables()
        login = sorted(pair for pair in os.environ.items() if any(fnmatchcase(pair[0], it) for it in patterns))
        program = self.settings.command or (self.settings.kind or self.name).lower()
        return hashlib.sha256(repr((program, login)).encode()).hexdigest()[:16]

    def fixed_variables(self, invocation: Invocation) -> Mapping[str, str]:
        return {}

    def secret_variables(self) -> Mapping[str, str]:
        """For a confined run: keys that it would read from the owner's keychain."""
        return {}

    def credentials(self) -> Access:
        """The owner's files that it needs in order to reach its model, outside its own folders."""
        return Access()

    def logins(self, folder: str) -> Mapping[str, Login]:
        """The originals of the files that hold its login in that folder of its own."""
        return {name: LoginFile(owners(folder) / name) for name in self.login_files}

    def readable(self, line: str) -> Iterator[str]:
        """One line of its output, for a person."""
        yield line

    def login_check(self) -> tuple[str, ...] | None:
        """A command that fails when it is logged out, and spends nothing."""
        return None

    def flaw_in_login(self) -> str | None:
        """What its own check would not notice."""
        return None


def cut_short(exit_code: int) -> Outcome | None:
    """Reads the exit codes by which a shell says that it could not run a program, or that a signal ended one."""
    if exit_code in NOT_RUN:
        return Outcome("failed", f"its command could not be run (exit {exit_code})")
    if 0 < exit_code - 128 < 32:
        return Outcome("killed", f"it was ended by {signal.Signals(exit_code - 128).name}")
    return None
