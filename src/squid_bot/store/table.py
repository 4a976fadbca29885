"""Typed records in the database. A field added with a default needs no migration."""

from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec

from squid_bot.store.database import Database, UnreadableRecord, note_undecodable

T = TypeVar("T")
Key = int | str


class Table(Generic[T]):
    """All records of one kind, each under a key and on a shelf such as "open" or a commit's id."""

    def __init__(
        self,
        database: Database,
        kind: str,
        shape: type[T],
        key: Callable[[T], Key],
        shelf: Callable[[T], str] = lambda _: "",
    ) -> None:
        self._database = database
        self._kind = kind
        self._decode = msgspec.json.Decoder(shape).decode
        self._key = key
        self._shelf = shelf

    def get(self, key: Key) -> T | None:
        """Raises if it cannot be read. The listings pass over such a record, so that it holds up nothing else."""
        for (body,) in self._database.execute("SELECT body FROM records WHERE kind = ? AND key = ?", self._kind, key):
            return self._decoded(body)
        return None

    def all(self) -> list[T]:
        """In the order of their keys."""
        return self._select("")

    def on(self, shelf: str) -> list[T]:
        return self._select("AND shelf = ?", shelf)

    def since(self, key: Key) -> list[T]:
        """Those whose key is this one or a later one."""
        return self._select("AND key >= ?", key)

    def among(self, query_for_keys: str, *parameters: object) -> list[T]:
        return self._select(f"AND key IN ({query_for_keys})", *parameters)

    def keys(self, shelf: str | None = None) -> set[Key]:
        condition, parameters = ("", ()) if shelf is None else ("AND shelf = ?", (shelf,))
        rows = self._database.execute(f"SELECT key FROM records WHERE kind = ? {condition}", self._kind, *parameters)
        return {key for (key,) in rows}

    def put(self, record: T) -> T:
        body = msgspec.json.encode(record).decode()
        self._database.execute(
            "INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)",
            self._kind,
            self._key(record),
            self._shelf(record),
            body,
        )
        return record

    def delete(self, key: Key) -> None:
        self._database.execute("DELETE FROM records WHERE kind = ? AND key = ?", self._kind, key)

    def _select(self, condition: str, *parameters: object) -> list[T]:
        sql = f"SELECT body FROM records WHERE kind = ? {condition} ORDER BY key"
        records = []
        for (body,) in self._database.execute(sql, self._kind, *parameters):
            with suppress(UnreadableRecord):
                records.append(self._decoded(body))
        return records

    def _decoded(self, body: str) -> T:
        try:
            return self._decode(body)
        except msgspec.ValidationError as error:
            note_undecodable(self._database.path, body)
            self._database.unreadable[self._kind] = UnreadableRecord(
                f"a stored record of the kind {self._kind!r} cannot be read ({error}); "
                "upgrade squid-bot if a newer one wrote it, or stop the fleet and run `squid-bot recover` to drop it"
            )
            raise self._database.unreadable[self._kind] from None
        except (ValueError, TypeError, msgspec.DecodeError) as error:
            self._database.refuse_as_damaged(f"a record of the kind {self._kind!r}: {error}")


class Cell(Generic[T]):
    """A kind with a single record, which starts as its type's defaults."""

    def __init__(self, database: Database, kind: str, shape: type[T]) -> None:
        self._table = Table(database, kind, shape, key=lambda _: "")
        self._shape = shape

    def get(self) -> T:
        return self._table.get("") or self._shape()

    def put(self, record: T) -> None:
        if record != self.get():
            self._table.put(record)
