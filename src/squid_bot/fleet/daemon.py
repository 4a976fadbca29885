"""Runs loops until told to stop, waking them when a bell rings, the forge changes, or their time comes."""

import fcntl
import os
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Protocol

from squid_bot.clock import HOUR, MINUTE, duration
from squid_bot.errors import Refused, ServiceError, SquidError
from squid_bot.files import NO_ROOM_ERRORS, open_lock
from squid_bot.fleet.workspace import Workspace
from squid_bot.outlook import Outlook
from squid_bot.store.damage import Unusable
from squid_bot.store.ledger import Event
from squid_bot.store.questions import Choice
from squid_bot.text import one_line

LISTEN_SECONDS = 0.1
LONGEST_BACKOFF_SECONDS = 5 * MINUTE
FAULTS_BEFORE_GIVING_UP = 5  # with `until_idle` only; otherwise the daemon outlives any fault

OUTAGE_SECONDS = 1.5 * HOUR  # of nothing but faults, before the owner is asked; longer than any rate limit lasts
OUTAGE_TOPIC = "daemon:outage"
NOTED = Choice("ok", "Noted", "keep trying, and do not ask again about this outage")


class Loop(Protocol):
    name: str

    def tick(self) -> Outlook: ...


class Daemon:
    def __init__(self, project: Workspace, loops: Sequence[Loop], show: Callable[[Event], None]) -> None:
        self._project = project
        self.folder = project.folder
        self._loops = loops
        self._polled_at = 0.0  # when the last poll began
        self._woken_by_poll = False
        self._faulty_since: float | None = None
        self._show = show
        self._clock = project.clock
        self._ledger = project.store.ledger
        self._shown = self._ledger.last_id()
        self._faults_in_a_row = 0  # passes that met a fault and got nothing done
        self._outage_noted = False
        self._told_directly: set[str] = set()
        self._fault: Exception | None = None
        self.longest_gap = project.config.shepherd.poll_interval_seconds
        # One loop's action is another's work, so a pass that did something is followed by another at once.
        self.follows_up = True
        self.stopping = False  # set by a signal handler; the pass in hand is finished first

    def runs(self, loop_name: str) -> bool:
        return any(loop.name == loop_name for loop in self._loops)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Refuses to run a loop that another process runs on this repository."""
        with ExitStack() as held:
            for loop in self._loops:
                lock = open_lock(self._project.paths.loop_lock(loop.name))
                held.callback(os.close, lock)
                _take_or_refuse(lock, loop.name)
            self._project.store.database.check()  # before a loop writes to a file that is damaged elsewhere
            yield

    def run(self, until_idle: bool = False) -> None:
        while not self.stopping:
            heard = self._project.bell.last_ring()
            outlook = self._pass()
            acted = self.show_news()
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

    def show_news(self) -> bool:
        """Whether there was any, other than of faults."""
        events = self._ledger.after(self._shown)
        for event in events:
            with _even_on_a_full_disk():  # where the output may go too
                self._show(event)
            self._shown = event.id
        return any(event.kind != "fault" for event in events)

    def _pass(self) -> Outlook:
        self._fault = None
        self._survive("the store", self._check_store)
        outlooks = [self._survive("the forge", self._advance_forge)]
        for loop in self._loops:
            outlooks.append(self._survive(loop.name, loop.tick))
        with suppress(Exception):  # the fault may be the store's
            self._follow_outage()
        return Outlook.joined(outlooks)

    def _check_store(self) -> Outlook:
        self._project.store.database.require_usable()
        return Outlook()

    def _follow_outage(self) -> None:
        questions = self._project.store.questions
        topic = f"{OUTAGE_TOPIC}:{'+'.join(loop.name for loop in self._loops)}"
        asked = questions.live().get(topic)
        if asked and asked.answer:
            questions.mark_applied(asked, NOTED.effect)
            self._outage_noted = True
        if self._fault is None:
            self._faulty_since, self._outage_noted = None, False
            if asked:
                questions.withdraw(topic, "it works again")
        elif self._faulty_since is None:
            self._faulty_since = self._clock.awake()
        elif self._clock.awake() - self._faulty_since >= OUTAGE_SECONDS and not self._outage_noted:
            question = f"Every pass has failed for {duration(OUTAGE_SECONDS)}. Can you look?"
            questions.ask(topic, question, (NOTED,), context=one_line(str(self._fault), 600))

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
            self._tell_fault(message)
            return Outlook(busy=True)

    def _tell_fault(self, message: str) -> None:
        """Shown directly when the ledger cannot take it, or a full disk would stop the fleet without a word."""
        try:
            self._ledger.add_unless_repeated("fault", None, message)
        except Exception:
            if message not in self._told_directly:
                self._told_directly.add(message)
                with _even_on_a_full_disk():
                    self._show(Event(0, self._clock.now(), "fault", None, one_line(message), {}))
        else:
            self._told_directly.clear()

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


@contextmanager
def _even_on_a_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM_ERRORS:
            raise


def _take_or_refuse(lock: int, loop: str) -> None:
    for _ in range(10):  # `status` holds it for an instant, to see whether anyone does
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.ftruncate(lock, 0)
            with _even_on_a_full_disk():  # which housekeeping may be able to clear
                os.write(lock, str(os.getpid()).encode())
            return
        time.sleep(0.05)
    holder = os.pread(lock, 16, 0).decode()
    raise Refused(f"{loop} is already running on this repository (process {holder}); see `squid-bot status`")
