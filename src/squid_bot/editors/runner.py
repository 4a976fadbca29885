"""The small protocol through which the promoter starts runs, so that a run can also go to another machine."""

from typing import Literal, Protocol

from msgspec import Struct

from squid_bot.editors.outcome import Outcome
from squid_bot.store.work import Run

RunState = Literal["unstarted", "running", "ended"]


class Report(Struct, frozen=True):
    outcome: Outcome
    tree: str  # the files as the run left them, present in the fleet's clone


class Runner(Protocol):
    """Every method may be called again after a crash."""

    def start(self, run: Run, brief: str) -> None: ...

    def state(self, run: Run) -> RunState: ...

    def stop(self, run: Run) -> None:
        """Returns at once; the run has ended when `state` says so."""

    def collect(self, run: Run) -> Report:
        """Of an ended run."""

    def release(self, issue: int) -> None:
        """The issue's worktree may go: its work has been saved."""
