"""The closed set of things that can be decided about a pull request. Each has a state to show, and a reason."""

from dataclasses import dataclass

from squid_bot.triage.model import Digest


@dataclass(frozen=True)
class Wait:
    state: str
    reason: str
    patience: float | None  # seconds until it becomes a question; None where another part of the fleet asks
    moves_alone: bool = False  # it ends without a person, and without another pull request moving first
    until: float | None = None  # when to look again, if time alone ends it
    common_cause: str | None = None  # those that wait for the same thing share one question


@dataclass(frozen=True)
class Release:
    reason: str
    state: str = "released"


@dataclass(frozen=True)
class Retrigger:
    """Back to draft and ready again, which starts a fresh run."""

    reason: str
    state: str = "retriggered"


@dataclass(frozen=True)
class Rerun:
    reason: str
    run_id: int
    attempt: int  # the one that failed
    state: str = "rerunning"


@dataclass(frozen=True)
class NeedsFix:
    reason: str
    digest: Digest
    patience: float | None = None  # as for a wait
    state: str = "needs-fix"


@dataclass(frozen=True)
class UpdateBranch:
    reason: str
    state: str = "updating"


@dataclass(frozen=True)
class Dispatch:
    reason: str
    workflow: str
    state: str = "dispatching"


@dataclass(frozen=True)
class Dequeue:
    reason: str
    state: str = "dequeuing"


@dataclass(frozen=True)
class Merge:
    reason: str
    state: str = "merging"


Decision = Wait | Release | Retrigger | Rerun | NeedsFix | UpdateBranch | Dispatch | Dequeue | Merge

# States that something besides a person reads.
HELD = "held"
UNREADABLE = "unreadable"
WAITING_ON_MAIN = "waiting-on-main"
MERGEABILITY_UNKNOWN = "mergeability-unknown"
SCREENING = "screening"
SCREENED = "screened"
