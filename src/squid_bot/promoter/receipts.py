"""Keeps each pull request's receipt: has it measured, brings it up to date, and shows it in one comment."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from squid_bot.checks.check_jobs import CheckJobs
from squid_bot.checks.results import TreeResults
from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import Config
from squid_bot.errors import SquidError
from squid_bot.evidence.wording import COMMENT_MARKER, as_a_comment
from squid_bot.forge.lookups import comments_on
from squid_bot.forge.model import PullRequest
from squid_bot.forge.protocol import Forge
from squid_bot.git.clone import Clone
from squid_bot.lazy import cached_property
from squid_bot.redaction import for_strangers
from squid_bot.store.receipts import EvidenceFinding, Receipt, TestCounts
from squid_bot.store.store import Store
from squid_bot.store.work import IssueRecord
from squid_bot.text import within

if TYPE_CHECKING:
    from squid_bot.evidence.stage import Plan, Stage

_UNMEASURED = EvidenceFinding(
    "measured", "unknown", "the owner approved this head before it was measured", "not measured"
)


@dataclass
class Receipts:
    config: Config
    paths: StatePaths
    forge: Forge
    store: Store
    clone: Clone
    jobs: CheckJobs
    results: TreeResults

    @cached_property
    def _stage(self) -> "Stage":
        from squid_bot.evidence.stage import Stage  # slow to import, and `status` does not need it

        return Stage(self.config, self.paths, self.clone, self.jobs, self.results)

    def look_up(self, item: IssueRecord, pr: PullRequest, main: str) -> "tuple[Plan, Receipt | None]":
        """What is to be measured, and the receipt if it has been."""
        plan, known = self._stage.plan(item, pr.head, main), self.store.receipts.get(pr.number)
        if known is None or known.subject != plan.subject:
            return plan, None
        if known.head != pr.head:  # another commit of the same files
            known = self.store.receipts.put(replace(known, head=pr.head, base=plan.base))
        return plan, brought_up_to_date(known, item, self.store)

    def measure(self, plan: "Plan", pr: PullRequest) -> bool:
        """Whether that is done."""
        if (receipt := self._stage.advance(plan)) is None:
            return False
        item, receipt = plan.item, brought_up_to_date(receipt, plan.item, self.store)
        self._show(receipt, pr)
        with self.store.transaction():
            self.store.receipts.put(receipt)
            self.store.ledger.add("measured", item.issue, f"#{item.issue} PR #{item.pr} is {receipt.summary}")
        self._stage.clear(item.issue)
        return True

    def note_approval(self, item: IssueRecord) -> None:
        """The owner may approve a head that has not been measured, and its receipt must not claim more."""
        known = self.store.receipts.get(item.pr or 0)
        if known and known.head != item.seen_head and item.seen_head:
            trees = {"head": item.seen_head, "head_tree": self.clone.tree_of(item.seen_head), "subject": ""}
            nothing = {"findings": (_UNMEASURED,), "tests": TestCounts(), "unreached": {}}
            self.store.receipts.put(replace(known, **trees, **nothing, verdict="unproven"))

    def measure_again(self, item: IssueRecord) -> None:
        if known := self.store.receipts.get(item.pr or 0):
            self.store.receipts.put(replace(known, subject=""))

    def refresh(self, item: IssueRecord, pr: PullRequest | None = None) -> None:
        """After a waiver or a merge. The comment is no reason to hold either up."""
        if known := self.store.receipts.get(item.pr or 0):
            receipt = brought_up_to_date(known, item, self.store, pr)
            self.store.receipts.put(receipt)
            with suppress(SquidError):
                self._show(receipt, pr)

    def stop(self, item: IssueRecord) -> None:
        if any(self.paths.checks.glob(f"evidence-{item.issue}-*")):
            self._stage.clear(item.issue)

    def _show(self, receipt: Receipt, pr: PullRequest | None) -> None:
        """`pr` was read after the last time that this wrote, or the comment could be doubled."""
        assert receipt.pr
        body = for_strangers(as_a_comment(receipt))
        comments = comments_on(self.forge, pr) if pr else self.forge.comments(receipt.pr)
        ours = next((it for it in comments if it.ours and it.body.startswith(COMMENT_MARKER)), None)
        if ours is None:
            self.forge.add_comment(receipt.pr, body)
        elif ours.body != body:
            self.forge.edit_comment(ours.id, body)


def brought_up_to_date(receipt: Receipt, item: IssueRecord, store: Store, pr: PullRequest | None = None) -> Receipt:
    """With what has happened since it was measured. Once it has its commit, it stays as it is."""
    if receipt.commit:
        return receipt
    runs = [run for run in store.runs.on(str(item.issue)) if run.started_at >= item.queued_at]
    costs = [run.usd for run in runs if run.ended_at]
    replies = [run for run in runs if run.task.evidence and run.ended_at]
    claim = next(
        (run.handoff.summary if run.handoff and run.handoff.by_agent else run.message for run in reversed(replies)), ""
    )
    merged = pr if pr and pr.state == "merged" else None
    is_waived = receipt.objections and receipt.grounds <= set(item.waived_grounds)
    return replace(
        receipt,
        verdict="waived" if is_waived else receipt.verdict,
        claim=within(claim.strip(), 1000) if receipt.objections else "",
        approved_by=item.approved_by if item.approved_head else None,
        runs=len(runs),
        usd=None if None in costs else round(sum(filter(None, costs)), 4),
        checks={check.name: check.state for check in merged.checks.checks} if merged else {},
        commit=merged.merge_commit if merged else None,
        covered_by=verdict.covered_by if merged and (verdict := store.pulls.get(merged.number)) else "",
    )
