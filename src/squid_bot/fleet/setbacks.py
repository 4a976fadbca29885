"""A subject whose turn fails backs off alone. If it keeps failing, the owner gets one question about it."""

import re
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from squid_bot.clock import HOUR, MINUTE, Clock, duration
from squid_bot.errors import NoRoom, ServiceError, SquidError
from squid_bot.files import NO_ROOM_ERRORS
from squid_bot.forge.protocol import Rationed
from squid_bot.redaction import redact
from squid_bot.store.database import UnreadableRecord, Unusable
from squid_bot.store.questions import DROP, DROP_UNPUSHED, Choice
from squid_bot.store.store import Store
from squid_bot.store.subjects import Kind, Setback, Subject
from squid_bot.text import one_line, printable

FIRST_BACKOFF_SECONDS = 2
LONGEST_BACKOFF_SECONDS = 5 * MINUTE
FAULTS_BEFORE_ASKING = 3
SERVICE_FAULTS_BEFORE_ASKING = 5  # half a minute, which most blips do not last
OUTAGE_PATIENCE_SECONDS = 1.5 * HOUR  # longer than any rate limit lasts
LONGEST_TURN_SECONDS = 35 * MINUTE  # longer than any one call may take
RETRY = Choice("retry", "Try again", "try it again now")
NOTED = Choice("ok", "Noted", "keep trying, and do not ask again about this outage")


class Setbacks:
    """Memory holds the truth, as the fault may be the store's. The stored copy is for `status` and the next start."""

    def __init__(self, store: Store, clock: Clock, crash_file: Path, tell: Callable[[int | None, str], None]) -> None:
        self._store = store
        self._clock = clock
        self._crash_file = crash_file
        self._tell = tell
        self._all = {it.subject: replace(it, retry_at=0) for it in store.setbacks.all()}
        self._slow: dict[Subject, float] = {}  # since when
        self._asked: set[Subject] = set()
        self.faults: dict[Subject, Exception] = {}  # the latest of each that is failing
        for setback in self._all.values():
            store.setbacks.put(setback)

    def subjects(self) -> list[Subject]:
        return list(self._all)

    def count(self, subject: Subject) -> int:
        return self._all[subject].faults if subject in self._all else 0

    def is_backing_off(self, subject: Subject) -> bool:
        setback = self._all.get(subject)
        return setback is not None and setback.holds_at(self._clock.now())

    def is_left_to_the_owner(self, subject: Subject) -> bool:
        return subject in self._asked and (self.is_backing_off(subject) or subject in self._slow)

    def cut_short(self, *subjects: Subject) -> None:
        """Something has changed that may be the cure. A rate limit is waited out all the same."""
        for subject in subjects or list(self._all):
            if (setback := self._all.get(subject)) and not getattr(self.faults.get(subject), "retry_at", None):
                self._all[subject] = replace(setback, retry_at=0)

    def note_fault(self, subject: Subject, fault: Exception) -> float:
        """Returns when to try again."""
        if isinstance(fault, OSError) and fault.errno in NO_ROOM_ERRORS:
            fault = NoRoom(fault.filename)
        now, before = self._clock.now(), self._all.get(subject)
        faults = self.count(subject) + 1
        backoff = min(FIRST_BACKOFF_SECONDS * 2 ** min(faults - 1, 16), LONGEST_BACKOFF_SECONDS)
        retry_at = max(now + backoff, getattr(fault, "retry_at", None) or 0)
        setback = Setback(subject, self._words_for(fault), before.since if before else now, faults, retry_at)
        self._all[subject], self.faults[subject] = setback, fault
        if not isinstance(fault, Unusable):  # which ends the daemon
            self._tell(subject.number or None, f"{subject}: {setback.reason}" if subject.number else setback.reason)
            with suppress(Exception):
                self._store.setbacks.put(setback)
                self._ask_if_due(setback, fault)
        return retry_at

    def note_success(self, subject: Subject, tentative: bool) -> None:
        self.faults.pop(subject, None)
        if tentative:
            return
        self._asked.discard(subject)
        if self._all.pop(subject, None):
            self._store.setbacks.delete(subject.topic)
        if self._store.questions.is_open(subject.topic):
            self._store.questions.withdraw(subject.topic, f"{subject} works again")

    def note_slow(self, subject: Subject, seconds: float) -> bool:
        """Whether that is news."""
        is_news = subject not in self._slow
        since = self._slow.setdefault(subject, self._clock.now() - seconds)
        setback = Setback(subject, "its turn has not ended", since, self.count(subject))
        with suppress(Exception):
            if is_news:
                self._store.setbacks.put(setback)
            if seconds >= LONGEST_TURN_SECONDS and subject not in self._asked:
                self._ask(setback, f"has hung for {duration(seconds)}. Can you restart `squid-bot up`?", (NOTED,))
        return is_news

    def note_ended(self, subject: Subject) -> None:
        if self._slow.pop(subject, None) is not None and subject not in self._all:
            with suppress(Exception):
                self._store.setbacks.delete(subject.topic)

    def apply_answers(self) -> list[Subject]:
        """Returns those that the owner wants tried now. An issue's own turn applies a drop."""
        woken = []
        for topic, question in self._store.questions.live().items():
            subject = Subject.of_topic(topic)
            is_a_drop = question.is_answered_with_a_drop
            if subject is None or question.answer is None or (is_a_drop and subject not in self._asked):
                continue
            if not is_a_drop:
                self._store.questions.mark_applied(question, question.answer.effect)
            if question.answer != NOTED and (setback := self._all.get(subject)):
                for alike in [it for it in list(self._all.values()) if _cause(it) == _cause(setback)]:
                    self._all[alike.subject] = replace(alike, faults=0, retry_at=0)
                    self._asked.discard(alike.subject)
                    woken.append(alike.subject)
        return woken

    def _ask_if_due(self, setback: Setback, fault: Exception) -> None:
        subject, is_service = setback.subject, isinstance(fault, ServiceError)
        is_shared = isinstance(fault, NoRoom | Rationed) or getattr(fault, "retry_at", None) or not subject.number
        if is_service and is_shared:  # an outage is charged to the connection
            if self._clock.now() - setback.since >= OUTAGE_PATIENCE_SECONDS and subject not in self._asked:
                self._ask(setback, f"has failed for {duration(OUTAGE_PATIENCE_SECONDS)}. Can you look?", (NOTED,))
        elif setback.faults >= (SERVICE_FAULTS_BEFORE_ASKING if is_service else FAULTS_BEFORE_ASKING):
            if subject.kind == Kind.ISSUE and not isinstance(fault, UnreadableRecord):
                item = self._store.items.get(subject.number)
                drop = DROP if item and item.pr else DROP_UNPUSHED
                self._ask(setback, "is stuck. Try again, or drop it?", (RETRY, drop))
            else:
                self._ask(setback, "keeps failing. Can you look?", (RETRY,))

    def _ask(self, setback: Setback, words: str, choices: tuple[Choice, ...]) -> None:
        """Subjects that fail in the same way share a question."""
        subject = setback.subject
        self._asked.add(subject)
        with self._store.transaction():
            live = self._store.questions.live()
            if not any(it.subject.topic in live and _cause(it) == _cause(setback) for it in list(self._all.values())):
                name = str(subject)
                question, number = f"{name[0].upper()}{name[1:]} {words}", subject.number or None
                self._store.questions.ask(subject.topic, question, choices, context=setback.reason, number=number)

    def _words_for(self, fault: Exception) -> str:
        if isinstance(fault, SquidError | OSError):
            return one_line(redact(str(fault)), 600)
        with suppress(OSError):
            self._crash_file.write_text(printable("".join(traceback.format_exception(fault))), encoding="utf-8")
        return f"{type(fault).__name__}: {one_line(redact(str(fault)), 300)}; the traceback is in {self._crash_file}"


def _cause(setback: Setback) -> str:
    return re.sub(r"\b[0-9a-f]{7,}\b|\d+", "", setback.reason)
