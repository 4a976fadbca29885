"""Where `verify` is the checks themselves, one trial of a batch stands for the checks of all its members.

A pull request that has the box to itself is checked by the forge as usual.
"""

from collections.abc import Sequence

from squid_bot.checks.local_checks import SharedPass
from squid_bot.clock import MINUTE, Clock
from squid_bot.forge.model import CommitChecks, PullRequest, Snapshot
from squid_bot.integrase.screening import LONGEST_WAIT_SECONDS, Screener, Traffic
from squid_bot.store.states import IssueState, PullState
from squid_bot.store.store import LIVE, Store
from squid_bot.store.subjects import Kind

SUITES_TO_GATHER = 12  # about as long as the evidence for a full backlog takes
SLOWEST_TURN_SECONDS = 2 * MINUTE
_IN_THE_BATCH = (PullState.SCREENING, PullState.SCREENED, PullState.MERGING)
_ABOUT_TO_JOIN = (PullState.NEW, PullState.UNREVIEWED, PullState.QUEUED, PullState.RELEASED, PullState.CHECKING)


class Batching:
    def __init__(self, screener: Screener, store: Store, clock: Clock) -> None:
        self._screener = screener
        self._store = store
        self._clock = clock

    def will_test(self, number: int, head: str, could_run_alone: bool) -> bool:
        record, batch = self._store.pulls.get(number), self._screener.batch
        if record is None or record.head != head or head in batch.suspects or self._is_held_back(Kind.PR, number):
            return False
        if not (record.joins_batch or record.state == PullState.RELEASED) or self._is_screening_stuck():
            return False
        pulls = self._store.pulls.on(LIVE)
        others = [it for it in pulls if it.number != number and not self._is_held_back(Kind.PR, it.number)]
        has_company = any(it.joins_batch or it.state in (*_IN_THE_BATCH, PullState.RELEASED) for it in others)
        return has_company or not could_run_alone or bool(self._coming(MINUTE) - {number})

    def pass_for(self, head: str, tip: str) -> SharedPass | None:
        cleared = self._screener.cleared(tip)
        if all(link.head != head for link in cleared):
            return None
        return SharedPass(cleared[-1].commit, cleared[-1].tree, tuple(link.number for link in cleared))

    def traffic(self, snapshot: Snapshot, members: Sequence[PullRequest]) -> Traffic:
        commits = (*snapshot.base.commits, *(pr.checks for pr in snapshot.pull_requests))
        receipts = filter(None, (self._store.receipts.get(pr.number) for pr in members))
        suite_seconds = max((receipt.suite_seconds for receipt in receipts), default=0)
        patience = min(max(MINUTE, SUITES_TO_GATHER * suite_seconds), LONGEST_WAIT_SECONDS)
        return Traffic(
            checks_running=sum(map(_has_a_job, commits)),
            being_checked=frozenset(pr.head for pr in members if _has_a_job(pr.checks)),
            seconds_to_gather=patience if self._coming(patience) - {pr.number for pr in members} else 0,
        )

    def _coming(self, seconds: float) -> set[int]:
        """The fleet's new pull requests that are being measured or released."""
        records = self._store.verdicts()
        recent = (it for it in self._store.items.on(LIVE) if it.head_seen_at > self._clock.now() - seconds)
        return {
            item.pr
            for item in recent
            if item.pr and item.state == IssueState.IN_PR
            if not (self._is_held_back(Kind.ISSUE, item.issue) or self._is_held_back(Kind.PR, item.pr))
            if (record := records.get(item.pr)) is None or (record.state in _ABOUT_TO_JOIN and not record.joins_batch)
        }

    def _is_screening_stuck(self) -> bool:
        """A turn that clears away a large checkout is slow, and has the very result that the members wait for."""
        hung_since = self._clock.now() - SLOWEST_TURN_SECONDS
        setbacks = (it for it in self._store.setbacks.all() if it.subject.kind == Kind.SCREENING)
        return any(it.faults or it.since < hung_since for it in setbacks)

    def _is_held_back(self, kind: Kind, number: int) -> bool:
        """Its turns fail or hang, so nothing waits for them."""
        setbacks = self._store.setbacks.all()
        return any((it.subject.kind, it.subject.number) == (kind, number) for it in setbacks)


def has_been_placed(commit: CommitChecks) -> bool:
    """Whether the run for the ready pull request has ended, has a job of its own, or was left to a batch."""
    return any(
        not run.changed_by_draft and (run.finished or run.tested_base or run.left_to_a_batch) for run in commit.runs
    )


def _has_a_job(commit: CommitChecks) -> bool:
    return any(run.tested_base and not run.finished for run in commit.runs)
