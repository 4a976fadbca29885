"""The small protocol through which the promoter starts runs, so that a run can also go to another machine."""

from typing import Literal, Protocol

from msgspec import Struct, field

from squid_bot.agents.outcome import Outcome
from squid_bot.store.work import Run

RunState = Literal["unstarted", "running", "ended"]
RED_NOTICE = "The box is RED, so the fleet asks for a checkpoint: run `squid-bot handoff write`. Start nothing heavy."


def leftover_ref(issue: int) -> str:
    """For what a worktree holds beyond its runs' work."""
    return f"refs/squid/work/issue-{issue}/leftover"


def saved_ref(run: Run) -> str:
    return f"refs/squid/work/issue-{run.issue}/run-{run.id}"


class RunReport(Struct, frozen=True):
    outcome: Outcome
    tree: str  # the files as the run left them, present in the fleet's clone
    outbox: dict[str, str] = field(default_factory=dict)  # what the agent left for the fleet, by file name
    worktree: str = ""
    last_edit_at: float = 0
    last_steps: tuple[str, ...] = ()  # the end of its transcript
    ended_at: float | None = None
    host: str | None = None  # in a fleet of several machines
    objections: tuple[str, ...] = ()  # of the push gate, to its files
    asleep_seconds: float = 0  # for which its machine was suspended meanwhile


class Checkpoint(Struct, frozen=True):
    tree: str
    output_bytes: int


class Runner(Protocol):
    """Every method may be called again after a crash."""

    def start(self, run: Run, inputs: dict[str, str]) -> None:
        """`inputs` are files for the agent to read, by name. One is `brief.md`."""

    def state(self, run: Run) -> RunState: ...

    def host_of(self, run: Run) -> str | None:
        """The other machine that it is running on, if any."""

    def stop(self, run: Run) -> None:
        """Returns at once; the run has ended when `state` says so."""

    def notify(self, run: Run, notice: str | None) -> None:
        """Sets, or takes back, words that `box-status` and `heavy-run` print to the agent."""

    def checkpoint(self, run: Run) -> Checkpoint | None:
        """Its files as they stand, without disturbing it. None before it has any."""

    def collect(self, run: Run) -> RunReport:
        """Of an ended run."""

    def release(self, issue: int) -> None:
        """The issue's worktree may go: its work has been saved."""
