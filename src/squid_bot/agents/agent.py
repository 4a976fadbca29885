"""What the fleet needs of a program that edits files."""

import os
import signal
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from squid_bot.agents.outcome import Outcome
from squid_bot.config.schema import AgentSettings, Command
from squid_bot.text import decoded

TAIL_BYTES = 16_000


@dataclass(frozen=True)
class Invocation:
    budget_usd: float = 0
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
    fixed_variables: ClassVar[Mapping[str, str]] = {}
    own_folders: ClassVar[tuple[str, ...]] = ()  # for its login and sessions
    own_files: ClassVar[tuple[str, ...]] = ()
    settings_files: ClassVar[tuple[str, ...]] = ()  # within those, what could make the owner's own sessions run code

    def __init__(self, name: str, settings: AgentSettings) -> None:
        self.name = name
        self.settings = settings

    @abstractmethod
    def command(self, invocation: Invocation) -> Command:
        """It runs in the worktree, with the brief on stdin."""

    @abstractmethod
    def outcome(self, ended: Ended) -> Outcome: ...

    def readable(self, line: str) -> Iterator[str]:
        """One line of its output, for a person."""
        yield line

    def login_check(self) -> tuple[str, ...] | None:
        """A command that fails when it is logged out, and spends nothing."""
        return None


def cut_short(exit_code: int) -> Outcome | None:
    """Reads the exit codes by which a shell says that it could not run a program, or that a signal ended one."""
    if exit_code in (126, 127):
        return Outcome("failed", f"its command could not be run (exit {exit_code})")
    if 0 < exit_code - 128 < 32:
        return Outcome("killed", f"it was ended by {signal.Signals(exit_code - 128).name}")
    return None


def tail(path: Path) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
            return decoded(file.read()).strip()
    except FileNotFoundError:
        return ""
