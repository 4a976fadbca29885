"""What travels between the coordinator and its workers. An order names an agent; it never holds a command."""

from dataclasses import dataclass

import msgspec
from msgspec import Struct

from squid_bot import __version__
from squid_bot.agents.runner import RunReport
from squid_bot.git.clone import Clone
from squid_bot.store.work import Run

RUN_WORKFLOW = "SquidRun"
ATTEMPT_ACTIVITY = "squid-attempt"
HANDED_BACK = "HandedBack"  # an attempt that a worker declined, which counts as no failure
# The only files that an order may write.
INPUTS = ("brief.md", "digest.json", "failed.log", "last-handoff.md", "lessons.md")


@dataclass(frozen=True)
class Names:
    """On the server."""

    fleet: str

    def run_queue(self, version: str = __version__) -> str:
        """Each version has its own, so that no worker gets an order that it might misread."""
        return f"squid-bot/{self.fleet}/{version}"

    @property
    def presence_queue(self) -> str:
        return f"squid-bot/{self.fleet}/hosts"

    def workflow_id(self, issue: int) -> str:
        return f"{self.fleet}#{issue}"


class Order(Struct, frozen=True):
    run: Run
    inputs: dict[str, str] = msgspec.field(name="papers")  # as orders in flight have it
    max_run_usd: float
    max_run_minutes: float
    checkpoint_seconds: float


class Beat(Struct, frozen=True):
    host: str
    attempt: int
    output_bytes: int = 0
    checkpointed: bool = False


class Result(Struct, frozen=True):
    attempt: int
    commit: str
    report: RunReport


class CheckpointNotes(Struct, frozen=True):
    """A checkpoint's commit message."""

    host: str
    outbox: dict[str, str]
    usd: float = 0  # what the run has spent so far, in all its attempts


@dataclass(frozen=True)
class Saved:
    commit: str
    tree: str
    notes: CheckpointNotes


class SharedRefs:
    """Carries files between boxes, as commits under refs/squid/ on their shared remote. No branch shows them."""

    def __init__(self, clone: Clone) -> None:
        self.clone = clone

    def put_start(self, run: Run) -> None:
        start = self.clone.scratch_commit(run.start.tree, (run.start.head,), f"Start of run {run.id}")
        resumed = self.clone.scratch_commit(run.task.tree or run.start.tree, (start,), "Where it goes on from")
        self.clone.push_ref(resumed, f"{_folder(run)}/start")

    def get_start(self, run: Run) -> None:
        self.clone.fetch_ref(f"{_folder(run)}/start", f"refs/squid/shared/issue-{run.issue}")

    def put(self, run: Run, attempt: int, tree: str, notes: CheckpointNotes) -> str:
        """Each attempt has a ref of its own, so a box that was cut off can overwrite nothing of its successor's."""
        commit = self.clone.scratch_commit(tree, (run.start.head,), msgspec.json.encode(notes).decode())
        self.clone.push_ref(commit, f"{_folder(run)}/attempt-{attempt}")
        return commit

    def get(self, run: Run, attempt: int) -> Saved:
        local = f"refs/squid/shared/issue-{run.issue}-attempt"
        self.clone.fetch_ref(f"{_folder(run)}/attempt-{attempt}", local)
        commit, tree, message = self.clone.git("log", "-1", "--format=%H %T %B", local).split(" ", 2)
        return Saved(commit, tree, msgspec.json.decode(message, type=CheckpointNotes))

    def latest(self, run: Run, before: float = float("inf")) -> Saved | None:
        attempts = (int(ref.rpartition("-")[2]) for ref in self.clone.remote_refs(f"{_folder(run)}/attempt-*"))
        newest = max((attempt for attempt in attempts if attempt < before), default=None)
        return self.get(run, newest) if newest else None

    def clear(self, issue: int) -> None:
        self.clone.delete_remote_refs(self.clone.remote_refs(f"refs/squid/issue-{issue}/*"))


def _folder(run: Run) -> str:
    return f"refs/squid/issue-{run.issue}/run-{run.id}"
