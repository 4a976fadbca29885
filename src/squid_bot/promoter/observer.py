"""Gathers what is known about one item."""

from contextlib import suppress
from dataclasses import replace as with_changes

from msgspec.structs import replace

from squid_bot.agents.catalog import SCRIBE, reviewer_of
from squid_bot.agents.runner import RunState
from squid_bot.clock import Clock
from squid_bot.config.schema import Config, Review
from squid_bot.errors import NotFound
from squid_bot.evidence.protection import Protection
from squid_bot.forge import labels
from squid_bot.forge.lookups import issue_of, requests_on
from squid_bot.forge.model import Issue, PullRequest, Snapshot
from squid_bot.forge.protocol import Forge
from squid_bot.forge.remarks import open_threads
from squid_bot.promoter.history import EditHistory
from squid_bot.promoter.policy import IssueFacts, has_tried_to_resolve, is_stuck_on_checks
from squid_bot.promoter.questions import topic_of
from squid_bot.promoter.receipts import Receipts
from squid_bot.store.questions import Question
from squid_bot.store.states import IssueState
from squid_bot.store.store import Store
from squid_bot.store.subjects import Kind, Subject
from squid_bot.store.work import MOST_FILES, IssueRecord
from squid_bot.text import clean


class IssueObserver:
    def __init__(
        self,
        config: Config,
        forge: Forge,
        store: Store,
        history: EditHistory,
        protection: Protection,
        receipts: Receipts,
        clock: Clock,
    ) -> None:
        self._config = config
        self._forge = forge
        self._store = store
        self._history = history
        self._protection = protection
        self._receipts = receipts
        self._clock = clock

    def see(self, item: IssueRecord, issue: Issue | None, reading: Snapshot | None, run: RunState | None) -> IssueFacts:
        """The item in it has taken in any new head and feedback, and is stored with the step that follows."""
        question = self._question_about(item)
        listed = next((pr for pr in reading.pull_requests if pr.number == item.pr), None) if reading else None
        pr = (listed or self._forge.pull_request(item.pr)) if item.pr else None
        is_merged = pr is not None and pr.state == "merged"
        is_closed = not (issue or is_merged or self._is_open(item))
        is_set_aside = not (issue or is_merged or is_closed) and (item.is_begun or item.state == IssueState.TAKEN)
        item = replace(item, unlabelled_at=(item.unlabelled_at or self._clock.now()) if is_set_aside else None)
        request = next((it for it in self._store.requests.of(item.issue) if it.kind != "steer"), None)
        seen = IssueFacts(item, self._clock.now(), issue, pr, run_state=run, question=question)
        seen = with_changes(seen, is_closed=is_closed, request=request)
        if pr and is_merged:
            return self._after_the_merge(seen, pr)
        if pr and pr.state == "closed":
            return with_changes(seen, branch_deleted=not self._history.branch_exists(pr))
        is_ending = (issue is None and item.unlabelled_at is None) or (question and question.is_answered_with_a_drop)
        if pr is None or is_ending:
            return seen
        if item.state == IssueState.RUNNING:
            return self._with_feedback(seen, pr) if run == "running" and item.unlabelled_at is None else seen
        if request or item.state == IssueState.TAKEN or is_set_aside:
            return seen  # nothing would be done about its comments now, so they stay unread
        if pr.head != item.seen_head and not self._history.is_tip(pr):
            return with_changes(seen, pr=None)  # just after a push, a forge can still show the old head
        verdict = self._store.pulls.get(pr.number)
        seen = with_changes(seen, verdict=verdict if verdict and verdict.head == pr.head else None)
        if item.labelled:
            seen = with_changes(seen, item=replace(item, unlabelled_by_person=not pr.has_from_a_writer(labels.MERGE)))
        seen = self._with_feedback(self._with_head(seen, pr), pr)
        if item.state != IssueState.IN_PR and not is_stuck_on_checks(item):
            return seen
        main = reading.base.tip if reading else self._history.main()
        fit = self._history.fit(item.issue, pr.head, main)
        seen = with_changes(seen, fit=fit, main_recovered_at=self._store.main.get().recovered_at)
        if conflicts := tuple(map(clean, fit.merged.conflicts[:MOST_FILES])):
            is_new = not has_tried_to_resolve(self._store.runs.on(str(item.issue)), main)
            seen = with_changes(seen, item=replace(seen.item, contested=conflicts), is_new_conflict=is_new)
        if item.approved_head == pr.head or item.state != IssueState.IN_PR:
            return seen
        if item.role == "undo" and item.run is None and not seen.item.has_foreign_commits:
            # It is exactly what the owner asked for, and takes tests out as a matter of course.
            return with_changes(seen, review="owner" if self._was_taken_out(seen.item) else "checks")
        protected = self._protection.among(self._history.changed_between(main, fit.merged.tree), main)
        plan, receipt = self._receipts.look_up(seen.item, pr, main)
        reviewer = next(
            (run.agent for run in reversed(self._store.runs.on(str(item.issue))) if run.task.kind == "review"), ""
        )
        seen = with_changes(seen, protected=protected, plan=plan, receipt=receipt)
        return with_changes(seen, review=self._review_of(seen.item), reviewer=reviewer)

    def _question_about(self, item: IssueRecord) -> Question | None:
        """Its own, or the one about its setback once that is answered with a drop."""
        live = self._store.questions.live()
        about_setback = live.get(Subject(Kind.ISSUE, item.issue).topic)
        if about_setback and about_setback.is_answered_with_a_drop:
            return about_setback
        return live.get(topic_of(item.issue)) if item.state == IssueState.ASKING else None

    def _is_open(self, item: IssueRecord) -> bool:
        with suppress(NotFound):
            return self._forge.state_of(item.issue) == "open"
        return False

    def _after_the_merge(self, seen: IssueFacts, merged: PullRequest) -> IssueFacts:
        """An open issue was either never closed by the forge, or opened again after a revert."""
        try:
            issue = issue_of(self._forge, merged, seen.item.issue)
        except NotFound:  # deleted, or moved to another repository
            return with_changes(seen, issue=None)
        return with_changes(seen, issue=issue, merge_undone=issue.state == "open" and self._was_undone(merged))

    def _was_undone(self, merged: PullRequest) -> bool:
        if merged.merge_commit is None:
            return False
        return merged.number in self._store.reverted_pulls() or not self._history.main_still_has(merged.merge_commit)

    def _with_head(self, seen: IssueFacts, pr: PullRequest) -> IssueFacts:
        item = seen.item
        if pr.head == item.seen_head:
            return seen
        updated = item.seen_head is not None and self._forge.is_branch_update(item.seen_head, pr.head)
        foreign = item.has_foreign_commits or not updated
        moved = replace(item, seen_head=pr.head, head_seen_at=seen.now, has_foreign_commits=foreign)
        return with_changes(
            seen,
            item=moved,
            head_moved=True,
            only_took_in_main=updated and item.approved_head == item.seen_head and not self._was_taken_out(item),
        )

    def _with_feedback(self, seen: IssueFacts, pr: PullRequest) -> IssueFacts:
        item = seen.item
        if pr.updated_at == item.feedback_read_at and pr.updated_at < seen.now - 5:  # the forge counts in seconds
            return seen
        requests, notes = requests_on(self._forge, pr, item.feedback_handled)
        read = replace(item, feedback_read_at=pr.updated_at, feedback_handled=(*item.feedback_handled, *requests))
        feedback = "\n\n".join([*requests.values(), *open_threads(notes)]) if requests else ""
        return with_changes(seen, item=read, feedback=feedback)

    def _was_taken_out(self, item: IssueRecord) -> bool:
        return item.unlabelled_by_person or self._store.withheld.get(item.pr or 0) is not None

    def _review_of(self, item: IssueRecord) -> Review:
        if self._was_taken_out(item) or self._config.promoter.review == "owner":
            return "owner"
        if item.author == SCRIBE:
            return "checks"
        return reviewer_of(self._config, item.agent)
