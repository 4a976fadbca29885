"""What the owner has asked of an issue. It waits here for the issue's own turn, which alone writes its record."""

from typing import Literal

from msgspec import Struct

from squid_bot.store.database import Database
from squid_bot.store.table import Table

RequestKind = Literal["steer", "take", "give"]


class Request(Struct, frozen=True):
    id: int
    issue: int
    kind: RequestKind
    text: str = ""  # the note to steer by, or the commit that is given back


class Requests:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._table = Table(database, "request", Request, key=lambda it: it.id, shelf=lambda it: str(it.issue))

    def add(self, issue: int, kind: RequestKind, text: str = "") -> Request:
        with self._database.transaction():
            return self._table.put(Request(self._database.next_number("request"), issue, kind, text))

    def of(self, issue: int) -> list[Request]:
        """Oldest first."""
        return self._table.on(str(issue))

    def all(self) -> list[Request]:
        return self._table.all()

    def handovers(self) -> set[int]:
        """The issues that are about to be taken, or given back."""
        return {request.issue for request in self._table.all() if request.kind != "steer"}

    def settle(self, *requests: Request) -> None:
        """Call in the transaction that makes their effect, so that it happens once."""
        for request in requests:
            self._table.delete(request.id)
