"""Copies what can still be read of a damaged database into a sound one. The damaged file is only read."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from squid_bot.store import database
from squid_bot.store.database import MIGRATIONS, Database

BATCH = 500
LAST_ROWID = 1 << 62
# The kinds of record whose keys each counter hands out. Were its own row lost, it would hand them out again.
_COUNTED = {
    "run": ("run",),
    "question": ("question", "sent-question"),
    "local_item": ("local_issue", "local_pull", "item", "pull"),
    "request": ("request",),
    "proposal": ("proposal",),
    "local_comment": ("local_comment",),
    "local_run": ("local_run",),
    "local_job": ("local_log", "job_reading"),
}
_UNREADABLE = (sqlite3.Error, UnicodeDecodeError)
Row = tuple[Any, ...]


def salvage(source: Path, target: Database) -> dict[str, int]:
    """How many rows of each table were saved."""
    undecodable = database.undecodable_records(source)
    with closing(sqlite3.connect(f"{source.absolute().as_uri()}?mode=ro", uri=True)) as old, target.transaction():
        with suppress(*_UNREADABLE):
            old.execute("PRAGMA writable_schema = ON")  # makes SQLite read a file that is shorter than it should be
            if old.execute("PRAGMA user_version").fetchone()[0] > len(MIGRATIONS):
                raise database.newer(source)
        for table in ("records", "ledger", "counters"):
            for row in _readable_rows(old, table):
                if table == "counters" or (_is_json(row[-1]) and row[-1] not in undecodable):
                    with suppress(sqlite3.IntegrityError):
                        target.execute(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", *row)
        _advance_counters(target)
    return {table: target.execute(f"SELECT count(*) FROM {table}")[0][0] for table in ("records", "ledger")}


def _readable_rows(old: sqlite3.Connection, table: str) -> Iterator[Row]:
    """In batches while that works, and one by one around each bad page."""
    try:
        old.execute(f"SELECT * FROM {table} LIMIT 0")
    except _UNREADABLE:  # the header or the schema is lost, and with it the way to every row
        return
    last, stride = 0, BATCH
    while last < LAST_ROWID:
        try:
            rows = old.execute(f"SELECT rowid, * FROM {table} WHERE rowid > ? LIMIT {BATCH}", (last,)).fetchall()
            if not rows:
                return
            last, stride = max(last + 1, rows[-1][0]), BATCH
        except _UNREADABLE:
            rows = [row for rowid in range(last + 1, last + BATCH + 1) for row in _row(old, table, rowid)]
            last, stride = (last + BATCH, BATCH) if rows else (last + stride, stride + stride // 8)
        yield from (row[1:] for row in rows)


def _row(old: sqlite3.Connection, table: str, rowid: int) -> list[Row]:
    try:
        return old.execute(f"SELECT rowid, * FROM {table} WHERE rowid = ?", (rowid,)).fetchall()
    except _UNREADABLE:
        return []


def _is_json(document: Any) -> bool:
    try:
        return isinstance(document, str) and isinstance(json.loads(document), dict)
    except ValueError:
        return False


def _advance_counters(target: Database) -> None:
    for counter, kinds in _COUNTED.items():
        for kind in kinds:
            target.execute(
                "INSERT INTO counters SELECT ?, coalesce(max(key), 0) FROM records WHERE kind = ? "
                "ON CONFLICT (name) DO UPDATE SET value = max(value, excluded.value)",
                counter,
                kind,
            )
