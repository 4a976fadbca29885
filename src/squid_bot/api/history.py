"""What has happened, and a place for a front end to keep records of its own."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

from squid_bot.fleet.news import News
from squid_bot.fleet.repository import Repository
from squid_bot.forge.model import Check
from squid_bot.forge.protocol import History, MergedPull, OverBudget, PastRun, Rationed
from squid_bot.git.checkout import Identity
from squid_bot.git.clone import Clone
from squid_bot.store.ledger import Event
from squid_bot.store.pressure import PressureLog, Sample, by_signal
from squid_bot.store.scorecard import RUN_ENDED, Scorecard, scorecard
from squid_bot.store.table import Cell, Key, Table

__all__ = ["RUN_ENDED", "Check", "History", "MergedPull", "OverBudget", "PastRun", "Rationed", "Sample", "by_signal"]
T = TypeVar("T")


class Past:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self.on_the_forge = repository.history

    def events(self, kind: str, since: float = 0) -> list[Event]:
        return self._repository.store.ledger.of_kind(kind, since)

    def mark(self) -> tuple[int, bytes]:
        """It changes with each event, and whenever a command or a job has done something."""
        return self._repository.store.ledger.last_id(), self._repository.bell.last_ring()

    def news(self, show: Callable[[Event], None]) -> News:
        """Of the events from now on."""
        return News(self._repository.store.ledger, self._repository.clock, show)

    def scorecard(self, since: float, until: float) -> Scorecard:
        return scorecard(self._repository.store, since, until)

    def seconds_worked(self, since: float, until: float) -> dict[float, float]:
        """By the start of each hour."""
        return {hour.start: hour.worked for hour in self._repository.store.timesheet.between(since, until)}

    def hourly_pressure(self, since: float) -> list[Sample]:
        return list(PressureLog(self._repository.store.database).hourly(since))

    @property
    def web_address(self) -> str | None:
        return hosting.place.page if (hosting := self._repository.hosting) else None

    @property
    def untold(self) -> str:
        """What the forge keeps from a report."""
        return hosting.place.untold if (hosting := self._repository.hosting) else ""

    def clone_for_publishing(self) -> Clone:
        """Its own, so that publishing never holds up the fleet, nor carries the owner's name."""
        return Clone(self._repository.paths.root / "dashboard.git", self._repository.clone.remote, Identity())


class Notebook:
    """Its records are in the repository's database, so that they can share a transaction with an action."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    def table(
        self, kind: str, shape: type[T], key: Callable[[T], Key], shelf: Callable[[T], str] = lambda _: ""
    ) -> Table[T]:
        return Table(self._repository.store.database, kind, shape, key, shelf)

    def cell(self, kind: str, shape: type[T]) -> Cell[T]:
        return Cell(self._repository.store.database, kind, shape)

    def next_number(self, counter: str) -> int:
        return self._repository.store.database.next_number(counter)

    def transaction(self) -> AbstractContextManager[None]:
        return self._repository.store.transaction()

    def log(self, kind: str, message: str) -> None:
        self._repository.store.ledger.add(kind, None, message)

    def log_fault(self, message: str, number: int | None = None) -> None:
        self._repository.store.ledger.add_unless_repeated("fault", number, message)
