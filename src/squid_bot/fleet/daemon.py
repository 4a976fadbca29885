"""Runs loops until told to stop, waking them when a bell rings, the forge changes, or their time comes."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Protocol

from squid_bot.clock import MINUTE
from squid_bot.errors import ServiceError, SquidError
from squid_bot.fleet.loop_locks import holding
from squid_bot.fleet.news import News
from squid_bot.fleet.outage import OutageWatch
from squid_bot.fleet.workspace import Workspace
from squid_bot.outlook import Outlook
from squid_bot.store.damage import Unusable
from squid_bot.store.ledger import Event

LISTEN_SECONDS = 0.1
LONGEST_BACKOFF_SECONDS = 5 * MINUTE
FAULTS_BEFORE_GIVING_UP = 5  # with `until_idle` only; otherwise the daemon outlives any fault


class Loop(Protocol):
    name: str

    def tick(self) -> Outlook: ...


class Daemon:
    def __init__(self, project: Workspace, loops: Sequence[Loop], show: Callable[[Event], None]) -> None:
        self._project = project
        self._loops = loops
        self._clock = project.clock
        self._outage = OutageWatch((loop.name for loop in loops), project.store.questions, project.clock)
        self._polled_at = 0.0  # when the last poll began
        self._woken_by_poll = False
        self._faults_in_a_row = 0  # passes that met a fault and got nothing done
        self._fault: Exception | None = None
        self.folder = project.folder
        self.news = News(project.store.ledger, project.clock, show)
        self.longest_gap = project.config.shepherd.poll_interval_seconds
        # One loop's action is another's work, so a pass that did something is followed by another at once.
        self.follows_up = True
        self.stopping = False  # set by a signal handler; the pass in hand is finished first

    def runs(self, loop_name: str) -> bool:
        return any(loop.name == loop_name for loop in self._loops)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Refuses to run a loop that another process runs on this repository."""
        with holding(self._project.paths, (loop.name for loop in self._loops)):
            self._project.store.database.check()  # before a loop writes to a file that is damaged elsewhere
            yield

    def run(self, until_idle: bool = False) -> None:
        while not self.stopping:
            heard = self._project.bell.last_ring()
            outlook = self._pass()
            acted = self.news.show()
            if self._fault:
                self._faults_in_a_row = 1 if acted else self._faults_in_a_row + 1
                if until_idle and self._faults_in_a_row >= FAULTS_BEFORE_GIVING_UP:
                    raise self._fault
                self._back_off(self._fault, heard)
                continue
            self._faults_in_a_row = 0
            if not (acted and self.follows_up):
                if until_idle and not outlook.busy:
                    return
                self._wait(outlook, heard)

    def _pass(self) -> Outlook:
        self._fault = None
        self._survive("the store", self._check_store)
        outlooks = [self._survive("the forge", self._advance_forge)]
        for loop in self._loops:
            outlooks.append(self._survive(loop.name, loop.tick))
        with suppress(Exception):  # the fault may be the store's
            self._outage.follow(self._fault)
        return Outlook.joined(outlooks)

    def _check_store(self) -> Outlook:
        self._project.store.database.require_usable()
        return Outlook()

    def _advance_forge(self) -> Outlook:
        just_polled, self._woken_by_poll = self._woken_by_poll, False
        if not just_polled:
            self._poll()
        return Outlook(busy=self._project.forge.busy())

    def _survive(self, name: str, action: Callable[[], Outlook]) -> Outlook:
        try:
            return action()
        except Unusable:
            raise
        except Exception as error:
            self._fault = error
            message = str(error) if isinstance(error, SquidError | OSError) else self._keep_traceback(name, error)
            self.news.tell_fault(message)
            return Outlook(busy=True)

    def _keep_traceback(self, name: str, error: Exception) -> str:
        path = self._project.paths.root / "last-crash.txt"
        with suppress(OSError):
            path.write_text(traceback.format_exc(), encoding="utf-8")
        return f"{name} hit {type(error).__name__}: {error}; the traceback is in {path}"

    def _back_off(self, fault: Exception, heard: bytes) -> None:
        """The bell cuts it short, as a job's end or the owner's answer may need nothing that is down."""
        until = self._clock.now() + min(2 ** min(self._faults_in_a_row - 1, 16), LONGEST_BACKOFF_SECONDS)
        not_before = (fault.retry_at if isinstance(fault, ServiceError) else None) or 0
        while not self.stopping and self._clock.now() < max(until, not_before):
            self._clock.sleep(LISTEN_SECONDS)
            if self._project.bell.last_ring() != heard:
                until = 0

    def _wait(self, outlook: Outlook, heard: bytes) -> None:
        clock, forge = self._clock, self._project.forge
        until = min(clock.now() + self.longest_gap, outlook.wake_at or float("inf"))
        while not self.stopping and self._project.bell.last_ring() == heard:
            clock.sleep(LISTEN_SECONDS)
            if clock.now() >= until or (
                clock.awake() >= self._polled_at + forge.poll_seconds and self._forge_changed()
            ):
                return

    def _forge_changed(self) -> bool:
        try:
            self._woken_by_poll = self._poll()
        except Exception:  # the pass that follows meets it again, and reports it
            return True
        return self._woken_by_poll

    def _poll(self) -> bool:
        self._polled_at = self._clock.awake()
        return self._project.forge.poll()
