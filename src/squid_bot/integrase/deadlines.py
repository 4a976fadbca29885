"""Turns a wait that outlasts its deadline into one question, and applies the answer."""

from msgspec.structs import replace

from squid_bot.clock import DAY, Clock
from squid_bot.forge import labels
from squid_bot.forge.model import PullRequest
from squid_bot.forge.protocol import Forge
from squid_bot.integrase.decisions import HELD, Decision, Wait
from squid_bot.outlook import Outlook
from squid_bot.store.pulls import PullRecord
from squid_bot.store.questions import Choice, Question
from squid_bot.store.store import Store
from squid_bot.text import one_line

TOPIC = "integrase:"
RETRY = Choice("retry", "Try again", "forget the attempts so far and try again")
KEEP_WAITING = Choice("wait", "Keep waiting", "change nothing, and ask again in a day")
HOLD = Choice("hold", "Hold it", f"set {labels.HOLD}, so that it is left alone")
RELEASE = Choice("release", "Release it", f"take off {labels.HOLD}, so that it merges when green")


class Deadlines:
    def __init__(self, forge: Forge, store: Store, clock: Clock) -> None:
        self._forge = forge
        self._store = store
        self._clock = clock

    def follow(self, pr: PullRequest, decision: Decision) -> Outlook:
        """Asks if the decision is an overdue wait, and says when this pull request next needs a look."""
        record, now = self._store.pulls.get(pr.number), self._clock.now()
        self.withdraw(pr.number, "the pull request moved on", unless=_topic(pr, decision))
        if not isinstance(decision, Wait) or record is None:
            moving = decision.state != "needs-fix"
            return Outlook(moving, now + self._forge.poll_seconds if moving else None)
        if decision.patience is None:
            return Outlook(decision.moves_alone, decision.until)
        deadline = max(record.since + decision.patience, record.snoozed_until)
        if now < deadline:
            return Outlook(decision.moves_alone, min(deadline, decision.until or deadline))
        choices = (RELEASE, KEEP_WAITING) if decision.state == HELD else (RETRY, KEEP_WAITING, HOLD)
        question = f"PR #{pr.number} “{one_line(pr.title, 80)}” cannot move. What now?"
        self._store.questions.ask(_topic(pr, decision), question, choices, context=decision.reason, number=pr.number)
        return Outlook(wake_at=decision.until)

    def withdraw(self, number: int, why: str, unless: str = "") -> None:
        for topic in self._store.questions.live():
            if topic.startswith(f"{TOPIC}{number}:") and topic != unless:
                self._store.questions.withdraw(topic, why)

    def apply_answers(self, prs: list[PullRequest]) -> bool:
        """Whether there were any. An answer about an older head is left to be withdrawn."""
        current = {f"{TOPIC}{pr.number}:{pr.head}": pr for pr in prs}
        answered = [
            q for q in self._store.questions.live().values() if q.answer and q.topic.rpartition(":")[0] in current
        ]
        for question in answered:
            self._apply(question, current[question.topic.rpartition(":")[0]])
        return bool(answered)

    def _apply(self, question: Question, pr: PullRequest) -> None:
        choice = question.answer or KEEP_WAITING
        if choice.key == HOLD.key:
            self._forge.add_label(pr.number, labels.HOLD)
        elif choice.key == RELEASE.key:
            self._forge.remove_label(pr.number, labels.HOLD)
        with self._store.transaction():
            if record := self._store.pulls.get(pr.number):
                snoozed = replace(record, snoozed_until=self._clock.now() + DAY)
                self._store.pulls.put(self._afresh(record, pr) if choice.key == RETRY.key else snoozed)
            self._store.questions.mark_applied(question, f"PR #{pr.number}: {choice.effect}")

    def _afresh(self, record: PullRecord, pr: PullRequest) -> PullRecord:
        forgiven = {run.id: run.attempt - 1 for run in pr.checks.runs}
        unspent = replace(record, reruns={}, retriggered_at=None, update_requested_at=None, refusal=None)
        return replace(unspent, forgiven_reruns=forgiven, since=self._clock.now(), snoozed_until=0)


def _topic(pr: PullRequest, decision: Decision) -> str:
    return f"{TOPIC}{pr.number}:{pr.head}:{decision.state}"
