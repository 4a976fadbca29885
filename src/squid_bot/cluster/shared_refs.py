"""Carries files between boxes, as commits under refs/squid/ on the remote that they share. No branch shows them."""

from dataclasses import dataclass

import msgspec
from msgspec import Struct

from squid_bot.git.clone import Clone
from squid_bot.store.work import Run


class CheckpointNotes(Struct, frozen=True):
    """A checkpoint's commit message."""

    host: str
    outbox: dict[str, str]


@dataclass(frozen=True)
class Saved:
    commit: str
    tree: str
    notes: CheckpointNotes


class SharedRefs:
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
