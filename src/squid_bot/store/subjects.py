"""What takes turns, and how one stands while its turns fail or hang."""

from typing import NamedTuple

from msgspec import Struct

from squid_bot.store.states import Word


class Kind(Word):
    READING = "reading"
    BASE = "base"
    CHECKS = "checks"
    STATUSES = "statuses"
    ISSUE = "issue"
    LAUNCH = "launch"
    SCREENING = "screening"
    MAIN = "main"
    PR = "pr"
    QUEUE = "queue"
    AFTERMATH = "aftermath"
    CONFIG = "config"
    CHORES = "chores"
    FLAKES = "flakes"
    PRESSURE = "pressure"


_NAMES = {
    Kind.READING: "reading the forge",
    Kind.BASE: "fetching the base branch",
    Kind.CHECKS: "running checks",
    Kind.STATUSES: "posting the results of checks",
    Kind.LAUNCH: "launching",
    Kind.MAIN: "watching the base branch",
    Kind.QUEUE: "tending the pull requests",
    Kind.AFTERMATH: "watching what has merged",
    Kind.CONFIG: "reading the changed config",
    Kind.CHORES: "housekeeping",
    Kind.FLAKES: "learning flakes",
    Kind.PRESSURE: "recording the load",
}


class Subject(NamedTuple):
    kind: Kind
    number: int = 0

    def __str__(self) -> str:
        if self.number:
            return f"{'PR' if self.kind == Kind.PR else 'issue'} #{self.number}"
        return _NAMES.get(self.kind, self.kind.value)

    @property
    def topic(self) -> str:
        """Of the question about its setback."""
        return f"setback:{self.kind}:{self.number}"

    @classmethod
    def of_topic(cls, topic: str) -> "Subject | None":
        match topic.split(":"):
            case ["setback", kind, number]:
                return cls(Kind(kind), int(number))
        return None


class Setback(Struct, frozen=True):
    subject: Subject
    reason: str
    since: float
    faults: int = 0  # in a row
    retry_at: float | None = None  # None while its turn is still going, and slow

    def holds_at(self, now: float) -> bool:
        return self.retry_at is None or now < self.retry_at
