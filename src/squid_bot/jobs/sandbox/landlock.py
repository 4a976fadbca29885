"""Enforces a confinement with Landlock, which needs no privilege. See landlock(7)."""

import ctypes
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from squid_bot.jobs.sandbox.confinement import Confinement, Mode

OLDEST_VERSION = 3  # Linux 6.2. Before it, any file could be truncated
GUARDS_SIGNALS, GUARDS_SOCKETS = 6, 9  # from these versions on
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every architecture
_ASK_VERSION = _PATH_BENEATH = 1
_NO_NEW_PRIVILEGES = 38
_CAPABILITIES_V3 = 0x20080522

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1, 1 << 1, 1 << 2, 1 << 3
_TRUNCATE, _CONNECT = 1 << 14, 1 << 16
_ALL = (1 << 15) - 1 | _CONNECT
_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _CONNECT
_RIGHTS: dict[Mode, int] = {
    "list": _READ_FOLDER,
    "read": _EXECUTE | _READ_FILE | _READ_FOLDER | _CONNECT,
    "write": _ALL,
}
_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11
# bubblewrap gives a job its own of these. Landlock can only share the machine's.
_SHARED: dict[str, Mode] = {
    "/proc": "read",
    **{f"/dev/{name}": "write" for name in ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")},
}

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def version() -> int:
    return max(0, int(libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)))


def why_unavailable() -> str | None:
    return None if version() >= OLDEST_VERSION else "Landlock needs Linux 6.2 or later, with `landlock` among its LSMs"


def make_ruleset(confinement: Confinement, logs: tuple[Path, ...]) -> int:
    """Its descriptor. The logs are writable because `/dev/stderr` opens one anew."""
    known = confinement.landlock_version
    handled = _ALL if known >= GUARDS_SOCKETS else _ALL & ~_CONNECT
    attributes = struct.pack("QQQ", handled, 0, _ABSTRACT_SOCKETS_AND_SIGNALS if known >= GUARDS_SIGNALS else 0)
    ruleset = checked(libc.syscall(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0))
    rules = {**_SHARED, **confinement.rules}
    grants = [grant for path, mode in rules.items() if mode != "closed" for grant in _around(Path(path), mode, rules)]
    for path, rights in (*grants, *((log, _WRITE_FILE | _TRUNCATE) for log in logs)):
        with suppress(FileNotFoundError, PermissionError, NotADirectoryError):  # then the job cannot reach it either
            _allow(ruleset, path, rights & handled)
    return ruleset


def _around(path: Path, mode: Mode, rules: dict[str, Mode]) -> Iterator[tuple[Path, int]]:
    """Landlock only adds rights. So a folder with something narrower inside is granted entry by entry."""
    narrower = ("closed", "read") if mode == "write" else ("closed",)
    beneath = f"{path}/".replace("//", "/")
    inside = [other for other, its_mode in rules.items() if its_mode in narrower and other.startswith(beneath)]
    if mode == "list" or not inside:
        yield path, _RIGHTS[mode]
        return
    yield path, _READ_FOLDER
    with suppress(OSError):
        for entry in path.iterdir():
            if rules.get(str(entry), "list") == "list":
                yield from _around(entry, mode, rules)


def _allow(ruleset: int, path: Path, rights: int) -> None:
    place = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        rights &= _ALL if path.is_dir() and not path.is_symlink() else _OF_A_FILE
        if rights:
            checked(libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, place), 0))
    finally:
        os.close(place)


def enter(ruleset: int) -> None:
    """Confines this process and all that it starts, for good. Root loses its special rights too."""
    checked(libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    checked(libc.capset(ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITIES_V3, 0)), bytes(24)))
    checked(libc.syscall(_RESTRICT_SELF, ruleset, 0))
