"""How the workers' time was spent, hour by hour."""

from collections import Counter

from msgspec import Struct, field

from squid_bot.clock import HOUR
from squid_bot.store.database import Database
from squid_bot.store.table import Table


class Hour(Struct, frozen=True):
    start: int
    worked: float = 0  # worker-seconds
    idle: dict[str, float] = field(default_factory=dict)  # worker-seconds, by cause


class Timesheet:
    def __init__(self, database: Database) -> None:
        self._hours = Table(database, "hour", Hour, key=lambda hour: hour.start)

    def book(self, since: float, until: float, working: int, idle: int, cause: str) -> None:
        """Adds a stretch of time in which this many workers ran, and that many stood idle for one cause."""
        while since < until:
            start = int(since // HOUR * HOUR)
            seconds = min(until, start + HOUR) - since
            hour = self._hours.get(start) or Hour(start)
            idled = Counter(hour.idle) + Counter({cause: idle * seconds})
            self._hours.put(Hour(start, hour.worked + working * seconds, dict(idled)))
            since += seconds

    def between(self, since: float, until: float) -> list[Hour]:
        """The hours that begin in this span."""
        return [hour for hour in self._hours.since(int(since)) if hour.start < until]
