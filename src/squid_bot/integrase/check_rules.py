"""Rules about checks that have not failed: is there a real success for everything that is required?"""

from squid_bot.clock import HOUR, MINUTE
from squid_bot.forge.model import DISPATCH_EVENT, Check, CommitChecks, PullRequest, WorkflowRun
from squid_bot.integrase.decisions import Decision, Release, Retrigger, Wait
from squid_bot.integrase.facts import Facts
from squid_bot.store.states import PullState
from squid_bot.text import listing

QUIET_DRAFT_SECONDS = 60  # how long a draft waits for its first check to show
RUN_START_SECONDS = 2 * MINUTE  # how long a forge may take to start a run


def nothing_required(pr: PullRequest, facts: Facts) -> Wait | None:
    if not facts.required:
        reason = "no check is required, so nothing is verified; set required_checks"
        return Wait(PullState.NO_REQUIRED_CHECKS, reason, patience=0, common_cause="config")
    return None


def running_checks(pr: PullRequest, facts: Facts) -> Wait | None:
    if running := _running(pr.checks, facts):
        return Wait(PullState.CHECKING, f"waiting for {listing(running)}", patience=6 * HOUR, moves_alone=True)
    return None


def _running(commit: CommitChecks, facts: Facts) -> list[str]:
    pending = [check for check in commit.checks if check.state == "pending"]
    # An unfinished run with no pending job is about to add one.
    between_jobs = [run for run in commit.runs if not run.finished and all(c.run_id != run.id for c in pending)]
    return [check.name for check in pending if not facts.ignores(check.name)] + [run.workflow for run in between_jobs]


def draft(pr: PullRequest, facts: Facts) -> Decision | None:
    if not pr.draft:
        return None
    if any(check.state == "success" for check in pr.checks.checks):
        return Release("its cheap checks passed")
    if any(run.event != DISPATCH_EVENT for run in pr.checks.runs):
        return Release("no check runs on drafts")
    until = facts.record(pr).head_seen_at + QUIET_DRAFT_SECONDS
    if facts.now < until:
        return Wait(PullState.CHECKING, "waiting for its first check to report", HOUR, moves_alone=True, until=until)
    return Release(f"no check reported in {QUIET_DRAFT_SECONDS} s")


def unproven_checks(pr: PullRequest, facts: Facts) -> Decision | None:
    """Nothing is failing or running by now, so a required check without a real success will not get one unprompted."""
    record = facts.record(pr)
    settles_at = max(record.head_seen_at, pr.ready_at or 0, record.retriggered_at or 0) + RUN_START_SECONDS
    settled = facts.now >= settles_at
    flaws = [flaw for name in facts.required if (flaw := _flaw(name, pr.checks, facts, settled))]
    if not flaws:
        return None
    reason = listing(flaws, 3)
    if not settled:
        return Wait(PullState.CHECKING, reason, HOUR, moves_alone=True, until=settles_at)
    if not any(shaped_by_draft(run, pr.checks) for run in pr.checks.runs):
        return Wait(PullState.CHECKS_MISSING, reason, patience=30 * MINUTE, moves_alone=True)
    if record.retriggered_at is None:
        return Retrigger(f"{reason}, and marking it ready started no run")
    return Wait(
        PullState.CHECKS_MISSING, f"{reason}; add ready_for_review to the workflow's pull_request types", patience=0
    )


def _flaw(name: str, commit: CommitChecks, facts: Facts, settled: bool) -> str | None:
    may_skip = name in facts.settings.may_skip
    if checks := commit.named(name):
        return next(filter(None, (_flaw_in_result(check, commit, may_skip) for check in checks)), None)
    left_out_by_filter = settled and commit.checks and not any(shaped_by_draft(run, commit) for run in commit.runs)
    return None if may_skip and left_out_by_filter else f"{name} has not reported"


def _flaw_in_result(check: Check, commit: CommitChecks, may_skip: bool) -> str | None:
    run = commit.run_of(check)
    if run and shaped_by_draft(run, commit):
        return f"{check.name} has no result from outside the draft"
    if check.state == "success":
        return None
    if failed := [other.name for other in commit.checks if run and other.run_id == run.id and other.failed]:
        return f"{check.name} was skipped after {listing(failed)} failed"
    return None if may_skip and check.state == "skipped" else f"{check.name} was {check.state}"


def shaped_by_draft(run: WorkflowRun, commit: CommitChecks) -> bool:
    """Whether being a draft may have changed what this run did. If so, even its successes prove nothing."""
    skipped_any = any(check.run_id == run.id and check.state == "skipped" for check in commit.checks)
    return run.on_draft and skipped_any and run.tests_draft is not False
