"""What is remembered of main's health."""

from msgspec import Struct

from squid_bot.forge.model import Base
from squid_bot.store.store import Store
from squid_bot.store.table import Cell
from squid_bot.triage.model import Digest


class Incident(Struct, frozen=True):
    started_at: float
    digest: Digest  # of the red commit that the remedy in hand is for
    culprit: str | None = None
    revert: int | None = None  # a pull request
    reverted: bool = False
    issue: int | None = None
    repairs: int = 0
    rechecked_after: int | None = None  # the repair's run whose getting stuck had the checks run again


class MainHistory(Struct, frozen=True):
    greens: tuple[str, ...] = ()  # the last two commits that CI passed, the newest first
    incident: Incident | None = None

    def rechecked(self, base: Base) -> tuple[str, ...]:
        """While a failed check is run again the forge shows no result for it, but main is no less red."""
        digest = self.incident.digest if self.incident else None
        if digest is None or digest.head_sha != base.tip:
            return ()
        pending = {check.name for check in base.commits[0].checks if check.state == "pending" and check.attempt > 1}
        return tuple(failure.check for failure in digest.failed if failure.check in pending)


def main_history(store: Store) -> Cell[MainHistory]:
    return Cell(store.database, "main_history", MainHistory)
