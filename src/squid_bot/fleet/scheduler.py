"""Gives each subject its turns, each in a thread, and keeps a fault or a hang with the subject that has it."""

import ctypes
import threading
import time
from collections.abc import Collection
from typing import Protocol

from squid_bot.clock import Clock
from squid_bot.fleet.setbacks import Setbacks
from squid_bot.outlook import Outlook
from squid_bot.store.subjects import Kind, Subject

MOST_AT_ONCE = 8
STAGGER_SECONDS = 0.2  # turns in one lane begin in order, and overlap only when one takes longer than this
GATHER_SECONDS = 1.0  # how long a subject that sums up others' turns waits for one of them
SLOW_SECONDS = 5.0  # after this a turn no longer counts toward the limit, and `status` tells of it
STARVED_SECONDS = 30.0  # turns that keep waking each other hold up a reading for no longer than this
_LANES = ({Kind.BASE, Kind.CHECKS}, {Kind.ISSUE}, {Kind.SCREENING, Kind.MAIN, Kind.PR, Kind.QUEUE})
_SUMS_UP = {Kind.LAUNCH: {Kind.BASE, Kind.ISSUE, Kind.CHORES}, Kind.READING: {Kind.LAUNCH}.union(*_LANES)}
_M_ARENA_MAX = -8  # from glibc's malloc.h


def share_one_heap() -> None:
    """For threads that start from now on. glibc gives them heaps of their own, and each keeps the most that it held.

    With a thread for each turn, the process would grow for hours. Python's own lock leaves little to gain from them.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # musl has none, and one heap anyway
        mallopt(_M_ARENA_MAX, 1)


class Turns(Protocol):
    def is_ready(self, subject: Subject) -> bool:
        """Whether a turn now would have what it needs. Quick, and it makes no outside call."""

    def take_turn(self, subject: Subject) -> Outlook: ...

    def notice_trouble(self, subject: Subject) -> None:
        """Its turn has failed, or is slow."""


class Scheduler:
    def __init__(self, turns: Turns, setbacks: Setbacks, clock: Clock) -> None:
        self._turns = turns
        self._setbacks = setbacks
        self._clock = clock
        self._lock = threading.RLock()
        self._woken: dict[Subject, float] = {}  # in order, each with since when
        self._outlooks: dict[Subject, Outlook] = {}  # of each one's last turn
        self._began: dict[Subject, float] = {}  # of the turns that are going
        self._stirred = threading.Event()

    def wake(self, *subjects: Subject) -> None:
        """One that is backing off gets its turn when that ends."""
        with self._lock:
            for subject in subjects:
                self._woken.setdefault(subject, time.monotonic())
        self._stirred.set()

    def known(self) -> list[Subject]:
        """Those that expect another turn."""
        with self._lock:
            return list(self._outlooks)

    def outlook(self) -> Outlook:
        with self._lock:
            return Outlook.joined(it for subject, it in self._outlooks.items() if subject.kind != Kind.READING)

    def is_idle(self, apart_from: Collection[Kind]) -> bool:
        with self._lock:
            busy = (subject for subject, outlook in self._outlooks.items() if outlook.busy)
            active = (subject for subject in (*self._woken, *self._began, *busy) if subject.kind not in apart_from)
            return all(self._setbacks.is_left_to_the_owner(subject) for subject in active)

    def start_due_turns(self) -> None:
        self._stirred.clear()
        with self._lock:
            self._wake_those_due()
            ages = {subject: time.monotonic() - began for subject, began in self._began.items()}
            while subject := self._next(ages, _full_lanes(ages)):
                del self._woken[subject]
                self._began[subject], ages[subject] = time.monotonic(), 0
                threading.Thread(target=self._run, args=(subject,), name=str(subject), daemon=True).start()
            for subject, age in ages.items():
                if age >= SLOW_SECONDS and subject.kind != Kind.FLAKES and self._setbacks.note_slow(subject, age):
                    self._turns.notice_trouble(subject)

    def wait(self, seconds: float) -> None:
        """Until a turn ends or a subject is woken, at most."""
        if self._began or self._stirred.is_set():
            self._stirred.wait(seconds)
        else:
            self._clock.sleep(seconds)

    def stir(self) -> None:
        self._stirred.set()

    @property
    def is_at_rest(self) -> bool:
        return not self._began

    def rest(self, shortest: float, longest: float) -> None:
        """Like `wait`, but until the next turn is due."""
        with self._lock:
            due = [it.wake_at - self._clock.now() for it in self._outlooks.values() if it.wake_at is not None]
            seconds = shortest if self._began else max(shortest, min([longest, *due]))
        self._stirred.wait(seconds)

    def let_turns_end(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while any(subject.kind != Kind.FLAKES for subject in list(self._began)) and time.monotonic() < deadline:
            time.sleep(0.02)

    def run_in_order(self) -> None:
        """In this thread, one after another, until only a new reading could give anyone more to do."""
        while subject := self._next({}, apart_from={Kind.READING}):
            del self._woken[subject]
            self.run_now(subject)

    def run_now(self, subject: Subject) -> None:
        """Faults are contained here, once, and not in each kind of turn."""
        try:
            outlook = self._turns.take_turn(subject)
            self._setbacks.note_success(subject, outlook.tentative)
        except Exception as fault:
            outlook = Outlook(True, self._setbacks.note_fault(subject, fault))
            self._turns.notice_trouble(subject)
        with self._lock:
            self._outlooks[subject] = outlook
            if not outlook.busy and outlook.wake_at is None:
                del self._outlooks[subject]

    def _run(self, subject: Subject) -> None:
        try:
            self.run_now(subject)
        finally:
            with self._lock:
                del self._began[subject]
                self._setbacks.note_ended(subject)
            self._stirred.set()

    def _wake_those_due(self) -> None:
        now = self._clock.now()
        for subject, outlook in self._outlooks.items():
            if outlook.wake_at is not None and outlook.wake_at <= now and subject not in self._began:
                self._woken.setdefault(subject, time.monotonic())

    def _next(self, ages: dict[Subject, float], apart_from: Collection[Kind]) -> Subject | None:
        """It looks no further than the first, since this is asked once for each of perhaps thousands of turns."""
        candidates = (subject for subject in list(self._woken) if subject.kind not in apart_from)
        return next((it for it in candidates if self._is_ready(it) and not self._awaits_others(it, ages)), None)

    def _is_ready(self, subject: Subject) -> bool:
        is_free = subject not in self._began and not self._setbacks.is_backing_off(subject)
        return is_free and self._turns.is_ready(subject)

    def _awaits_others(self, subject: Subject, ages: dict[Subject, float]) -> bool:
        if not (kinds := _SUMS_UP.get(subject.kind)):
            return False
        if subject.kind == Kind.READING and time.monotonic() > self._woken[subject] + STARVED_SECONDS:
            return False
        is_one_going = any(other.kind in kinds and age < GATHER_SECONDS for other, age in ages.items())
        return is_one_going or any(other.kind in kinds and self._is_ready(other) for other in list(self._woken))


def _full_lanes(ages: dict[Subject, float]) -> set[Kind]:
    """The kinds of which no further turn may begin yet. `ages` are those of the turns that are going."""
    full: set[Kind] = set()
    for lane in _LANES:
        going = [age for subject, age in ages.items() if subject.kind in lane and age < SLOW_SECONDS]
        if len(going) >= MOST_AT_ONCE or min(going, default=STAGGER_SECONDS) < STAGGER_SECONDS:
            full |= lane
    return full
