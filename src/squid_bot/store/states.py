"""The states that are stored and shown. Each knows what it means, so that no package matches on their spelling."""

from enum import Enum


class Word(str, Enum):
    """It prints as its value."""

    def __str__(self) -> str:
        return str(self.value)


class IssueState(Word):
    QUEUED = "queued"
    RUNNING = "running"
    IN_PR = "in_pr"
    ASKING = "asking"
    SPLIT = "split"
    TAKEN = "taken"
    MERGED = "merged"
    UNDONE = "undone"
    DROPPED = "dropped"

    @property
    def is_parked(self) -> bool:
        """It needs no worker and no money until a person, or one of its parts, moves."""
        return self in (IssueState.ASKING, IssueState.SPLIT, IssueState.TAKEN)


WaitsFor = Enum("WaitsFor", "CHECKS AGENT REVIEW MAIN PERSON FORGE NOTHING")


class PullState(Word):
    waits_for: WaitsFor

    def __new__(cls, value: str, waits_for: WaitsFor) -> "PullState":
        state = str.__new__(cls, value)
        state._value_, state.waits_for = value, waits_for
        return state

    NEW = "new", WaitsFor.FORGE
    UNREADABLE = "unreadable", WaitsFor.FORGE
    MERGEABILITY_UNKNOWN = "mergeability-unknown", WaitsFor.FORGE
    UPDATING = "updating", WaitsFor.FORGE
    BEHIND = "behind", WaitsFor.MAIN
    ENQUEUED = "enqueued", WaitsFor.FORGE
    DEQUEUING = "dequeuing", WaitsFor.FORGE
    QUEUED = "queued", WaitsFor.CHECKS
    RELEASED = "released", WaitsFor.CHECKS
    RETRIGGERED = "retriggered", WaitsFor.CHECKS
    CHECKING = "checking", WaitsFor.CHECKS
    CHECKS_MISSING = "checks-missing", WaitsFor.FORGE
    RERUNNING = "rerunning", WaitsFor.CHECKS
    DISPATCHING = "dispatching", WaitsFor.CHECKS
    MATRIX = "matrix", WaitsFor.CHECKS
    SCREENING = "screening", WaitsFor.CHECKS
    SCREENED = "screened", WaitsFor.MAIN
    NEEDS_FIX = "needs-fix", WaitsFor.AGENT
    UNREVIEWED = "unreviewed", WaitsFor.REVIEW
    WAITING_ON_MAIN = "waiting-on-main", WaitsFor.MAIN
    YIELDING = "yielding", WaitsFor.MAIN
    MAIN_UNVERIFIED = "main-unverified", WaitsFor.MAIN
    HELD = "held", WaitsFor.PERSON
    BLOCKED = "blocked", WaitsFor.PERSON
    WRONG_BASE = "wrong-base", WaitsFor.PERSON
    UNAPPROVED = "unapproved", WaitsFor.PERSON
    REVIEW_REQUIRED = "review-required", WaitsFor.PERSON
    CHANGES_REQUESTED = "changes-requested", WaitsFor.PERSON
    NEEDS_OWNER = "needs-owner", WaitsFor.PERSON
    RERUNS_SPENT = "reruns-spent", WaitsFor.PERSON
    NO_REQUIRED_CHECKS = "no-required-checks", WaitsFor.FORGE
    DEPENDENCY = "dependency", WaitsFor.PERSON
    DEPENDENCY_CYCLE = "dependency-cycle", WaitsFor.PERSON
    DEPENDENCY_CLOSED = "dependency-closed", WaitsFor.PERSON
    MERGING = "merging", WaitsFor.NOTHING
    MERGED = "merged", WaitsFor.NOTHING
    CLOSED = "closed", WaitsFor.NOTHING


EndedBy = Enum("EndedBy", "ITSELF THE_CLOCK A_PERSON")


class Cause(Word):
    """Why nothing launches."""

    ended_by: EndedBy

    def __new__(cls, value: str, ended_by: EndedBy = EndedBy.ITSELF) -> "Cause":
        cause = str.__new__(cls, value)
        cause._value_, cause.ended_by = value, ended_by
        return cause

    STOP_FILE = "stop-file", EndedBy.A_PERSON
    PAUSED = "paused", EndedBy.A_PERSON
    NO_WORKERS = "no-workers", EndedBy.A_PERSON
    FAILURES = "failures", EndedBy.A_PERSON
    LOGGED_OUT = "logged-out", EndedBy.A_PERSON
    USAGE_LIMIT = "usage-limit", EndedBy.THE_CLOCK
    MAX_USAGE = "max-usage", EndedBy.THE_CLOCK
    DAY_BUDGET = "day-budget", EndedBy.THE_CLOCK
    RESERVED = "budget-reserved"
    OFFLINE = "offline"
    OVERLOADED = "overloaded"
    TRIAL = "trial"
    BOX_RED = "box-red"
    BOX_YELLOW = "box-yellow"
    NO_HOST = "no-host"
    BACKLOG = "backlog"
    FULL = "full"
    FLEET_FULL = "fleet-full"
    ANOTHERS_TURN = "anothers-turn"
    RAMP = "ramp"

    @property
    def ends_with_resume(self) -> bool:
        return self in (Cause.PAUSED, Cause.FAILURES, Cause.LOGGED_OUT)
