"""How old a fork's head is. It runs and merges only if it is older than its approval, and a forge may not say.

A commit's checks date its first push anywhere. That may have been to another pull request, long before it came here.
"""

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.forge import labels
from squid_bot.forge.model import Label, PullRequest, Snapshot
from squid_bot.store.database import Database
from squid_bot.store.table import Cell, Table


class ForkSighting(Struct, frozen=True):
    number: int
    head: str
    at: float  # by the forge's clock, as a label's time is
    forced_at: float | None = None
    absent_at: float = 0  # when the pull request was last seen with another head

    def is_of(self, pr: PullRequest) -> bool:
        """After a forced push, the same head may have been away and come back unseen."""
        return (self.head, self.forced_at) == (pr.head, pr.forced_at)


class LastLook(Struct, frozen=True):
    at: float = 0


class ForkSightings:
    def __init__(self, database: Database) -> None:
        self._table = Table(database, "fork_sighting", ForkSighting, key=lambda it: it.number)
        self._last_look = Cell(database, "forks_last_look", LastLook)

    def note(self, snapshot: Snapshot, taken_at: float) -> None:
        """An approval that is there when a head is first seen may have been for another."""
        forks = {pr.number: pr for pr in snapshot.pull_requests if pr.fork}
        known = {sighting.number: sighting for sighting in self._table.all()}
        for pr in forks.values():
            seen = known.get(pr.number)
            if not (pr.checks.unreadable or (seen and seen.is_of(pr))):
                approved_at = pr.labels.get(labels.MERGE, Label()).at or 0
                at = max(pr.updated_at, approved_at, pr.forced_at or 0)
                self._table.put(ForkSighting(pr.number, pr.head, at, pr.forced_at, self._absent_at(pr, seen)))
        for number in known.keys() - forks.keys():
            self._table.delete(number)
        if forks:
            self._last_look.put(LastLook(taken_at))

    def dated(self, pr: PullRequest) -> PullRequest:
        """With the earliest time by which a fork's head is known to have been there, if any."""
        if not pr.fork:
            return pr
        seen, by_the_forge = self._table.get(pr.number), pr.checks.first_seen_at
        times = [seen.at] if seen and seen.is_of(pr) else []
        if by_the_forge and by_the_forge >= int(self._absent_at(pr, seen)):  # a forge counts whole seconds
            times.append(by_the_forge)
        return replace(pr, checks=replace(pr.checks, first_seen_at=min(times, default=None)))

    def _absent_at(self, pr: PullRequest, seen: ForkSighting | None) -> float:
        if seen is None:
            return 0
        return seen.absent_at if seen.head == pr.head else self._last_look.get().at
