"""Carries out a decision. The intent is stored before each write that must not happen twice."""

import re

import msgspec
from msgspec.structs import replace

from squid_bot.errors import Refused
from squid_bot.forge import labels
from squid_bot.forge.model import PullRequest
from squid_bot.forge.protocol import Forge, Stale
from squid_bot.integrase.approval_rules import flaw_in_approval
from squid_bot.integrase.decisions import (
    WAITING_ON_MAIN,
    Decision,
    Merge,
    NeedsFix,
    Release,
    Rerun,
    Retrigger,
    UpdateBranch,
)
from squid_bot.integrase.facts import Facts
from squid_bot.store.pulls import PullRecord, RerunRequest
from squid_bot.store.store import Store
from squid_bot.text import fenced, one_line
from squid_bot.triage.render import render

COMMENT_MARKER = "<!-- squid-bot:digest -->"
COMMENT_LIMIT = 60_000
_SKIP_CI = re.compile(r"\[(skip[ -]ci|ci[ -]skip|no ci|skip actions|actions skip)\]", re.IGNORECASE)


class Effects:
    def __init__(self, forge: Forge, store: Store) -> None:
        self._forge = forge
        self._store = store

    def apply(self, pr: PullRequest, decision: Decision, facts: Facts) -> None:
        record = self._note(pr, decision, facts)
        self._set_labels(pr, decision)
        match decision:
            case Release():
                self._forge.set_draft(pr.number, False)
            case Retrigger():
                self._store.pulls.put(replace(record, retriggered_at=facts.now))
                self._forge.set_draft(pr.number, True)
                self._forge.set_draft(pr.number, False)
            case Rerun(run_id=run_id, attempt=attempt):
                self._store.pulls.put(
                    replace(record, reruns={**record.reruns, run_id: RerunRequest(attempt, facts.now)})
                )
                self._forge.rerun_failed(run_id)
            case UpdateBranch():
                approved = flaw_in_approval(pr, facts) is None
                self._store.pulls.put(replace(record, update_requested_at=facts.now, approved_at_update=approved))
                self._forge.update_branch(pr.number, pr.head)
            case NeedsFix() if not record.commented:
                self._comment(pr, record)
            case Merge():
                self._merge(pr, record, facts)

    def _note(self, pr: PullRequest, decision: Decision, facts: Facts) -> PullRecord:
        """Stores the verdict, and logs it if it is news."""
        before = facts.record(pr)
        digest = decision.digest if isinstance(decision, NeedsFix) else None
        report = render(digest) if digest else ""
        record = replace(
            before,
            state=decision.state,
            reason=decision.reason,
            since=before.since if before.state == decision.state else facts.now,
            digest=msgspec.json.encode(digest).decode() if digest else None,
            report=report,
            commented=before.commented and report == before.report,
            blamed_on_main=before.blamed_on_main or _blamed_on_main(pr, decision, facts),
        )
        if record != self._store.pulls.get(pr.number):
            with self._store.transaction():
                self._store.pulls.put(record)
                if (record.state, record.reason) != (before.state, before.reason) and not isinstance(decision, Merge):
                    self._store.ledger.add(record.state, pr.number, f"PR #{pr.number} {record.state}: {record.reason}")
        return record

    def _set_labels(self, pr: PullRequest, decision: Decision) -> None:
        if pr.checks.unreadable or (pr.mergeable is None and labels.NEEDS_FIX in pr.labels):
            return  # unknown is no reason to change a label
        true_now = {
            labels.NEEDS_FIX: isinstance(decision, NeedsFix),
            labels.WAITING_ON_MAIN: decision.state == WAITING_ON_MAIN,
        }
        for label, wanted in true_now.items():
            if wanted and label not in pr.labels:
                self._forge.add_label(pr.number, label)
            elif label in pr.labels and not wanted:
                self._forge.remove_label(pr.number, label)

    def _comment(self, pr: PullRequest, record: PullRecord) -> None:
        """One comment for the pull request's whole life, found by its marker and its author."""
        body = f"{COMMENT_MARKER}\nThis pull request needs a fix.\n\n{fenced(record.report[:COMMENT_LIMIT])}"
        ours = [c for c in self._forge.comments(pr.number) if c.ours and c.body.startswith(COMMENT_MARKER)]
        if not ours:
            self._forge.add_comment(pr.number, body)
        elif ours[0].body != body:
            self._forge.edit_comment(ours[0].id, body)
        self._store.pulls.put(replace(record, commented=True))

    def _merge(self, pr: PullRequest, record: PullRecord, facts: Facts) -> None:
        # Written here, never taken from the branch's commits: a stray "[skip ci]" would leave main untested.
        title = f"{one_line(_SKIP_CI.sub('', pr.title), 200)} (#{pr.number})"
        message = "\n".join(f"Closes #{number}" for number in labels.closed_by(pr.body))
        try:
            self._forge.merge(pr.number, pr.head, facts.settings.merge_method, title, message)
        except Stale:
            raise
        except Refused as refusal:
            self._store.pulls.put(replace(record, refusal=str(refusal), refused_at=facts.now))
            raise


def _blamed_on_main(pr: PullRequest, decision: Decision, facts: Facts) -> tuple[int, ...]:
    """Remembered, because once main recovers nothing shows that these failures were its fault."""
    digest = facts.digests.get(pr.number)
    failures = digest.failed if digest and decision.state == WAITING_ON_MAIN else ()
    return tuple(failure.job_id for failure in failures if failure.triage == "main" and failure.job_id)
