"""The closed set of things that can be decided about a pull request. Each has a state to show, and a reason."""

from typing import ClassVar

from msgspec import Struct

from squid_bot.store.states import PullState
from squid_bot.triage.model import Digest


class Wait(Struct, frozen=True):
    state: PullState
    reason: str
    patience: float | None  # seconds until it becomes a question; None where another part of the fleet asks
    moves_alone: bool = False  # it ends without a person, and without another pull request moving first
    until: float | None = None  # when to look again, if time alone ends it
    common_cause: str | None = None  # those that wait for the same thing share one question


class Release(Struct, frozen=True):
    reason: str
    state: ClassVar[PullState] = PullState.RELEASED


class Retrigger(Struct, frozen=True):
    """Back to draft and ready again, which starts a fresh run."""

    reason: str
    state: ClassVar[PullState] = PullState.RETRIGGERED


class Rerun(Struct, frozen=True):
    reason: str
    run_id: int
    attempt: int  # the one that failed
    state: ClassVar[PullState] = PullState.RERUNNING


class NeedsFix(Struct, frozen=True):
    reason: str
    digest: Digest
    patience: float | None = None  # as for a wait
    state: ClassVar[PullState] = PullState.NEEDS_FIX


class UpdateBranch(Struct, frozen=True):
    reason: str
    to_merge: bool = False  # as the first in line, where the forge wants branches up to date
    state: ClassVar[PullState] = PullState.UPDATING


class Dispatch(Struct, frozen=True):
    reason: str
    workflow: str
    state: ClassVar[PullState] = PullState.DISPATCHING


class Dequeue(Struct, frozen=True):
    reason: str
    state: ClassVar[PullState] = PullState.DEQUEUING


class Merge(Struct, frozen=True):
    reason: str
    state: ClassVar[PullState] = PullState.MERGING


Decision = Wait | Release | Retrigger | Rerun | NeedsFix | UpdateBranch | Dispatch | Dequeue | Merge
