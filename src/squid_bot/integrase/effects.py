"""Carries out a decision. The intent is stored before each write that must not happen twice."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
from msgspec.structs import replace

from squid_bot.forge import commit_messages, labels
from squid_bot.forge.model import PullRequest
from squid_bot.forge.protocol import Forge, Rationed, Stale
from squid_bot.integrase.check_rules import blamed, conflicting, failed_checks
from squid_bot.integrase.decisions import (
    Decision,
    Dequeue,
    Dispatch,
    Merge,
    NeedsFix,
    Release,
    Rerun,
    Retrigger,
    UpdateBranch,
    Wait,
)
from squid_bot.integrase.facts import Facts
from squid_bot.integrase.policy import AWAITS_APPROVAL, NOT_LABELLED, flaw_in_approval, joins_the_batch
from squid_bot.integrase.update_line import is_first_after
from squid_bot.store.pulls import PullRecord, RerunRequest
from squid_bot.store.states import PullState
from squid_bot.store.store import Store
from squid_bot.text import fenced
from squid_bot.triage.model import Digest, render, render_for_posting

COMMENT_MARKER = "<!-- squid-bot:digest -->"
COMMENT_LIMIT = 60_000
_UNLOGGED = (Merge.state, PullState.SCREENED)  # the merge that follows at once is the news

COURTESY_SECONDS = 2


class Effects:
    def __init__(self, forge: Forge, store: Store) -> None:
        self._forge = forge
        self._store = store

    def apply(self, pr: PullRequest, decision: Decision, facts: Facts) -> None:
        record = self.note(pr, decision, facts)
        if not isinstance(decision, Merge):
            self._set_labels(pr, record, facts)
        match decision:
            case Release():
                self._forge.release_draft(pr)
                self._store.pulls.put(replace(record, redrafting=False))
            case Retrigger():
                self._retrigger(record, facts.now)
            case Rerun(run_id=run_id, attempt=attempt):
                self._store.pulls.put(
                    replace(record, reruns={**record.reruns, run_id: RerunRequest(attempt, facts.now)})
                )
                self._forge.ci.rerun_failed(run_id)
            case UpdateBranch():
                approved = flaw_in_approval(pr, facts) is None
                self._store.pulls.put(
                    replace(
                        record, update_requested_at=facts.now, approved_at_update=approved, update_onto=facts.base.tip
                    )
                )
                self._forge.update_branch(pr.number, pr.head)
            case Dispatch(workflow=workflow):
                record = self._store.pulls.put(replace(record, dispatch_requested_at=facts.now))
                self._forge.ci.dispatch(workflow, pr.branch)
                self._store.pulls.put(replace(record, dispatched=True))
            case Dequeue():
                self._forge.dequeue(pr.number)
                self._store.pulls.put(replace(record, was_enqueued=False))
            case NeedsFix(digest=digest) if not record.commented:
                self._comment(pr, record, digest)
            case Merge():
                with suppress(Rationed):  # a stale label is no reason to hold up a merge
                    self._set_labels(pr, record, facts)
                self._merge(pr, facts)

    def note(self, pr: PullRequest, decision: Decision, facts: Facts) -> PullRecord:
        """Stores the verdict, and logs it if it is news."""
        before, record = facts.record(pr), record_after(pr, decision, facts)
        if record != self._store.pulls.get(pr.number):
            with self._store.transaction():
                self._store.pulls.put(record)
                # Every push awaits approval, before and after its checks, and its issue logs each step of that.
                # The label follows the approval, so a reading may fall between the two.
                awaits_label = (record.state, record.reason) == (PullState.UNREVIEWED, NOT_LABELLED)
                awaits_a_step = record.reason == AWAITS_APPROVAL or awaits_label or _awaits_its_run(pr, before, record)
                is_routine = decision.state in _UNLOGGED or awaits_a_step
                if (record.state, record.reason) != (before.state, before.reason) and not is_routine:
                    self._store.ledger.add(record.state, pr.number, f"PR #{pr.number} {record.state}: {record.reason}")
        return record

    def _retrigger(self, record: PullRecord, now: float) -> None:
        """A crash or a fault half-way leaves a draft, and its release completes the retrigger."""
        self._store.pulls.put(replace(record, redrafting=True))
        if self._forge.set_draft(record.number, True):  # or a person has just done so, and that is a hold
            record = replace(record, retriggered_at=now)
            self._store.pulls.put(replace(record, redrafting=True))
            self._forge.set_draft(record.number, False)
        self._store.pulls.put(record)

    def _set_labels(self, pr: PullRequest, record: PullRecord, facts: Facts) -> None:
        if pr.checks.unreadable or record.state == PullState.UNREADABLE:
            return  # unknown is no reason to change a label
        for label in (labels.NEEDS_FIX, labels.WAITING_ON_MAIN):
            if label in pr.labels and label not in record.marks:
                self._forge.remove_label(pr.number, label)
            # These labels only inform, which is not worth a run of CI.
            elif (
                label in record.marks
                and label not in pr.labels
                and not self._forge.ci.label_starts_jobs(facts.base.tip)
            ):
                self._forge.add_label(pr.number, label)

    def _comment(self, pr: PullRequest, record: PullRecord, digest: Digest) -> None:
        """One comment for the pull request's whole life, found by its marker and its author."""
        report = fenced(render_for_posting(digest)[:COMMENT_LIMIT])
        body = f"{COMMENT_MARKER}\nThis pull request needs a fix.\n\n{report}"
        ours = [c for c in self._forge.comments(pr.number) if c.ours and c.body.startswith(COMMENT_MARKER)]
        if not ours:
            self._forge.add_comment(pr.number, body)
        elif ours[0].body != body:
            self._forge.edit_comment(ours[0].id, body)
        self._store.pulls.put(replace(record, commented=True))

    def _merge(self, pr: PullRequest, facts: Facts) -> None:
        item = facts.fleet.get(pr.number)
        issue, agent = (item.issue, item.author) if item else (None, None)
        receipt = self._store.receipts.get(pr.number)
        title, message = commit_messages.for_a_merge(
            pr, self._forge.home, issue, agent, receipt.summary if receipt else ""
        )
        self._forge.merge(pr.number, pr.head, facts.base.tip, facts.merge_method, title, message)


def _awaits_its_run(pr: PullRequest, before: PullRecord, record: PullRecord) -> bool:
    """The run that a release starts shows only a moment later."""
    was_just_released = (before.state, record.state) == (PullState.RELEASED, PullState.CHECKING)
    return was_just_released and all(run.changed_by_draft for run in pr.checks.runs)


def record_after(pr: PullRequest, decision: Decision, facts: Facts) -> PullRecord:
    before = facts.record(pr)
    digest = decision.digest if isinstance(decision, NeedsFix) else None
    report = render(digest) if digest else ""
    return replace(
        before,
        state=decision.state,
        reason=decision.reason,
        since=before.since if before.state == decision.state else facts.now,
        snoozed_until=before.snoozed_until if len({before.state, decision.state} - {PullState.UNREADABLE}) < 2 else 0,
        digest=msgspec.json.encode(digest).decode() if digest else None,
        report=report,
        commented=before.commented and report == before.report,
        patience=decision.patience if isinstance(decision, Wait | NeedsFix) else None,
        common_cause=decision.common_cause if isinstance(decision, Wait) else None,
        conflicted=before.conflicted if pr.mergeable is None else not pr.mergeable,
        marks=_marks_after(pr, decision, facts),
        redrafting=before.redrafting and pr.draft,
        first_in_line=is_first_after(before, decision),
        was_enqueued=before.was_enqueued or (pr.enqueued and before.state == Merge.state),
        blamed_on_main=tuple(sorted({*before.blamed_on_main, *_blamed_on_main(pr, facts)})),
        joins_batch=joins_the_batch(pr, decision, facts),
        covered_by=_covering_pass(pr, facts) if isinstance(decision, Merge) else before.covered_by,
    )


def _covering_pass(pr: PullRequest, facts: Facts) -> str:
    main = f"{facts.base.name} at {facts.base.tip[:8]}"
    if facts.screen is None:
        return f"its own checks; they may have run on an older {facts.base.name}"
    if not (batch := facts.screen.cleared) or batch[0].number != pr.number:
        return f"its own checks, on {main}"
    return f"a pass on tree {batch[-1].tree[:8]}: {main} plus " + ", ".join(f"#{link.number}" for link in batch)


def _marks_after(pr: PullRequest, decision: Decision, facts: Facts) -> tuple[str, ...]:
    """They stay while the same head is checked again. A label may itself have started that run, and would flap."""
    if decision.state in (PullState.UNREADABLE, PullState.CHECKING):
        return facts.record(pr).marks
    # A hold hides a failure from the decision, and does not cure it.
    behind_hold = decision.state == PullState.HELD and labels.NEEDS_FIX in pr.labels and labels.MERGE in pr.labels
    verdict = (conflicting(pr, facts) or failed_checks(pr, facts) or blamed(pr, facts)) if behind_hold else decision
    if isinstance(verdict, NeedsFix):
        return (labels.NEEDS_FIX,)
    return (labels.WAITING_ON_MAIN,) if decision.state == PullState.WAITING_ON_MAIN else ()


def _blamed_on_main(pr: PullRequest, facts: Facts) -> tuple[int, ...]:
    """Remembered, because once main recovers nothing shows that these failures were its fault."""
    digest = facts.digests.get(pr.number)
    failures = digest.failed if digest else ()
    return tuple(failure.job_id for failure in failures if failure.triage == "main" and failure.job_id)


class Contended(Stale):
    """Another pull request has merged since this one was read, or is merging now."""


class MergeLock:
    """One merge at a time in a repository. The lock is tried, and never awaited."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._approached_at: dict[int, float] = {}
        self.count = 0  # goes up as a merge begins and as it ends, so a reading can tell whether it is out of date

    @property
    def is_about_to_be_taken(self) -> bool:
        """Then other pull requests' turns hold back for a moment, rather than all read the forge for one merge."""
        return any(time.monotonic() - at < COURTESY_SECONDS for at in list(self._approached_at.values()))

    @property
    def is_held(self) -> bool:
        return self._lock.locked()

    def is_current(self, count: int) -> bool:
        return count == self.count and not self.is_held

    @contextmanager
    def approached_by(self, number: int) -> Iterator[None]:
        self._approached_at[number] = time.monotonic()
        try:
            yield
        finally:
            del self._approached_at[number]

    @contextmanager
    def held(self, count_when_read: int) -> Iterator[None]:
        if not self._lock.acquire(blocking=False):
            raise Contended("another pull request is merging")
        try:
            if self.count != count_when_read:
                raise Contended("another pull request has merged")
            self.count += 1
            try:
                yield
            finally:
                self.count += 1
        finally:
            self._lock.release()
