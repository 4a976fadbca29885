"""Asks the owner, once, when every pass has failed for a long time."""

from collections.abc import Iterable

from squid_bot.clock import HOUR, Clock, duration
from squid_bot.store.questions import Choice, Questions
from squid_bot.text import one_line

PATIENCE_SECONDS = 1.5 * HOUR  # longer than any rate limit lasts
NOTED = Choice("ok", "Noted", "keep trying, and do not ask again about this outage")


class OutageWatch:
    def __init__(self, loops: Iterable[str], questions: Questions, clock: Clock) -> None:
        self._topic = f"daemon:outage:{'+'.join(loops)}"
        self._questions = questions
        self._clock = clock
        self._since: float | None = None
        self._noted = False

    def follow(self, fault: Exception | None) -> None:
        """After each pass, with the fault that it met."""
        asked = self._questions.live().get(self._topic)
        if asked and asked.answer:
            self._questions.mark_applied(asked, NOTED.effect)
            self._noted = True
        if fault is None:
            self._since, self._noted = None, False
            if asked:
                self._questions.withdraw(self._topic, "it works again")
        elif self._since is None:
            self._since = self._clock.awake()
        elif self._clock.awake() - self._since >= PATIENCE_SECONDS and not self._noted:
            question = f"Every pass has failed for {duration(PATIENCE_SECONDS)}. Can you look?"
            self._questions.ask(self._topic, question, (NOTED,), context=one_line(str(fault), 600))
