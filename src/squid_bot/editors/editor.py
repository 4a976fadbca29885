"""What the fleet needs of a program that edits files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from squid_bot.config.schema import Command
from squid_bot.editors.outcome import Outcome


class Editor(Protocol):
    @property
    def name(self) -> str: ...

    def command(self) -> Command:
        """It runs in the worktree, with the brief on stdin."""

    def outcome(self, exit_code: int, output: Path) -> Outcome:
        """For a run that exited by itself."""

    def readable(self, line: str) -> Iterator[str]:
        """One line of its output, for a person."""
