"""Any program as an editor: `[agents.NAME] command = ...`."""

import signal
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from squid_bot.config.schema import Command
from squid_bot.editors.outcome import Outcome

# How a shell reports that it could not run a program, and that a signal ended one.
_COULD_NOT_RUN = (126, 127)
_KILLED = {128 + number for number in signal.Signals if number < 32}


@dataclass(frozen=True)
class CommandEditor:
    name: str
    line: Command

    def command(self) -> Command:
        return self.line

    def outcome(self, exit_code: int, output: Path) -> Outcome:
        """A codemod often exits 1 after good work, so only the codes that mean it was cut short count."""
        if exit_code in _COULD_NOT_RUN:
            return Outcome("failed", f"its command could not be run (exit {exit_code})")
        if exit_code in _KILLED:
            return Outcome("killed", f"it was ended by {signal.Signals(exit_code - 128).name}")
        return Outcome("done", f"exit {exit_code}")

    def readable(self, line: str) -> Iterator[str]:
        yield line
