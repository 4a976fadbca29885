"""Who holds or awaits a lock. Each has a file in the queue folder, and a flock(2) on it proves its owner alive.

Nothing here depends on process ids, so owners may be in different PID namespaces. No file is ever truncated, or reached
through a symbolic link.
"""

import errno
import fcntl
import json
import os
import select
import time
from contextlib import suppress
from typing import NamedTuple

_SAFELY = os.O_NOFOLLOW | os.O_NONBLOCK

SILENT_SECONDS = 5  # a waiter that has not stirred for this long is suspended, and is passed until it wakes
_BELL = ".bell"


def take(path: str) -> int | None:
    """A descriptor that holds the file, or None if someone else does."""
    while True:
        descriptor = _open(path)
        if not _lock_past_onlookers(descriptor):
            os.close(descriptor)
            return None
        if is_at(descriptor, path):  # else it was deleted meanwhile, and the lock would exclude nobody
            return descriptor
        os.close(descriptor)


def is_held(path: str) -> bool:
    """A file that cannot be opened cannot be had either, so it counts as held."""
    try:
        descriptor = os.open(path, os.O_RDONLY | _SAFELY)
    except OSError as error:
        return error.errno not in (errno.ENOENT, errno.ENOTDIR)
    try:
        return not try_lock(descriptor, fcntl.LOCK_SH)
    finally:
        os.close(descriptor)


def check_usable(path: str) -> None:
    os.close(_open(path))


def is_at(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.lstat(path))
    except FileNotFoundError:
        return False


def try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def release(descriptor: int) -> None:
    """Unlocks first, because a forked child may still have a copy of the descriptor."""
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)


def _open(path: str) -> int:
    if os.path.islink(path):
        raise OSError(errno.ELOOP, "it is a symbolic link; remove it", path)
    return os.open(path, os.O_RDWR | os.O_CREAT | _SAFELY, 0o600)


def _lock_past_onlookers(descriptor: int) -> bool:
    """Holders lock exclusively. A shared lock is only `is_held` having a look, which is over in a moment."""
    for _ in range(200):
        if try_lock(descriptor, fcntl.LOCK_EX):
            return True
        if not try_lock(descriptor, fcntl.LOCK_SH):
            return False
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        time.sleep(0.001)
    return False


class Ticket(NamedTuple):
    id: str  # sorts in order of arrival
    resource: str
    label: str
    since: float  # when the wait began or, once it holds, the job
    pid: int = 0
    pid_namespace: str = ""
    cwd: str = ""
    capacity: int = 1  # how many lock files the resource has
    exclusive: bool = False  # wants all of them
    inside: tuple[str, ...] = ()  # the tickets of the jobs that it runs within
    holds: tuple[str, ...] = ()  # names of lock files; none while it waits
    suspended: bool = False


def new_id() -> str:
    return f"{time.clock_gettime_ns(time.CLOCK_MONOTONIC):020d}-{os.urandom(4).hex()}"


class TicketQueue:
    def __init__(self, lock_dir: str) -> None:
        self.folder = os.path.join(lock_dir, "queue")

    def tickets(self) -> list[Ticket]:
        """The live ones, oldest first. Those of dead owners are cleared away."""
        try:
            names = sorted(name for name in os.listdir(self.folder) if not name.endswith(_BELL))
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [ticket for name in names if (ticket := self._read(os.path.join(self.folder, name)))]

    def wake_next(self, resource: str) -> None:
        """Spares the next in line the wait for its next look."""
        with suppress(OSError):
            if waiters := in_line(self.tickets(), resource):
                path = os.path.join(self.folder, waiters[0].id + _BELL)
                bell = os.open(path, os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW)
                try:
                    os.write(bell, b"\n")
                finally:
                    os.close(bell)

    def _read(self, path: str) -> Ticket | None:
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError:
            return None
        try:
            if try_lock(descriptor, fcntl.LOCK_SH):
                if is_at(descriptor, path):
                    _remove(path)
                return None
            status = os.fstat(descriptor)
            return _parse(os.read(descriptor, status.st_size), time.time() - status.st_mtime)
        finally:
            os.close(descriptor)


def in_line(tickets: list[Ticket], resource: str) -> list[Ticket]:
    return [ticket for ticket in tickets if ticket.resource == resource and not ticket.holds and not ticket.suspended]


def holding(tickets: list[Ticket], resource: str) -> list[Ticket]:
    return [ticket for ticket in tickets if ticket.resource == resource and ticket.holds]


class TicketFile:
    """The owner's side of a ticket. Each change is a new line, so a reader never sees half of one."""

    def __init__(self, queue: TicketQueue, ticket: Ticket) -> None:
        self.ticket = ticket
        self._path = os.path.join(queue.folder, ticket.id)
        self._descriptor: int | None = None
        self._bell: int | None = None

    def post(self) -> None:
        """Puts the ticket in the queue, or back in its place if it has been deleted."""
        if self._descriptor is not None and is_at(self._descriptor, self._path):
            return
        self._close()
        while self._descriptor is None:
            self._descriptor = take(self._path)
        self.update(self.ticket)

    def update(self, ticket: Ticket) -> None:
        assert self._descriptor is not None
        self.ticket = ticket
        os.write(self._descriptor, json.dumps(ticket._asdict()).encode() + b"\n")

    def doze(self, seconds: float) -> None:
        """Shows that the owner is awake, then sleeps until it is woken or the time is up."""
        assert self._descriptor is not None
        os.utime(self._descriptor)
        if self._bell is None:
            with suppress(FileExistsError):
                os.mkfifo(self._path + _BELL, 0o600)
            self._bell = os.open(self._path + _BELL, os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW)
        elif select.select([self._bell], [], [], seconds)[0]:
            os.read(self._bell, 4096)

    def withdraw(self) -> None:
        _remove(self._path)
        self._close()

    def _close(self) -> None:
        for descriptor in (self._descriptor, self._bell):
            if descriptor is not None:
                os.close(descriptor)
        self._descriptor = self._bell = None


def _parse(content: bytes, silent_for: float) -> Ticket | None:
    try:
        fields = json.loads(content.split(b"\n")[-2])
        ticket = Ticket(**{name: fields[name] for name in Ticket._fields if name in fields})
        suspended = not ticket.holds and silent_for > SILENT_SECONDS
        return ticket._replace(inside=tuple(ticket.inside), holds=tuple(ticket.holds), suspended=suspended)
    except (IndexError, TypeError, ValueError):  # not written yet
        return None


def _remove(path: str) -> None:
    for name in (path + _BELL, path):
        with suppress(OSError):
            os.unlink(name)
