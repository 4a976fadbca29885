"""The closed set of things that can be decided about a pull request. Each has a state to show, and a reason."""

from typing import ClassVar

from msgspec import Struct

from squid_bot.triage.model import Digest


class Wait(Struct, frozen=True):
    state: str
    reason: str
    patience: float | None  # seconds until it becomes a question; None where another part of the fleet asks
    moves_alone: bool = False  # it ends without a person, and without another pull request moving first
    until: float | None = None  # when to look again, if time alone ends it
    common_cause: str | None = None  # those that wait for the same thing share one question


class Release(Struct, frozen=True):
    reason: str
    state: ClassVar[str] = "released"


class Retrigger(Struct, frozen=True):
    """Back to draft and ready again, which starts a fresh run."""

    reason: str
    state: ClassVar[str] = "retriggered"


class Rerun(Struct, frozen=True):
    reason: str
    run_id: int
    attempt: int  # the one that failed
    state: ClassVar[str] = "rerunning"


class NeedsFix(Struct, frozen=True):
    reason: str
    digest: Digest
    patience: float | None = None  # as for a wait
    state: ClassVar[str] = "needs-fix"


class UpdateBranch(Struct, frozen=True):
    reason: str
    state: ClassVar[str] = "updating"


class Dispatch(Struct, frozen=True):
    reason: str
    workflow: str
    state: ClassVar[str] = "dispatching"


class Dequeue(Struct, frozen=True):
    reason: str
    state: ClassVar[str] = "dequeuing"


class Merge(Struct, frozen=True):
    reason: str
    state: ClassVar[str] = "merging"


Decision = Wait | Release | Retrigger | Rerun | NeedsFix | UpdateBranch | Dispatch | Dequeue | Merge

# States that something besides a person reads.
HELD = "held"
UNREADABLE = "unreadable"
WAITING_ON_MAIN = "waiting-on-main"
MERGEABILITY_UNKNOWN = "mergeability-unknown"
SCREENING = "screening"
SCREENED = "screened"
