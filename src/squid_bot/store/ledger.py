"""The append-only history: events, each with the readable line that `up` prints, and the workers' time by the hour."""

import math
import threading
from collections import Counter
from typing import Any

import msgspec
from msgspec import Struct, field

from squid_bot.clock import HOUR, Clock
from squid_bot.store.database import Database
from squid_bot.store.table import Table
from squid_bot.text import one_line

MESSAGE_LIMIT = 600


class Event(msgspec.Struct, frozen=True):
    id: int
    at: float
    kind: str
    number: int | None  # the issue or pull request
    message: str
    data: dict[str, Any]


class Ledger:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self._local = threading.local()

    @property
    def news_from_this_thread(self) -> int:
        """How many events it has added, other than faults."""
        return getattr(self._local, "news", 0)

    def add(self, kind: str, number: int | None, message: str, **data: object) -> None:
        self._local.news = self.news_from_this_thread + (kind != "fault")
        self._database.execute(
            "INSERT INTO ledger (at, kind, number, message, data) VALUES (?, ?, ?, ?, ?)",
            self._clock.now(),
            kind,
            number,
            one_line(message, MESSAGE_LIMIT),
            msgspec.json.encode(data).decode(),
        )

    def add_unless_repeated(self, kind: str, number: int | None, message: str) -> None:
        """For faults that each turn meets again: the same one is logged once an hour."""
        recent = self.of_kind(kind, since=self._clock.now() - HOUR)
        if all(event.message != one_line(message, MESSAGE_LIMIT) for event in recent):
            self.add(kind, number, message)

    def prune(self, before: float) -> None:
        self._database.execute("DELETE FROM ledger WHERE at < ?", before)

    def last_id(self, before: float = math.inf) -> int:
        rows = self._database.execute("SELECT id FROM ledger WHERE at < ? ORDER BY id DESC LIMIT 1", before)
        return int(rows[0][0]) if rows else 0

    def after(self, event_id: int) -> list[Event]:
        return self._select("WHERE id > ? ORDER BY id", event_id)

    def of_kind(self, kind: str, since: float = 0) -> list[Event]:
        return self._select("WHERE kind = ? AND at >= ? ORDER BY at, id", kind, since)

    def about(self, number: int, kind: str) -> list[Event]:
        return self._select("WHERE number = ? AND kind = ? ORDER BY id", number, kind)

    def last_of_kind(self, kind: str, count: int) -> list[Event]:
        return self._select("WHERE kind = ? ORDER BY at DESC LIMIT ?", kind, count)

    def latest(self, count: int, about: tuple[int, ...] = ()) -> list[Event]:
        """The last few events, oldest first: all of them, or those about some issues and pull requests."""
        condition = f"WHERE number IN ({', '.join('?' * len(about))})" if about else ""
        return self._select(f"{condition} ORDER BY id DESC LIMIT ?", *about, count)[::-1]

    def _select(self, clauses: str, *parameters: object) -> list[Event]:
        rows = self._database.execute(f"SELECT id, at, kind, number, message, data FROM ledger {clauses}", *parameters)
        try:
            return [Event(row[0], row[1], row[2], row[3], row[4], msgspec.json.decode(row[5])) for row in rows]
        except (ValueError, TypeError, msgspec.DecodeError) as error:
            self._database.refuse_as_damaged(f"an event in the ledger: {error}")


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

    def prune(self, before: float) -> None:
        for start in self._hours.keys():  # noqa: SIM118
            if int(start) < before:
                self._hours.delete(start)

    def between(self, since: float, until: float) -> list[Hour]:
        """The hours that begin in this span."""
        return [hour for hour in self._hours.since(int(since)) if hour.start < until]
