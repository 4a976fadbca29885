"""The end of an issue: it has merged, or it is dropped. Each step may be repeated, and the record moves last."""

from dataclasses import dataclass

from squid_bot.clock import Clock
from squid_bot.forge.model import PullRequest, Snapshot
from squid_bot.forge.protocol import Forge
from squid_bot.forge.references import closed_by
from squid_bot.promoter import decisions
from squid_bot.promoter.history import EditHistory
from squid_bot.promoter.items import Items
from squid_bot.promoter.parts import Parts
from squid_bot.promoter.policy import CLOSE, IssueFacts
from squid_bot.promoter.publisher import Lessons
from squid_bot.promoter.receipts import Receipts
from squid_bot.promoter.runs import Runs
from squid_bot.promoter.undoing import Undoing, note_as_undone
from squid_bot.store.states import IssueState
from squid_bot.store.store import Store


@dataclass(frozen=True)
class Endings:
    forge: Forge
    store: Store
    history: EditHistory
    items: Items
    runs: Runs
    receipts: Receipts
    parts: Parts
    undoing: Undoing
    lessons: Lessons
    clock: Clock

    def drop(self, decision: decisions.Drop, facts: IssueFacts) -> None:
        item, question = facts.item, facts.question
        self.runs.abandon(item)
        self.items.give_up_pull_request(item, close=not decision.handed_over)
        if item.is_split:
            self.parts.close_the_rest(item)
        if decision.close:
            self.forge.close_issue(item.issue)
        self.items.take_labels_off(item, decision.unqueue)
        self.lessons.settle(item)
        was_asked_for = question and (question.is_answered_with_a_drop or question.answer == CLOSE)
        self.items.end(item, IssueState.DROPPED, decision.reason, question if was_asked_for else None)

    def finish(self, decision: decisions.Finish, facts: IssueFacts, snapshot: Snapshot) -> None:
        item, pr = facts.item, facts.pr
        # To delete a branch would close the pull requests that are aimed at it.
        if pr and all(other.base != pr.branch for other in snapshot.pull_requests):
            self.history.delete_branch(pr)
        self.runs.abandon(item)
        self.receipts.refresh(item, pr)
        if pr and item.plan and not decision.undone and self._keep_open(facts, pr):
            with self.store.transaction():
                self.items.note_the_merge(item, pr)
                self.items.go_on_with_its_plan(item)
            return
        if facts.issue:
            self.items.mark_as_done(facts.issue, decision.undone)
        self.lessons.settle(item)
        self.undoing.conclude(item)
        with self.store.transaction():
            merge = self.items.note_the_merge(item, pr) if pr and item.role != "undo" else None
            reason = f"{decision.reason}, and reverted since" if decision.undone else decision.reason
            self.items.end(item, IssueState.MERGED, reason)
            if merge and decision.undone:
                note_as_undone(self.store, merge, "by hand", "", self.clock.now())

    def _keep_open(self, facts: IssueFacts, merged: PullRequest) -> bool:
        """A plan may have come after the pull request said "Closes". False if a person has closed the issue."""
        if facts.issue and facts.issue.state != "open" and facts.item.issue in closed_by(merged.body):
            self.forge.reopen_issue(facts.item.issue)
            return True
        return facts.issue is not None and facts.issue.state == "open"
