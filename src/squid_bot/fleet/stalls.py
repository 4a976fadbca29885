"""Asks the owner when the whole fleet stands still for a reason that will not pass by itself."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from squid_bot.clock import DAY, HOUR, Clock, duration
from squid_bot.promoter.queue import stranded
from squid_bot.store.launching import Gate
from squid_bot.store.questions import Choice
from squid_bot.store.states import Cause, EndedBy
from squid_bot.store.store import LIVE, Store
from squid_bot.store.work import IssueRecord
from squid_bot.text import counted

TOPIC = "promoter:stalled"
OBSTACLES_TOPIC = "promoter:obstacles"
PATIENCE_SECONDS = HOUR
MOST_TRIALS = 7  # of an unreachable service, which take about as long
RESUME = Choice("resume", "Resume", "undo any pause or stop file, and try the agents again now")
KEEP_WAITING = Choice("wait", "Keep waiting", "change nothing, and ask again in a day")


class Stalls:
    def __init__(self, store: Store, stop_files: Sequence[Path], clock: Clock) -> None:
        self._store = store
        self._stop_files = stop_files
        self._clock = clock

    def follow(self, verdict: Gate, waiting: int, agent_names: Sequence[str]) -> None:
        now = self._clock.now()
        stalled_for = now - (verdict.starved_since or now)
        far_off = (verdict.until or now) > now + 8 * DAY  # a monthly allowance
        overdue = stalled_for >= PATIENCE_SECONDS and (not verdict.is_ended_by(EndedBy.THE_CLOCK) or far_off)
        troubled = [
            it for it in map(self._store.agents.get, agent_names) if it and it.trouble not in (None, "usage_limit")
        ]
        unreachable = verdict.cause in (Cause.OFFLINE, Cause.OVERLOADED) and any(
            it.setbacks >= MOST_TRIALS for it in troubled
        )
        if waiting and (overdue or unreachable or verdict.cause in (Cause.FAILURES, Cause.LOGGED_OUT)):
            self._ask(verdict, waiting, stalled_for)
        elif not (troubled and self._store.items.on(LIVE)):  # a trial now and then is no reason to ask anew
            self._withdraw(TOPIC)

    def follow_obstacles(self, items: Sequence[IssueRecord]) -> None:
        if not (stuck := stranded(items)):
            self._withdraw(OBSTACLES_TOPIC)
        elif self._clock.now() >= self._store.controls.get().snoozed_until:
            question = f"{counted(len(stuck), 'queued issue')} cannot launch without you. Can you look?"
            context = "\n".join(f"#{item.issue}: {item.reason}" for item in stuck[:10])
            self._store.questions.ask(OBSTACLES_TOPIC, question, (KEEP_WAITING,), context=context)

    def _withdraw(self, topic: str) -> None:
        if topic in self._store.questions.live():
            self._store.questions.withdraw(topic, "the fleet is no longer stalled")

    def _ask(self, verdict: Gate, waiting: int, stalled_for: float) -> None:
        if self._clock.now() >= self._store.controls.get().snoozed_until:
            since = f" for {duration(stalled_for)}" if stalled_for >= PATIENCE_SECONDS else ""
            question = f"Nothing has launched{since}, with {counted(waiting, 'issue')} queued. Resume?"
            self._store.questions.ask(TOPIC, question, (RESUME, KEEP_WAITING), context=verdict.described())

    def apply_answers(self) -> None:
        for topic, question in self._store.questions.live().items():
            if topic in (TOPIC, OBSTACLES_TOPIC) and question.answer:
                with self._store.transaction():
                    if question.answer.key == RESUME.key:
                        _resume(self._store, self._stop_files)
                    else:
                        self._store.controls.snooze(self._clock.now() + DAY)
                    self._store.questions.mark_applied(question, question.answer.effect)


def _resume(store: Store, stop_files: Sequence[Path]) -> None:
    for path in stop_files:
        path.unlink(missing_ok=True)
    store.controls.resume(despite_limits=store.gate.get().is_ended_by(EndedBy.THE_CLOCK))
    if store.controls.get().workers == 0:
        store.controls.set_workers(None)
    store.gate.put(replace(store.gate.get(), starved_since=None))
