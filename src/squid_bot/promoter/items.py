"""Moves an issue's record from state to state. The ledger's line is written in the same transaction."""

from contextlib import suppress

from msgspec.structs import replace

from squid_bot.clock import Clock, duration
from squid_bot.config.schema import PromoterSettings
from squid_bot.errors import NotFound
from squid_bot.forge import labels
from squid_bot.forge.model import Issue, PullRequest
from squid_bot.forge.protocol import Forge
from squid_bot.promoter.decisions import Ask, Queue
from squid_bot.promoter.history import EditHistory
from squid_bot.promoter.judging import doubt_in
from squid_bot.promoter.lookalikes import originals_of
from squid_bot.promoter.policy import GO_AHEAD
from squid_bot.promoter.questions import APPROVE, PAUSE, SKIP_PARTS, WAIVE, Background, question_for, topic_of
from squid_bot.promoter.queue import WORKING_LABEL
from squid_bot.promoter.receipts import Receipts, brought_up_to_date
from squid_bot.store.merges import Merge
from squid_bot.store.questions import GO_ON, OPTION, Question
from squid_bot.store.states import IssueState
from squid_bot.store.store import Store
from squid_bot.store.work import IssueRecord, Task
from squid_bot.text import within

MERGED = "issue-merged"  # the ledger's event
_OUTLASTS_A_MERGE = (
    *("issue", "title", "body", "tier", "queued_at", "notes", "run", "agent", "labelled_kind", "parentage"),
    *("plan", "last_comment", "comment_count", "feedback_handled"),
)


class Items:
    def __init__(
        self,
        settings: PromoterSettings,
        forge: Forge,
        store: Store,
        receipts: Receipts,
        history: EditHistory,
        clock: Clock,
    ) -> None:
        self._history = history
        self._receipts = receipts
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
        if item.is_split:  # its plan is sent back
            item = replace(item, is_split=False, plan=())
        item = replace(item, task=step.task, setbacks=item.setbacks + step.setback)
        item = replace(item, objections_told=tuple(sorted({*item.objections_told, *step.told})))
        item = replace(item, notes=(*item.notes, within(step.note, 4000))) if step.note else item
        not_before = self._clock.now() + step.delay
        when = f", to go on in {duration(step.delay)}" if step.delay else ""
        message = f"{'waits for an agent' if item.pr else 'queued'}{when}: {step.reason}"
        self.move(item, "requeued", message, state=IssueState.QUEUED, reason="", not_before=not_before)

    def await_checks(self, item: IssueRecord, event: str, message: str) -> IssueRecord:
        return self.move(item, event, message, state=IssueState.IN_PR, reason=f"PR #{item.pr} is open", setbacks=0)

    def await_parts(self, item: IssueRecord, message: str) -> IssueRecord:
        changes = {"state": IssueState.SPLIT, "is_split": True, "task": Task(), "setbacks": 0}
        return self.move(item, "split", message, reason=f"it {message}", **changes)

    def approve(self, item: IssueRecord, reason: str, by: str | None = None, pr: PullRequest | None = None) -> None:
        """`pr` is its pull request, if this turn has read that and not changed its labels since."""
        self._label_for_merging(item, pr)
        if by and item.state == IssueState.ASKING:
            item = self._as_the_owner_has_it(item)
        message = f"PR #{item.pr} approved at {(item.seen_head or '')[:8]}: {reason}"
        self.await_checks(_approved(item, by or item.approved_by), "approved", message)

    def _as_the_owner_has_it(self, item: IssueRecord) -> IssueRecord:
        """The question showed them any objection to this head."""
        self._receipts.note_approval(item)
        receipt = self._store.receipts.get(item.pr or 0)
        item = replace(
            item, waived_grounds=tuple(sorted({*item.waived_grounds, *(receipt.grounds if receipt else ())}))
        )
        if receipt and receipt.objections:
            self._receipts.refresh(item)
        return item

    def _label_for_merging(self, item: IssueRecord, pr: PullRequest | None = None) -> None:
        if item.pr:
            label = (pr or self._forge.pull_request(item.pr)).labels.get(labels.MERGE)
            if label and not label.by_writer:  # which counts for nothing, and would stay as it is
                self._forge.remove_label(item.pr, labels.MERGE)
            self._forge.add_label(item.pr, labels.MERGE)

    def ask(self, item: IssueRecord, step: Ask, last_words: str = "") -> None:
        if step.lost_its_pull_request:
            item = replace(item, pr=None, branch=None, seen_head=None, approved_head=None, labelled=False)
        receipt = self._store.receipts.get(item.pr or 0)
        receipt = brought_up_to_date(receipt, item, self._store) if receipt and receipt.head == item.seen_head else None
        size = self._history.size_of(item) if step.may_approve or step.may_waive else None
        originals = originals_of(item, self._store.items.all()) if step.may_close else ()
        question, context, choices = question_for(item, step, Background(last_words, receipt, size, originals))
        with self._store.transaction():
            changes = {"state": IssueState.ASKING, "task": step.task, "reason": step.reason}
            self.move(item, "stuck", f"waits for you: {step.reason}", **changes)
            self._store.questions.ask(topic_of(item.issue), question, choices, context=context, number=item.issue)

    def apply_answer_about_parts(self, item: IssueRecord, question: Question, lost: tuple[int, ...]) -> None:
        """Parts that are to be tried again have been queued by now."""
        key = question.answer.key if question.answer else ""
        with self._store.transaction():
            self._store.questions.mark_applied(question, f"#{item.issue}: {question.answer and question.answer.effect}")
            item = replace(item, notes=(*item.notes, *_notes_from(question)))
            if key == APPROVE.key:
                self.await_parts(replace(item, is_plan_approved=True), "has your approval for its plan")
            elif item.parts:
                waived = (*item.waived, *lost) if key == SKIP_PARTS.key else item.waived
                self.await_parts(replace(item, waived=waived), "waits for its parts")
            else:
                self.queue(item, Queue("the owner sent its plan back", item.task))

    def apply_answer(self, item: IssueRecord, question: Question) -> None:
        """Any answer but "drop"."""
        key = question.answer.key if question.answer else ""
        if key == APPROVE.key:
            self._label_for_merging(item)
        if key in (APPROVE.key, WAIVE.key):
            item = self._as_the_owner_has_it(item)
        with self._store.transaction():
            self._store.questions.mark_applied(question, f"#{item.issue}: {question.answer and question.answer.effect}")
            if key == PAUSE.key:
                self._store.controls.pause()
                self._store.questions.ask_again(question)
            elif key == APPROVE.key:
                message = f"PR #{item.pr} approved by the owner"
                self.await_checks(_approved(item, "the owner"), "approved", message)
            elif key == WAIVE.key:
                self.await_checks(item, "waived", f"PR #{item.pr}: the owner overruled the objections of its evidence")
            elif question.answer == GO_AHEAD:
                waived = replace(item, waived=(*item.waived, *item.undone), undone=())
                self.queue(waived, Queue("the owner said to go ahead", item.task, note=question.note))
            else:
                if item.task.evidence:
                    self._receipts.measure_again(item)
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

    def take_labels_off(self, item: IssueRecord, unqueue: bool) -> None:
        with suppress(NotFound):
            self._remove_labels(self._forge.issue(item.issue), unqueue)

    def mark_as_done(self, issue: Issue, undone: bool) -> None:
        """It leaves the queue, so that a writer's new label launches it again, and not a mere reopening."""
        if issue.state == "open" and not undone:
            self._forge.close_issue(issue.number)  # a forge does so only for merges into its default branch
        self._remove_labels(issue, unqueue=not undone)

    def note_the_merge(self, item: IssueRecord, pr: PullRequest) -> Merge:
        """Call in the transaction that moves the record on."""
        reviews = [run for run in self._store.runs.on(str(item.issue)) if run.task.kind == "review" and run.message]
        doubt = doubt_in(reviews[-1].message) if reviews and reviews[-1].started_at >= item.queued_at else ""
        commit, at = pr.merge_commit or pr.head, pr.merged_at or self._clock.now()
        known = self._store.merges.get(pr.number) or Merge(pr.number, item.issue, item.title, commit, at)
        return self._store.merges.put(replace(known, head=pr.head, onto=pr.merged_onto, doubt=doubt))

    def go_on_with_its_plan(self, item: IssueRecord) -> None:
        """Its own pull request has merged, and nothing of that must pass for a later one's."""
        self._store.ledger.add(MERGED, item.issue, f"#{item.issue} merged in part, as PR #{item.pr}")
        self.await_parts(
            IssueRecord(**{name: getattr(item, name) for name in _OUTLASTS_A_MERGE}), "goes on with its plan"
        )

    def end(self, item: IssueRecord, state: IssueState, reason: str, answered: Question | None = None) -> None:
        with self._store.transaction():
            if answered:
                self._store.questions.mark_applied(answered, f"#{item.issue} is dropped, and any work is kept")
            if state == IssueState.MERGED:
                for note in item.steering:  # too late for this change, so they become a follow-up
                    self._store.requests.add(item.issue, "steer", note)
                is_a_merge = item.pr is not None and item.role != "undo"
                event, message = MERGED if is_a_merge else "issue-done", f"done: {reason}"
            else:
                has_work = any(run.tree != run.start.tree for run in self._store.runs.on(str(item.issue)))
                refs = f"refs/squid/work/issue-{item.issue}"
                kept = f"; its work is in the fleet's clone, under {refs}" if has_work else ""
                event, message = f"issue-{state}", f"{state}: {reason}{kept}"
            self.move(item, event, message, state=state, reason=reason, ended_at=self._clock.now(), steering=())

    def _remove_labels(self, issue: Issue, unqueue: bool) -> None:
        tiers = self._settings.tiers if unqueue else ()
        self._forge.remove_labels(issue, (WORKING_LABEL, *tiers))


def _approved(item: IssueRecord, by: str | None) -> IssueRecord:
    return replace(item, approved_head=item.seen_head, approved_by=by, labelled=True)


def _notes_from(question: Question) -> list[str]:
    chosen = question.answer
    is_option = chosen is not None and chosen.key.startswith(OPTION)
    words = "\n".join(filter(None, [chosen.label if chosen and is_option else "", question.note]))
    asked_by_agent = is_option or chosen == GO_ON
    if asked_by_agent:
        return [f"Asked “{question.question}”, the owner answered:\n{words or 'Use your own judgement.'}"]
    return [f"The owner says:\n{words}"] if words else []
