"""What a subject expects next, as it says after each turn."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Outlook:
    busy: bool = False  # something can still move without a person
    wake_at: float | None = None  # when it wants its next turn, if nothing else brings one
    wrote: bool = False  # to the forge, so a reading from before now is of no use to it
    has_news: bool = False  # for other subjects, though it added nothing to the ledger
    tentative: bool = False  # it did not get as far as what failed last time, so its setback stands

    @classmethod
    def joined(cls, outlooks: Iterable["Outlook"]) -> "Outlook":
        parts = list(outlooks)
        times = [part.wake_at for part in parts if part.wake_at is not None]
        return cls(any(part.busy for part in parts), min(times, default=None))
