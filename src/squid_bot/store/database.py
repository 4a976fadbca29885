"""The SQLite file: connections, transactions and numbered migrations.

A database that cannot be trusted or understood is refused, and not one byte of it is changed.
"""

import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, NoReturn

from squid_bot.errors import NoRoom, SquidError, UsageError
from squid_bot.files import is_nearly_full, locked, read_if_there
from squid_bot.text import decoded

# SQLite reports these as faults of the operation, though they are the file's.
_SIGNS = ("Could not decode to UTF-8", "no such table", "no such column", "unsupported file format")
# The last connection to close copies the write-ahead log into the file, unless it is read-only. These never close.
_last_connections: dict[tuple[int, int], sqlite3.Connection] = {}  # by the file's device and inode

MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
BUSY_SECONDS = 60


class Unusable(UsageError):
    """The database is damaged, or is not one that this version can read. Trying again does not help."""


class Damaged(Unusable):
    pass


class UnreadableRecord(UsageError):
    """One record is sound JSON of the wrong shape. Only its own subject is held up."""


def is_damage(error: sqlite3.Error) -> bool:
    return type(error) is sqlite3.DatabaseError or str(error).startswith(_SIGNS)


def suspicion_of(path: Path) -> Path:
    """While this file exists, each command checks the whole database before it writes to any part."""
    return path.with_name(f"{path.name}.suspect")


def unreadable_list(path: Path) -> Path:
    """Only a record's reader can tell that it has the wrong shape, so `recover` learns of those from this file."""
    return path.with_name(f"{path.name}.unreadable")


def undecodable_records(path: Path) -> set[str]:
    return set(filter(None, decoded(read_if_there(unreadable_list(path))).split("\n")))


def note_undecodable(path: Path, record: str) -> None:
    if record not in undecodable_records(path):
        with suppress(OSError), unreadable_list(path).open("a", encoding="utf-8") as file:
            file.write(f"{record}\n")


def damaged(path: Path, cause: object) -> Damaged:
    with suppress(OSError):
        suspicion_of(path).touch()
    return Damaged(
        f"{path} is damaged ({str(cause)[:120]}) and was left as it is.\n"
        "Run `squid-bot recover` to rebuild it from what can still be read; branches and saved work are safe in git."
    )


def newer(path: Path) -> Unusable:
    return Unusable(f"{path} was written by a newer squid-bot and was left as it is. Upgrade squid-bot.")


def foreign(path: Path) -> Unusable:
    return Unusable(f"{path} is not a database of squid-bot's and was left as it is. Choose another state_path.")


def keep_unchanged(path: Path) -> None:
    """One connection a file is enough, however often a fleet tries it again."""
    with suppress(sqlite3.Error, OSError):
        status = path.stat()
        if (file := (status.st_dev, status.st_ino)) not in _last_connections:
            address = f"{path.absolute().as_uri()}?mode=ro"
            _last_connections[file] = sqlite3.connect(address, uri=True, check_same_thread=False)
        _last_connections[file].execute("PRAGMA user_version")


class _Lease:
    """Hands a connection back when its thread ends. Each turn has a new thread, and a dropped connection lingers."""

    def __init__(self, connection: sqlite3.Connection, spare: list[sqlite3.Connection]) -> None:
        weakref.finalize(self, spare.append, connection)


class Database:
    """Safe to share between threads: each gets its own connection."""

    def __init__(self, path: Path, repository: str) -> None:
        self.path = path
        self._local = threading.local()
        self._spare: list[sqlite3.Connection] = []
        self.unreadable: dict[str, UnreadableRecord] = {}  # the last that was met, of each kind of record
        self._refusal: str | None = None
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.require_usable()
            self._migrate()
            self._claim(repository)
        except (OSError, sqlite3.OperationalError) as error:
            raise self._unopenable(error) from error

    def execute(self, sql: str, *parameters: object) -> list[Any]:
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite's own message can quote the damaged bytes
            self._explain(error)

    @contextmanager
    def transaction(self, writing: bool = True) -> Iterator[None]:
        """All or nothing. An inner transaction joins the outer one."""
        if self._connection.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
        self._local.afterwards = []
        try:
            yield
            self.execute("COMMIT")
        finally:
            if connection := vars(self._local).get("connection"):
                connection.rollback()  # does nothing after a commit
        for action in self._local.afterwards:
            action()

    def after_commit(self, action: Callable[[], None]) -> None:
        """Outside a transaction, at once."""
        if self._connection.in_transaction:
            self._local.afterwards.append(action)
        else:
            action()

    def next_number(self, counter: str, taken: Callable[[int], bool] = lambda _: False) -> int:
        """1, 2, 3 and so on, never repeated.

        A database that was restored or begun afresh counts from behind. So a number that names a folder passes over
        those that are `taken`, or an old job's result would be read as the new one's.
        """
        with self.transaction():
            last = self.execute("SELECT coalesce(max(value), 0) FROM counters WHERE name = ?", counter)[0][0]
            number = next(number for number in count(int(last) + 1) if not taken(number))
            self.execute("INSERT OR REPLACE INTO counters VALUES (?, ?)", counter, number)
            return number

    def require_usable(self) -> None:
        """Raises if any process has found damage that is still there, or a newer squid-bot has taken it over."""
        self._version()
        if (suspicion := suspicion_of(self.path)).exists():
            self.check(thoroughly=True)
            suspicion.unlink(missing_ok=True)

    def check(self, thoroughly: bool = False) -> None:
        """Reads every page. To be thorough is to compare each index with its table and parse each event too."""
        verdict = self.execute(f"PRAGMA {'integrity_check' if thoroughly else 'quick_check'}(1)")[0][0]
        if verdict != "ok":
            self.refuse_as_damaged(verdict.splitlines()[-1])
        documents = {"records": "body", **({"ledger": "data"} if thoroughly else {})} if self._version() else {}
        for table, column in documents.items():
            if self.execute(f"SELECT 1 FROM {table} WHERE NOT json_valid({column}) LIMIT 1"):
                self.refuse_as_damaged(f"a row of {table} is garbled")

    def refuse_as_damaged(self, cause: object) -> NoReturn:
        self._refuse(damaged(self.path, cause))

    def close(self) -> None:
        """Closes the calling thread's connection, and those that no thread has."""
        for name in ("connection", "lease"):
            vars(self._local).pop(name, None)
        while self._spare:
            self._spare.pop().close()

    def _refuse(self, refusal: Unusable) -> NoReturn:
        """For good, so that a caller which carries on after an error cannot write."""
        self._refusal = str(refusal)
        keep_unchanged(self.path)
        self.close()
        raise refusal from None

    def _explain(self, error: sqlite3.Error | UnicodeDecodeError) -> NoReturn:
        if isinstance(error, UnicodeDecodeError) or is_damage(error):
            self.refuse_as_damaged(error)
        if isinstance(error, sqlite3.OperationalError) and ("is full" in str(error) or is_nearly_full(self.path)):
            raise NoRoom(self.path) from error
        raise error

    def _unopenable(self, error: Exception) -> SquidError:
        if is_nearly_full(self.path):
            return NoRoom(self.path)
        return UsageError(f"cannot open {self.path}: {error}. Set SQUID_BOT_HOME to a writable folder.")

    @property
    def _connection(self) -> sqlite3.Connection:
        if self._refusal:
            raise Unusable(self._refusal)
        if not hasattr(self._local, "connection"):
            self._local.connection = self._spare_or_new()
            self._local.lease = _Lease(self._local.connection, self._spare)
        connection: sqlite3.Connection = self._local.connection
        return connection

    def _spare_or_new(self) -> sqlite3.Connection:
        with suppress(IndexError):
            return self._spare.pop()
        return sqlite3.connect(self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)

    def _version(self) -> int:
        version = int(self.execute("PRAGMA user_version")[0][0])
        if version > len(MIGRATIONS):
            self._refuse(newer(self.path))
        return version

    def _migrate(self) -> None:
        if self._version() == len(MIGRATIONS):
            return
        with locked(self.path.with_suffix(".migrating")):
            if self._version() < 1 and self.execute("SELECT 1 FROM sqlite_master"):
                self._refuse(foreign(self.path))
            self.check()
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
