"""The heavy slots and the named locks, and waiting in line for one: first come, first served.

A resource is one lock file or several. One user's repositories all share them.
"""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from squid_bot.box import tickets, tree
from squid_bot.box.sensors import Sensors
from squid_bot.box.tickets import Ticket, TicketFile, TicketQueue, holding, in_line, is_held, new_id
from squid_bot.config.supervisor import HostSettings
from squid_bot.errors import Refused, TimedOut, UsageError

CLAIMS_VARIABLE = "SQUID_BOT_CLAIMS"
LOOK_SECONDS = 0.1  # for what wakes nobody: a killed holder, a plain flock(1) script, memory coming back
REMIND_SECONDS = 60
LABEL_LIMIT = 500

Say = Callable[[str], None]

HEAVY = "heavy"
DEFAULT_LOCK = "golden"


class Resource(NamedTuple):
    name: str
    title: str  # for people
    lock_dir: str
    files: tuple[str, ...]

    def path(self, file: str) -> str:
        return os.path.join(self.lock_dir, file)


class Claim:
    def __init__(self, resource: Resource, label: str, exclusive: bool = False) -> None:
        self.resource = resource
        self.queue = TicketQueue(resource.lock_dir)
        with _explained(resource.lock_dir):
            self._outer = _enclosing(self.queue.tickets())
        ticket = Ticket(
            id=new_id(),
            resource=resource.name,
            label=label[:LABEL_LIMIT],
            since=time.time(),
            pid=os.getpid(),
            pid_namespace=tree.pid_namespace(),
            cwd=_working_directory(),
            capacity=len(resource.files),
            exclusive=exclusive,
            inside=tuple(outer.id for outer in self._outer),
        )
        self._file = TicketFile(self.queue, ticket)
        self._locks: dict[str, int] = {}
        self._folder: int | None = None

    @property
    def ticket(self) -> Ticket:
        return self._file.ticket

    @property
    def already_held_by(self) -> Ticket | None:
        """The job that this process is part of, if that holds the resource: waiting for it would never end."""
        return next(iter(holding(self._outer, self.resource.name)), None)

    def as_environment(self) -> dict[str, str]:
        return {CLAIMS_VARIABLE: " ".join((*self.ticket.inside, self.ticket.id))}

    def acquire(
        self, say: Say, timeout: float | None = None, objection: Callable[[], str | None] | None = None
    ) -> None:
        """`objection` can give a reason not to start beside other holders, though there is room."""
        try:
            with _explained(self.resource.lock_dir):
                self._wait(say, timeout, objection or (lambda: None))
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        self._unlock()
        self._file.withdraw()
        if self._folder is not None:
            os.close(self._folder)
            self._folder = None
        self.queue.wake_next(self.resource.name)

    def mend(self) -> None:
        """Puts back what was deleted from under a holder, so that it stays counted."""
        with suppress(OSError, UsageError):
            self._post()
            for file, descriptor in self._locks.items():
                path = self.resource.path(file)
                if not tickets.is_at(descriptor, path) and (fresh := tickets.take(path)) is not None:
                    self._locks[file] = fresh
                    os.close(descriptor)

    def _wait(self, say: Say, timeout: float | None, objection: Callable[[], str | None]) -> None:
        started = remind_at = time.monotonic()
        self._post()
        for file in self.resource.files:
            tickets.check_usable(self.resource.path(file))
        while obstacle := self._try(objection):
            now = time.monotonic()
            left = float("inf") if timeout is None else started + timeout - now
            if left <= 0:
                raise TimedOut(f"gave up waiting for {self.resource.title} after {timeout:g} s: {obstacle}")
            if now >= remind_at:
                say(f"waiting for {self.resource.title}: {obstacle}")
                remind_at = now + REMIND_SECONDS
            self._file.doze(min(LOOK_SECONDS, left))
            self._post()
        self._file.update(self.ticket._replace(holds=tuple(self._locks), since=time.time()))
        if self.ticket.capacity > 1:
            self.queue.wake_next(self.resource.name)

    def _post(self) -> None:
        lock_dir = self.resource.lock_dir
        if self._folder is None or not os.path.isdir(self.queue.folder):
            os.makedirs(lock_dir, mode=0o700, exist_ok=True)
            if os.stat(lock_dir).st_uid not in (os.geteuid(), 0):
                raise UsageError(f"the lock directory {lock_dir} belongs to another user; set SQUID_BOT_LOCK_DIR")
            os.makedirs(self.queue.folder, mode=0o700, exist_ok=True)
            if self._folder is not None:
                os.close(self._folder)
            self._folder = os.open(lock_dir, os.O_RDONLY)
            tickets.try_lock(self._folder, fcntl.LOCK_SH)  # systemd-tmpfiles leaves a locked folder alone
        self._file.post()

    def _try(self, objection: Callable[[], str | None]) -> str | None:
        """Takes the resource, or says what is in the way."""
        tickets, name = self.queue.tickets(), self.resource.name
        if self.ticket.inside and (stuck := deadlocked(tickets)) and stuck[-1].id == self.ticket.id:
            raise Refused(
                f"waiting for {self.resource.title} would never end: its holder waits for what this job holds. "
                "Take locks in one order, with exclusive-lock outside heavy-run."
            )
        holders = holding(tickets, name)
        held_by = "held by " + (", ".join(f"`{holder.label[:60]}`" for holder in holders) or "another program")
        if ahead := sum(waiter.id < self.ticket.id for waiter in in_line(tickets, name)):
            return f"{held_by}; {ahead} ahead in the queue"
        if holders and (self.ticket.exclusive or any(holder.exclusive for holder in holders)):
            return held_by
        # A ticket counts even if its lock file was deleted.
        taken = {file for holder in holders for file in holder.holds}
        free = [file for file in self.resource.files if file not in taken]
        if free and self._has_company(holders) and (reason := objection()):
            return reason
        return None if self._lock(free) else held_by

    def _has_company(self, holders: list[Ticket]) -> bool:
        return bool(holders) or any(tickets.is_held(self.resource.path(file)) for file in self.resource.files)

    def _lock(self, free: list[str]) -> bool:
        wanted = self.ticket.capacity if self.ticket.exclusive else 1
        for file in free:
            if (descriptor := tickets.take(self.resource.path(file))) is not None:
                self._locks[file] = descriptor
            if len(self._locks) == wanted:
                return True
        self._unlock()  # all or nothing
        return False

    def _unlock(self) -> None:
        while self._locks:
            tickets.release(self._locks.popitem()[1])


def deadlocked(tickets: list[Ticket]) -> list[Ticket]:
    """The waiters that can never be served, because each holder in their way is itself one of their jobs."""
    stuck = [ticket for ticket in tickets if ticket.inside and not ticket.holds]
    while True:
        stalled = [ticket for ticket in tickets if any(ticket.id in waiter.inside for waiter in stuck)]
        still = [waiter for waiter in stuck if _shut_out(waiter, holding(stalled, waiter.resource))]
        if len(still) == len(stuck):
            return stuck
        stuck = still


def _shut_out(waiter: Ticket, holders: list[Ticket]) -> bool:
    return sum(len(holder.holds) for holder in holders) >= (1 if waiter.exclusive else waiter.capacity)


def _enclosing(tickets: list[Ticket]) -> list[Ticket]:
    """The live jobs that this process is part of: named by the environment or, as tox clears that, its ancestors."""
    holders = [ticket for ticket in tickets if ticket.holds]
    if not holders:
        return []
    named, namespace, ancestors = os.environ.get(CLAIMS_VARIABLE, "").split(), tree.pid_namespace(), tree.ancestors()
    return [one for one in holders if one.id in named or (one.pid_namespace == namespace and one.pid in ancestors)]


def _working_directory() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""


@contextmanager
def _explained(lock_dir: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = f"{error.filename}: " if error.filename not in (None, lock_dir) else ""
        problem = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(
            f"cannot use the lock directory {lock_dir}: {where}{problem}. SQUID_BOT_LOCK_DIR chooses another."
        ) from None


class Holder(NamedTuple):
    """Of one slot. Only `slot` is known of a program that took the lock file by itself."""

    slot: int
    label: str = "another program"
    pid: int | None = None  # as the holder itself sees it
    cwd: str | None = None
    since: float | None = None


class Pool:
    def __init__(self, settings: HostSettings, sensors: Sensors | None = None) -> None:
        self._settings = settings
        self.lock_dir = settings.lock_dir
        self.size = settings.heavy_slots or max(1, int((sensors or Sensors()).cores()) // 4)
        files = tuple(f"{HEAVY}.slot{slot}" for slot in range(1, self.size + 1))
        self.resource = Resource(HEAVY, "a heavy slot", self.lock_dir, files)

    def as_environment(self) -> dict[str, str]:
        """What makes a child process use this very pool, under the same rules."""
        pool = {"SQUID_BOT_LOCK_DIR": self.lock_dir, "SQUID_BOT_HEAVY_SLOTS": str(self.size)}
        return {**pool, **self._settings.thresholds_as_environment()}

    def holders(self, tickets: list[Ticket]) -> list[Holder]:
        by_file = {file: ticket for ticket in holding(tickets, HEAVY) for file in ticket.holds}
        holders = []
        for slot, file in enumerate(self.resource.files, 1):
            if ticket := by_file.get(file):
                holders.append(Holder(slot, ticket.label, ticket.pid, ticket.cwd, ticket.since))
            elif is_held(self.resource.path(file)):
                holders.append(Holder(slot))
        return holders


def named_lock(settings: HostSettings, name: str) -> Resource:
    if not name.isprintable() or "/" in name or not 0 < len(name.encode()) <= 200:
        raise UsageError(f"a lock's name is 1 to 200 printable characters with no slash, not {name!r}")
    file = f"{name}.lock"
    return Resource(file, f"the lock `{name}`", settings.lock_dir, (file,))
