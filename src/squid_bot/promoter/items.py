"""Makes a record of each labelled issue, and moves it from state to state.

The ledger's line is written in the same transaction. Questions come from fixed templates, so asking spends no tokens.
"""

from collections.abc import Container, Mapping
from contextlib import suppress

from msgspec.structs import replace

from squid_bot.clock import Clock, duration
from squid_bot.config.schema import Config, PromoterSettings
from squid_bot.errors import NotFound
from squid_bot.evidence.kinds import kind_by_label
from squid_bot.evidence.wording import objections_of
from squid_bot.forge import labels
from squid_bot.forge.model import Issue, PullRequest, Reference
from squid_bot.forge.protocol import Forge
from squid_bot.forge.references import absence_of, dependencies_in, spelled
from squid_bot.promoter import queue
from squid_bot.promoter.decisions import Ask, Queue
from squid_bot.promoter.history import EditHistory
from squid_bot.promoter.policy import GO_AHEAD, SENT_BACK
from squid_bot.promoter.queue import WORKING_LABEL
from squid_bot.promoter.receipts import Receipts, brought_up_to_date
from squid_bot.redaction import redact
from squid_bot.store.questions import APPROVAL, DROP, GO_ON, OPTION, Choice, Question
from squid_bot.store.receipts import Receipt
from squid_bot.store.states import IssueState
from squid_bot.store.store import LIVE, Store
from squid_bot.store.work import IssueRecord
from squid_bot.text import one_line, within

_UNDONE = "(which was closed without being done)"

RETRY = Choice("retry", "Try again", "give the agent another run, with a fresh budget")
PAUSE = Choice("pause", "Pause", "stop launching anything, and ask this again")
APPROVE = Choice(APPROVAL, "Approve", "let the PR merge once its checks pass")
WAIVE = Choice("waive", "Merge anyway", "overrule these objections, and say so in the receipt")
SEND_BACK = Choice("retry", "Send back", "give the agent another run, with your note if you add one")


class Items:
    def __init__(
        self, settings: PromoterSettings, forge: Forge, store: Store, receipts: Receipts, clock: Clock
    ) -> None:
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
        item = replace(item, task=step.task, setbacks=item.setbacks + step.setback)
        item = replace(item, objections_told=tuple(sorted({*item.objections_told, *step.told})))
        item = replace(item, notes=(*item.notes, within(step.note, 4000))) if step.note else item
        not_before = self._clock.now() + step.delay
        when = f", to go on in {duration(step.delay)}" if step.delay else ""
        self.move(
            item, "requeued", f"queued{when}: {step.reason}", state=IssueState.QUEUED, reason="", not_before=not_before
        )

    def await_checks(self, item: IssueRecord, event: str, message: str) -> IssueRecord:
        return self.move(item, event, message, state=IssueState.IN_PR, reason=f"PR #{item.pr} is open", setbacks=0)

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
        question, context, choices = question_for(item, step, last_words, receipt)
        with self._store.transaction():
            changes = {"state": IssueState.ASKING, "task": step.task, "reason": step.reason}
            self.move(item, "stuck", f"waits for you: {step.reason}", **changes)
            self._store.questions.ask(topic_of(item.issue), question, choices, context=context, number=item.issue)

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

    def end(self, item: IssueRecord, state: IssueState, reason: str, answered: Question | None = None) -> None:
        with self._store.transaction():
            if answered:
                self._store.questions.mark_applied(answered, f"#{item.issue} is dropped, and its work is kept")
            kept = f"; any work is in the fleet's clone, under refs/squid/work/issue-{item.issue}" * bool(item.run)
            message = f"done: {reason}" if state == IssueState.MERGED else f"{state}: {reason}{kept}"
            self.move(item, f"issue-{state}", message, state=state, reason=reason, ended_at=self._clock.now())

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


class Intake:
    """Makes a record of each labelled issue. It writes nothing, so `status` uses it too."""

    def __init__(self, config: Config, forge: Forge, store: Store, history: EditHistory, clock: Clock) -> None:
        self._tiers = config.promoter.tiers
        self._kinds = config.evidence.labels
        self._forge = forge
        self._store = store
        self._history = history
        self._clock = clock

    def record_of(self, number: int, issues: Mapping[int, Issue]) -> IssueRecord | None:
        """Its live record brought up to date, or a new one if it has just been queued."""
        item, issue = self._store.items.get(number), issues.get(number)
        if item is None or not item.live:
            if issue is None or issue.assignees or (item and not self._is_really_queued(number)):
                return None
            item = IssueRecord(number, issue.title, issue.body, 0, self._clock.now(), queue.role_of(issue))
        return self._updated(item, issue, issues) if issue else item

    def _is_really_queued(self, number: int) -> bool:
        """A listing can lag behind the end of an item, so one that has had its turn is read by itself."""
        issue = self._forge.issue(number)
        return issue.state == "open" and any(label in issue.labels for label in self._tiers)

    def _updated(self, item: IssueRecord, issue: Issue, issues: Mapping[int, Issue]) -> IssueRecord:
        kind = kind_by_label((name for name, label in issue.labels.items() if label.by_writer), self._kinds)
        item = replace(item, tier=queue.tier_of(issue, self._tiers), labelled_kind=kind)
        if item.run is None:
            named = dict.fromkeys([*dependencies_in(issue.body, self._forge.home), *issue.blocked_by])
            unmet = {it: words for it in named if it not in item.waived and (words := self._as_unmet(it, issues))}
            undone = tuple(it for it, words in unmet.items() if _UNDONE in words)
            reason = queue.obstacle(issue, self._tiers, unmet) if item.state == IssueState.QUEUED else item.reason
            item = replace(item, awaits=tuple(unmet), undone=undone, reason=reason)
        trusted = queue.has_approved_text(issue, self._tiers)
        return replace(item, title=issue.title, body=issue.body) if trusted else item

    def _as_unmet(self, reference: Reference, queued: Container[int]) -> str | None:
        """None for an issue that was done, or a merged pull request."""
        try:
            if isinstance(reference, int):
                return self._as_unmet_here(reference, queued)
            words = {"open": reference, "closed": f"{reference} {_UNDONE}", "merged": None}
            return words[self._forge.state_elsewhere(reference)]
        except NotFound:
            return f"{spelled(reference)} (which {absence_of(reference)})"

    def _as_unmet_here(self, number: int, queued: Container[int]) -> str | None:
        state = "open" if number in queued or number in self._store.items.keys(LIVE) else self._forge.state_of(number)
        if state != "closed":
            return f"#{number}" if state == "open" else None
        try:
            issue = self._forge.issue(number)
        except NotFound:
            return f"#{number} (which was closed without merging)"
        return None if self._was_done(issue) else f"#{number} {_UNDONE}"

    def _was_done(self, closed: Issue) -> bool:
        """GitHub's button says "completed" unless told otherwise, so that counts only if the fleet never took it on."""
        item = self._store.items.get(closed.number)
        merged = {*closed.merged_prs, *([item.pr] if item and item.pr and item.state == IssueState.MERGED else [])}
        if not merged:
            return item is None and closed.closed_as_done
        commits = (self._forge.pull_request(number).merge_commit for number in merged - self._store.reverted_pulls())
        return any(commit is None or self._history.main_still_has(commit) for commit in commits)


def topic_of(issue: int) -> str:
    return f"promoter:{issue}"


def question_for(
    item: IssueRecord, ask: Ask, last_words: str, receipt: Receipt | None
) -> tuple[str, str, tuple[Choice, ...]]:
    """The question, its context and its choices."""
    title = f"“{one_line(item.title, 80)}”"
    if own := ask.agents_own:
        labels = [one_line(redact(option), 80) for option in own.options[:3]]
        options = [Choice(f"{OPTION}{n}", label, f"tell the agent: {label}") for n, label in enumerate(labels, 1)]
        context = f"From the agent on issue #{item.issue} {title}.\n{within(own.context, 1500)}"
        return one_line(redact(own.question), 300), redact(context).strip(), (*(options or [GO_ON]), DROP)
    if item.undone:
        return f"Issue #{item.issue} {title} has lost a dependency. Go ahead, or drop it?", ask.reason, (GO_AHEAD, DROP)
    if ask.may_waive and receipt:
        claim = f"The agent claims: {one_line(receipt.claim, 600)}" if receipt.claim else ""
        parts = (within(objections_of(receipt), 2500), claim, f"`squid-bot receipt {item.pr}` has all of the evidence.")
        question = f"The evidence objects to PR #{item.pr} {title}. Merge it anyway?"
        return question, "\n".join(filter(None, parts)), (WAIVE, RETRY, DROP)
    details = ask.task.report or ask.task.feedback.removeprefix(SENT_BACK)
    context = "\n".join(filter(None, [ask.reason, within(details, 3000), last_words]))
    if ask.may_approve:
        if receipt:
            context += f"\nEvidence, {receipt.summary}" + f"\n{within(objections_of(receipt), 1500)}" * (
                receipt.verdict == "objected"
            )
        context += f"\n`squid-bot pr diff {item.pr}` shows the change."
        return f"May PR #{item.pr} {title} merge?", context, (APPROVE, SEND_BACK, DROP)
    return f"Issue #{item.issue} {title} is stuck. Try again, or drop it?", context, (RETRY, DROP, PAUSE)
