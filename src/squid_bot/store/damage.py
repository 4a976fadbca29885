"""A database that cannot be trusted or understood is refused, and not one byte of it is changed."""

import shlex
import sqlite3
from contextlib import suppress
from pathlib import Path

from squid_bot.errors import UsageError

# SQLite reports these as faults of the operation, though they are the file's.
_SIGNS = ("Could not decode to UTF-8", "no such table", "no such column", "unsupported file format")
# The last connection to close copies the write-ahead log into the file, unless it is read-only. These never close.
_last_connections: list[sqlite3.Connection] = []


class Unusable(UsageError):
    """The database is damaged, or is not one that this version can read. Trying again does not help."""


def is_damage(error: sqlite3.Error) -> bool:
    return type(error) is sqlite3.DatabaseError or str(error).startswith(_SIGNS)


def suspicion_of(path: Path) -> Path:
    """While this file exists, each command checks the whole database before it writes to any part."""
    return path.with_name(f"{path.name}.suspect")


def damaged(path: Path, cause: object) -> Unusable:
    with suppress(OSError):
        suspicion_of(path).touch()
    return Unusable(
        f"{path} is damaged ({str(cause)[:120]}) and was left as it is.\n"
        f"Move it and its -wal and -shm files to another folder. Then restore a copy, or salvage it there with "
        f"`sqlite3 {shlex.quote(path.name)} .recover | sqlite3 {shlex.quote(str(path))}`, or start afresh: "
        "branches and saved work are in git."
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
