"""Moves items from one state to the next, with the ledger's line in the same transaction."""

from contextlib import suppress

from msgspec.structs import replace

from squid_bot.clock import Clock, duration
from squid_bot.config.schema import PromoterSettings
from squid_bot.errors import NotFound
from squid_bot.forge import labels
from squid_bot.forge.protocol import Forge
from squid_bot.promoter import questions
from squid_bot.promoter.decisions import Ask, Queue
from squid_bot.promoter.policy import GO_AHEAD
from squid_bot.promoter.questions import topic_of
from squid_bot.promoter.queue import WORKING_LABEL
from squid_bot.store.questions import GO_ON, OPTION, Question
from squid_bot.store.states import IssueState
from squid_bot.store.store import Store
from squid_bot.store.work import IssueRecord
from squid_bot.text import within


class Items:
    def __init__(self, settings: PromoterSettings, forge: Forge, store: Store, clock: Clock) -> None:
        self._settings = settings
        self._forge = forge
        self._store = store
        self._clock = clock

    def move(self, item: IssueRecord, event: str, message: str, **changes: object) -> IssueRecord:
        """Any question about the state that it leaves is withdrawn."""
        moved = replace(item, **changes)
        with self._store.transaction():
            self._store.questions.withdraw(topic_of(item.issue), f"#{item.issue} {message}")
            self._store.ledger.add(event, item.issue, f"#{item.issue} {message}")
            return self._store.items.put(moved)

    def queue(self, item: IssueRecord, step: Queue) -> None:
        if step.task.feedback:  # what has been sent back must not merge while it waits for its run
            item = replace(item, approved_head=None, reviewed_head=None)
        item = replace(item, task=step.task, setbacks=item.setbacks + step.setback)
        item = replace(item, notes=(*item.notes, within(step.note, 4000))) if step.note else item
        not_before = self._clock.now() + step.delay
        when = f", to go on in {duration(step.delay)}" if step.delay else ""
        self.move(
            item, "requeued", f"queued{when}: {step.reason}", state=IssueState.QUEUED, reason="", not_before=not_before
        )

    def await_checks(self, item: IssueRecord, event: str, message: str) -> IssueRecord:
        return self.move(item, event, message, state=IssueState.IN_PR, reason=f"PR #{item.pr} is open", setbacks=0)

    def approve(self, item: IssueRecord, reason: str) -> None:
        self._label_for_merging(item)
        message = f"PR #{item.pr} approved at {(item.seen_head or '')[:8]}: {reason}"
        self.await_checks(_approved(item), "approved", message)

    def _label_for_merging(self, item: IssueRecord) -> None:
        if item.pr:
            label = self._forge.pull_request(item.pr).labels.get(labels.MERGE)
            if label and not label.by_writer:  # which counts for nothing, and would stay as it is
                self._forge.remove_label(item.pr, labels.MERGE)
            self._forge.add_label(item.pr, labels.MERGE)

    def ask(self, item: IssueRecord, step: Ask, last_words: str = "") -> None:
        if step.lost_its_pull_request:
            item = replace(item, pr=None, branch=None, seen_head=None, approved_head=None, labelled=False)
        question, context, choices = questions.wording(item, step, last_words)
        with self._store.transaction():
            changes = {"state": IssueState.ASKING, "task": step.task, "reason": step.reason}
            self.move(item, "stuck", f"waits for you: {step.reason}", **changes)
            self._store.questions.ask(topic_of(item.issue), question, choices, context=context, number=item.issue)

    def apply_answer(self, item: IssueRecord, question: Question) -> None:
        """Any answer but "drop"."""
        key = question.answer.key if question.answer else ""
        if key == questions.APPROVE.key:
            self._label_for_merging(item)
        with self._store.transaction():
            self._store.questions.mark_applied(question, f"#{item.issue}: {question.answer and question.answer.effect}")
            if key == questions.PAUSE.key:
                self._store.controls.pause()
                self._store.questions.ask_again(question)
            elif key == questions.APPROVE.key:
                message = f"PR #{item.pr} approved by the owner"
                self.await_checks(_approved(item), "approved", message)
            elif question.answer == GO_AHEAD:
                waived = replace(item, waived=(*item.waived, *item.undone), undone=())
                self.queue(waived, Queue("the owner said to go ahead", item.task, note=question.note))
            else:
                item = replace(item, fix_runs=(), setbacks=0, notes=(*item.notes, *_notes_from(question)))
                self.queue(item, Queue("the owner asked for another run", replace(item.task, retried=True)))

    def give_up_pull_request(self, item: IssueRecord, close: bool) -> None:
        """Its branch stays. Its labels go even if it is closed: reopened, it would pass for a person's, and merge."""
        # One that was opened just before an error or a kill is known only by its branch.
        unrecorded = self._forge.find_pull_request(item.branch) if item.branch and not item.pr else None
        number = unrecorded.number if unrecorded else item.pr
        state = self._forge.state_of(number) if number else None
        if number and state != "merged":
            for label in (labels.MERGE, labels.FIXES_MAIN):
                self._forge.remove_label(number, label)
            if close and state == "open":
                self._forge.close_pull_request(number)

    def unqueue(self, item: IssueRecord) -> None:
        self._remove_labels(item, *self._settings.tiers)

    def end(self, item: IssueRecord, state: IssueState, reason: str, answered: Question | None = None) -> None:
        self._remove_labels(item, WORKING_LABEL)
        with self._store.transaction():
            if answered:
                self._store.questions.mark_applied(answered, f"#{item.issue} is dropped, and its work is kept")
            kept = f"; any work is in the fleet's clone, under refs/squid/work/issue-{item.issue}" * bool(item.run)
            message = f"done: {reason}" if state == IssueState.MERGED else f"{state}: {reason}{kept}"
            self.move(item, f"issue-{state}", message, state=state, reason=reason, ended_at=self._clock.now())

    def _remove_labels(self, item: IssueRecord, *names: str) -> None:
        for name in names:
            with suppress(NotFound):
                self._forge.remove_label(item.issue, name)


def _approved(item: IssueRecord) -> IssueRecord:
    return replace(item, approved_head=item.seen_head, labelled=True)


def _notes_from(question: Question) -> list[str]:
    chosen = question.answer
    is_option = chosen is not None and chosen.key.startswith(OPTION)
    words = "\n".join(filter(None, [chosen.label if chosen and is_option else "", question.note]))
    asked_by_agent = is_option or chosen == GO_ON
    if asked_by_agent:
        return [f"Asked “{question.question}”, the owner answered:\n{words or 'Use your own judgement.'}"]
    return [f"The owner says:\n{words}"] if words else []
