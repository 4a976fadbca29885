"""How old a fork's head is. It runs and merges only if it is older than its approval, and a forge may not say."""

from msgspec import Struct

from squid_bot.forge import labels
from squid_bot.forge.model import Label, PullRequest, Snapshot
from squid_bot.store.database import Database
from squid_bot.store.table import Table


class ForkSighting(Struct, frozen=True):
    number: int
    head: str
    at: float  # by the forge's clock, as a label's time is
    forced_at: float | None = None


class ForkSightings:
    def __init__(self, database: Database) -> None:
        self._table = Table(database, "fork_sighting", ForkSighting, key=lambda it: it.number)

    def note(self, snapshot: Snapshot) -> None:
        """An approval that is there when a head is first seen may have been for another."""
        for pr in snapshot.pull_requests:
            if pr.fork and not pr.checks.unreadable and self.pushed_by(pr) is None:
                approved_at = pr.labels.get(labels.MERGE, Label()).at or 0
                at = max(pr.updated_at, approved_at, pr.forced_at or 0)
                self._table.put(ForkSighting(pr.number, pr.head, at, pr.forced_at))
        still_open = {pr.number for pr in snapshot.pull_requests}
        for sighting in self._table.all():
            if sighting.number not in still_open:
                self._table.delete(sighting.number)

    def pushed_by(self, pr: PullRequest) -> float | None:
        """No later than this. After a forced push, the same head may have been away and come back unseen."""
        seen = self._table.get(pr.number)
        return seen.at if seen and (seen.head, seen.forced_at) == (pr.head, pr.forced_at) else None
