"""What a loop expects next, as it says after each tick."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Outlook:
    busy: bool = False  # something can still move without a person
    wake_at: float | None = None  # when the passing of time alone changes a decision

    @classmethod
    def joined(cls, outlooks: Iterable["Outlook"]) -> "Outlook":
        parts = list(outlooks)
        times = [part.wake_at for part in parts if part.wake_at is not None]
        return cls(any(part.busy for part in parts), min(times, default=None))
