"""A database that cannot be trusted or understood is refused, and not one byte of it is changed."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from squid_bot.errors import UsageError
from squid_bot.files import read_if_there
from squid_bot.text import decoded

# SQLite reports these as faults of the operation, though they are the file's.
_SIGNS = ("Could not decode to UTF-8", "no such table", "no such column", "unsupported file format")
# The last connection to close copies the write-ahead log into the file, unless it is read-only. These never close.
_last_connections: list[sqlite3.Connection] = []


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
    with suppress(sqlite3.Error):
        reader = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, check_same_thread=False)
        _last_connections.append(reader)
        reader.execute("PRAGMA user_version")
