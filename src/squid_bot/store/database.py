"""The SQLite file: connections, transactions and numbered migrations."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from squid_bot.errors import UsageError
from squid_bot.files import locked

MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
BUSY_SECONDS = 60


class Database:
    """Safe to share between threads: each gets its own connection."""

    def __init__(self, path: Path, repository: str) -> None:
        self.path = path
        self._local = threading.local()
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._migrate()
            self._claim(repository)
        except (OSError, sqlite3.OperationalError) as error:
            raise UsageError(f"cannot open {path}: {error}. Set SQUID_BOT_HOME to a writable folder.") from error
        except sqlite3.DatabaseError as error:
            raise UsageError(
                f"{path} is damaged ({error}) and was left as it is. "
                "Restore a copy, salvage it with sqlite3's `.recover`, or move it away to start afresh."
            ) from error

    def execute(self, sql: str, *parameters: object) -> list[Any]:
        return self._connection.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. An inner transaction joins the outer one."""
        if self._connection.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield

    def next_number(self, counter: str) -> int:
        """1, 2, 3 and so on, never repeated."""
        with self.transaction():
            self.execute(
                "INSERT INTO counters VALUES (?, 1) ON CONFLICT (name) DO UPDATE SET value = value + 1", counter
            )
            return int(self.execute("SELECT value FROM counters WHERE name = ?", counter)[0][0])

    def close(self) -> None:
        """Closes the calling thread's connection."""
        if connection := vars(self._local).pop("connection", None):
            connection.close()

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            self._local.connection = sqlite3.connect(self.path, timeout=BUSY_SECONDS, isolation_level=None)
        connection: sqlite3.Connection = self._local.connection
        return connection

    def _version(self) -> int:
        version = int(self.execute("PRAGMA user_version")[0][0])
        if version > len(MIGRATIONS):
            raise UsageError(f"{self.path} was written by a newer squid-bot and was left as it is. Upgrade squid-bot.")
        return version

    def _migrate(self) -> None:
        if self._version() == len(MIGRATIONS):
            return
        with locked(self.path.with_suffix(".migrating")):
            self.execute("PRAGMA journal_mode = WAL")
            for version in range(self._version(), len(MIGRATIONS)):
                script = MIGRATIONS[version].read_text(encoding="utf-8")
                self._connection.executescript(f"BEGIN; {script}\nPRAGMA user_version = {version + 1}; COMMIT;")

    def _claim(self, repository: str) -> None:
        if not self.execute("SELECT 1 FROM owner"):
            self.execute("INSERT INTO owner SELECT ? WHERE NOT EXISTS (SELECT 1 FROM owner)", repository)
        owner = self.execute("SELECT repository FROM owner")[0][0]
        if owner != repository:
            raise UsageError(f"{self.path} holds the state of {owner}, not {repository}. Give each its own state_path.")
