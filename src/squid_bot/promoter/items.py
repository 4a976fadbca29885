"""Moves items from one state to the next, with the ledger's line in the same transaction."""

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from squid_bot.clock import Clock
from squid_bot.config.schema import Promoter
from squid_bot.errors import NotFound
from squid_bot.forge import labels
from squid_bot.forge.model import PullRequest
from squid_bot.forge.protocol import Forge
from squid_bot.promoter.judging import MAX_SETBACKS
from squid_bot.store.questions import Choice, Question
from squid_bot.store.store import Store
from squid_bot.store.work import Item, Task
from squid_bot.text import one_line

FAULT_PAUSE_SECONDS = 2
RETRY = Choice("retry", "Try again", "give the agent another run, with a fresh budget")
DROP = Choice("drop", "Drop", "save the work, close the PR and unqueue the issue")


def topic_of(issue: int) -> str:
    return f"promoter:{issue}"


class Items:
    def __init__(self, settings: Promoter, forge: Forge, store: Store, clock: Clock) -> None:
        self._settings = settings
        self._forge = forge
        self._store = store
        self._clock = clock

    def move(self, item: Item, event: str, message: str, **changes: object) -> Item:
        moved = replace(item, **changes)
        with self._store.transaction():
            if moved.state != "asking":
                moved = replace(moved, interrupted=None)
                self._store.questions.withdraw(topic_of(item.issue), message)
            self._store.ledger.add(event, item.issue, f"#{item.issue} {message}")
            return self._store.items.put(moved)

    def queue(self, item: Item, task: Task, reason: str, delay: float = 0) -> None:
        not_before = self._clock.now() + delay
        self.move(
            item, "requeued", f"queued again: {reason}", state="queued", task=task, reason="", not_before=not_before
        )

    def ask(self, item: Item, task: Task, reason: str) -> None:
        question = f"Issue #{item.issue} “{one_line(item.title, 80)}” is stuck. Try again, or drop it?"
        context = "\n".join(filter(None, [reason, task.report]))
        with self._store.transaction():
            self.move(item, "stuck", f"is stuck: {reason}", state="asking", task=task, reason=reason)
            self._store.questions.ask(topic_of(item.issue), question, (RETRY, DROP), context=context, number=item.issue)

    def set_back(self, item: Item, fault: str) -> None:
        if item.state == "asking":
            self._store.ledger.add_unless_repeated("fault", item.issue, f"#{item.issue}: {fault}")
        elif item.setbacks + 1 < MAX_SETBACKS:
            not_before = self._clock.now() + FAULT_PAUSE_SECONDS
            self.move(
                item, "fault", f"is tried again after: {fault}", setbacks=item.setbacks + 1, not_before=not_before
            )
        else:
            self.ask(replace(item, interrupted=item.state), item.task, fault)

    def approve(self, item: Item, pr: PullRequest, reason: str) -> None:
        self._forge.add_label(pr.number, labels.MERGE)
        message = f"PR #{pr.number} approved at {pr.head[:8]}: {reason}"
        self.move(item, "approved", message, state="in_pr", approved_head=pr.head, reason=f"PR #{pr.number} is open")

    def apply_answer(self, item: Item, question: Question, before_dropping: Callable[[Item], None]) -> None:
        resumed = replace(item, state=item.interrupted or item.state, interrupted=None, fix_runs=(), setbacks=0)
        if question.answer and question.answer.key == DROP.key:
            before_dropping(resumed)
            self.give_up(item)
            with self._store.transaction():
                self._store.questions.mark_applied(question, f"#{item.issue} is dropped")
                self.end(item, "dropped", "the owner dropped it")
            return
        resumed = replace(resumed, notes=(*item.notes, question.note) if question.note else item.notes)
        with self._store.transaction():
            self._store.questions.mark_applied(question, f"#{item.issue} is tried again")
            if resumed.state in ("running", "in_pr"):  # a fault stopped it midway, so it goes on from there
                self.move(resumed, "resumed", "goes on", reason="going on after a fault")
            else:
                self.queue(resumed, item.task, "the owner asked for that")

    def give_up(self, item: Item) -> None:
        """Closes the pull request, whose branch stays, and unqueues the issue."""
        if item.pr and self._forge.state_of(item.pr) == "open":
            self._forge.close_pull_request(item.pr)
        self.unqueue(item)

    def unqueue(self, item: Item) -> None:
        for label in self._settings.tiers:
            with suppress(NotFound):
                self._forge.remove_label(item.issue, label)

    def end(self, item: Item, state: str, reason: str) -> None:
        message = f"{'done' if state == 'merged' else state}: {reason}"
        self.move(item, f"issue-{state}", message, state=state, reason=reason, ended_at=self._clock.now())
