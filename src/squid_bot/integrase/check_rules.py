"""Rules about a pull request's checks. Pure.

Is there a real success for everything that is required? Is a failure to be fixed, run again, or left until main is
green? Do green checks still say anything about main as it is now?
"""

from msgspec.structs import replace

from squid_bot.clock import DAY, HOUR, MINUTE, local_time
from squid_bot.forge import labels
from squid_bot.forge.model import DISPATCH_EVENT, Check, CommitChecks, PullRequest, WorkflowRun
from squid_bot.integrase.decisions import Decision, NeedsFix, Release, Rerun, Retrigger, UpdateBranch, Wait
from squid_bot.integrase.facts import Facts, fixes_main, last_results
from squid_bot.store.states import PullState
from squid_bot.text import listing
from squid_bot.triage.model import CAUSE_UNKNOWN, MERGE_CHECK, Digest, Failure

QUIET_DRAFT_SECONDS = 60  # how long a draft waits for its first check to show
RUN_START_SECONDS = 2 * MINUTE  # how long a forge may take to start a run

WATCH_SECONDS = 30  # for a trial that is killed, and so rings no bell

INFRA_RERUNS = 3
FLAKE_RERUNS = 1
REQUEST_SECONDS = 5 * MINUTE  # how long the forge may take to show a rerun or an update that it was asked for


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
        return Release("it is marked ready, as no check runs on drafts")
    until = facts.record(pr).head_seen_at + QUIET_DRAFT_SECONDS
    if facts.now < until:
        return Wait(PullState.CHECKING, "waiting for its first check to report", HOUR, moves_alone=True, until=until)
    return Release(f"no check reported in {QUIET_DRAFT_SECONDS} s")


def unproven_checks(pr: PullRequest, facts: Facts) -> Decision | None:
    """Nothing is failing or running by now, so a required check without a real success will not get one unprompted."""
    record = facts.record(pr)
    settles_at = max(record.head_seen_at, pr.ready_at or 0, record.retriggered_at or 0) + RUN_START_SECONDS
    settled = facts.now >= settles_at
    awaited = [run.workflow for run in pr.awaited if run.is_sure or not settled]
    flaws = [flaw for name in facts.required if (flaw := _flaw(name, pr.checks, facts, settled))]
    reason = listing(flaws or (f"{workflow} has not run since the draft was released" for workflow in awaited), 3)
    if not reason:
        return None
    if not settled:
        return Wait(PullState.CHECKING, reason, HOUR, moves_alone=True, until=settles_at)
    if not (awaited or any(run.changed_by_draft for run in pr.checks.runs)):
        return Wait(PullState.CHECKS_MISSING, reason, patience=30 * MINUTE, moves_alone=True)
    if record.retriggered_at is None:
        return Retrigger(f"{reason}, and marking it ready started no run")
    if awaited:  # its file asks for that run, so the forge is only slow, or down
        return Wait(PullState.CHECKS_MISSING, reason, patience=30 * MINUTE, moves_alone=True)
    return Wait(
        PullState.CHECKS_MISSING, f"{reason}; add ready_for_review to the workflow's pull_request types", patience=0
    )


def _flaw(name: str, commit: CommitChecks, facts: Facts, settled: bool) -> str | None:
    may_skip = name in facts.settings.may_skip
    if checks := commit.named(name):
        return next(filter(None, (_flaw_in_result(check, commit, may_skip) for check in checks)), None)
    left_out_by_filter = settled and commit.checks and not any(run.changed_by_draft for run in commit.runs)
    return None if may_skip and left_out_by_filter else f"{name} has not reported"


def _flaw_in_result(check: Check, commit: CommitChecks, may_skip: bool) -> str | None:
    run = commit.run_of(check)
    if run and run.changed_by_draft:
        return f"{check.name} has no result from outside the draft"
    if check.state == "success":
        return None
    if failed := [other.name for other in commit.checks if run and other.run_id == run.id and other.failed]:
        return f"{check.name} was skipped after {listing(failed)} failed"
    return None if may_skip and check.state == "skipped" else f"{check.name} was {check.state}"


def conflicting(pr: PullRequest, facts: Facts) -> NeedsFix | None:
    if pr.mergeable is not False:
        return None
    reason = f"conflicts with {facts.base.name}"
    bare = Digest(pr.number, pr.head, (Failure(MERGE_CHECK, "conflict", "dirty", reason),))
    return needs_fix(reason, facts.digests.get(pr.number, bare), pr, facts)


def needs_fix(reason: str, digest: Digest, pr: PullRequest, facts: Facts) -> NeedsFix:
    """The promoter keeps the deadline for the fleet's own."""
    return NeedsFix(reason, digest, patience=None if pr.number in facts.fleet else 3 * DAY)


def failed_checks(pr: PullRequest, facts: Facts) -> Decision | None:
    failures = _blocking_failures(pr, facts)
    if real := [failure for failure in failures if failure.triage == "real"]:
        if pr.number in facts.second_tries:
            reason = f"{_names(real)} failed, which may be chance, so it is tried again on this box"
            return Wait(PullState.RERUNNING, reason, 6 * HOUR, moves_alone=True, until=facts.now + WATCH_SECONDS)
        return needs_fix(f"{_names(real)} failed", Digest(pr.number, pr.head, tuple(real)), pr, facts)
    if stuck := [failure for failure in failures if failure.needs_owner]:
        # An approval is given run by run, but a billing block stops every pull request at once.
        cause = None if _awaits_approval(stuck[0], pr) else "ci"
        return Wait(PullState.NEEDS_OWNER, f"{_names(stuck)}: {stuck[0].reason}", patience=0, common_cause=cause)
    if noise := [failure for failure in failures if failure.triage != "main"]:
        options = [_rerun(failure, pr, facts) for failure in noise]
        return next((option for option in options if isinstance(option, Rerun)), options[0])
    return _inherited(failures, pr, facts) if failures else None


def _awaits_approval(failure: Failure, pr: PullRequest) -> bool:
    return any(check.state == "blocked" for check in pr.checks.named(failure.check))


def _blocking_failures(pr: PullRequest, facts: Facts) -> list[Failure]:
    digest = facts.digests.get(pr.number)
    explained = [failure for failure in (digest.failed if digest else ()) if not facts.ignores(failure.check)]
    # A digest names first causes only. Where it has none to offer, the failed checks still count.
    unexplained = [
        Failure(check.name, check.conclusion, "real", "it failed", check.url, check.run_id, check.job_id)
        for check in pr.checks.checks
        if check.failed and not facts.ignores(check.name)
    ]
    failures = [_reclassified(failure, pr, facts) for failure in explained or unexplained]
    blocking = [failure for failure in failures if not _tolerated(failure, pr, facts)]
    return blocking or [_cut_off(check) for check in pr.checks.checks if _is_hidden(check, failures, facts)]


def _is_hidden(check: Check, tolerated: list[Failure], facts: Facts) -> bool:
    """The digest took it for the consequence of a tolerated failure, which does not cancel it on main."""
    unnamed = all(failure.check != check.name for failure in tolerated) and not facts.ignores(check.name)
    on_main = {result.state for result in last_results(facts.base, check.name)}
    return check.state == "cancelled" and unnamed and on_main == {"success"}


def _cut_off(check: Check) -> Failure:
    reason = "it was cancelled before it had a result"
    return Failure(check.name, check.conclusion, "infra", reason, check.url, check.run_id, check.job_id)


def _tolerated(failure: Failure, pr: PullRequest, facts: Facts) -> bool:
    """An optional check that fails in the same way on main."""
    is_known_alike = failure.triage == "main" and not failure.reason.startswith(CAUSE_UNKNOWN)
    return is_known_alike and failure.check not in facts.required and _fails_on_main(failure, facts)


def _fails_on_main(failure: Failure, facts: Facts) -> bool:
    return any(check.state == "failure" for check in last_results(facts.base, failure.check))


def _reclassified(failure: Failure, pr: PullRequest, facts: Facts) -> Failure:
    """What the pull request's history adds to what the log says."""
    run = _run_of(failure, pr)
    if run and not run.about_the_code:
        reason = "the forge runs it of its own accord, so no commit can cure it"
        failure = replace(failure, triage="infra", needs_owner=True, reason=reason)
    if failure.needs_owner and run and not _awaits_approval(failure, pr):
        owner_said_retry = facts.record(pr).forgiven_reruns.get(run.id) == run.attempt - 1
        return replace(failure, needs_owner=not owner_said_retry)
    # While its rerun is starting, the forge may still show the failure of the attempt before.
    if failure.triage == "flake" and (run is None or (run.finished and _reruns_spent(run, pr, facts) >= FLAKE_RERUNS)):
        return replace(failure, triage="real", reason="known to be flaky, but a rerun did not or cannot clear it")
    if fixes_main(pr):
        return replace(failure, triage="real", reason="code failure") if failure.triage == "main" else failure
    if failure.job_id in facts.record(pr).blamed_on_main:
        failure = replace(failure, triage="main")
    if failure.triage == "main" and run and _has_recovered_in_place(failure, run, facts):
        if run.finished and _reruns_spent(run, pr, facts) >= FLAKE_RERUNS:
            return replace(failure, triage="real", reason=f"it fails again, though {facts.base.name} passes now")
        return replace(failure, triage="flake", reason=f"it failed by chance on {facts.base.name} too")
    return failure


def _has_recovered_in_place(failure: Failure, run: WorkflowRun, facts: Facts) -> bool:
    """Main passes at the very commit that this run tested with, so an update would have nothing to take in."""
    base = facts.base
    pushes = [it.created_at for it in base.commits[0].runs if (it.event, it.branch) == ("push", base.name)]
    is_on_the_tip = run.tested_base == base.tip if run.tested_base else bool(pushes) and run.created_at > min(pushes)
    has_passed = [check.state for check in base.commits[0].named(failure.check)] == ["success"]
    return is_on_the_tip and has_passed and facts.main_health == "green"


def _run_of(failure: Failure, pr: PullRequest) -> WorkflowRun | None:
    return pr.checks.rerunnable(failure.run_id)


def _reruns_spent(run: WorkflowRun, pr: PullRequest, facts: Facts) -> int:
    """Counted from the forge's own attempt number, so a refused or forgotten request spends nothing."""
    return run.attempt - 1 - facts.record(pr).forgiven_reruns.get(run.id, 0)


def _rerun(failure: Failure, pr: PullRequest, facts: Facts) -> Rerun | Wait:
    run, cause = _run_of(failure, pr), f"{failure.check}: {failure.reason}"
    if run is None:
        return Wait(PullState.NEEDS_OWNER, f"{cause}, and it cannot be rerun from here", patience=0)
    if not run.finished:
        return Wait(PullState.CHECKING, f"{cause}; it is rerun once {run.workflow} ends", 6 * HOUR, moves_alone=True)
    spent = _reruns_spent(run, pr, facts)
    if spent >= INFRA_RERUNS:
        return Wait(PullState.RERUNS_SPENT, f"{cause}, still after {spent} reruns", patience=0)
    due = _rerun_due(failure, run, pr, facts) if spent or run.id in facts.record(pr).reruns else facts.now
    if facts.now < due:
        patience = HOUR + INFRA_RERUNS * facts.settings.rerun_spacing_seconds
        return Wait(
            PullState.RERUNNING, f"{cause}; next rerun at {local_time(due)}", patience, moves_alone=True, until=due
        )
    return Rerun(cause, run.id, run.attempt)


def _rerun_due(failure: Failure, run: WorkflowRun, pr: PullRequest, facts: Facts) -> float:
    request = facts.record(pr).reruns.get(run.id)
    if request and request.attempt == run.attempt:
        return request.at + REQUEST_SECONDS
    began = [check.started_at or check.created_at or 0 for check in pr.checks.named(failure.check)]
    return max([request.at if request else 0, *began]) + facts.settings.rerun_spacing_seconds


def _inherited(failures: list[Failure], pr: PullRequest, facts: Facts) -> Decision:
    """A rerun would test the old merge commit again, so the way out is one update of the branch."""
    main = facts.base.name
    if any(_fails_on_main(failure, facts) for failure in failures) or facts.main_health != "green":
        reason = f"{_names(failures)} fails on {main} too"
        return Wait(PullState.WAITING_ON_MAIN, reason, 6 * HOUR, facts.main_is_running, common_cause="main")
    requested_at = facts.record(pr).update_requested_at
    # Asking again after a lost request is safe: an update is pinned to the head, so only one can take effect.
    if requested_at is None or facts.now >= requested_at + REQUEST_SECONDS:
        return UpdateBranch(f"{main} has recovered from the failure of {_names(failures)}")
    reason = f"its branch has not yet taken in the recovered {main}"
    return Wait(PullState.UPDATING, reason, HOUR, moves_alone=True, until=requested_at + REQUEST_SECONDS)


def _names(failures: list[Failure]) -> str:
    return listing(failure.check for failure in failures)


def blamed(pr: PullRequest, facts: Facts) -> Decision | None:
    """It stands until a new head, or until someone approves this one again."""
    blame = facts.screen.blames.get(pr.number) if facts.screen else None
    approval = pr.labels.get(labels.MERGE)
    if blame is None or blame.head != pr.head or (approval and (approval.at or 0) > blame.at):
        return None
    return needs_fix(blame.digest.failed[0].reason, blame.digest, pr, facts)


def unscreened(pr: PullRequest, facts: Facts) -> Wait | None:
    screen = facts.screen
    if screen is None:
        return None
    turn = [(link.number, link.head) for link in screen.cleared]
    if turn[:1] == [(pr.number, pr.head)]:
        return None
    if (pr.number, pr.head) in turn:
        return Wait(PullState.SCREENED, f"verified, and merges after #{turn[0][0]}", HOUR, moves_alone=True)
    if is_tested_on_tip(pr, facts, screen.tip_since):
        if fixes_main(pr) or not (turn or screen.has_priority):
            return None
        if pr.fork and not facts.settings.verify_forks:
            return Wait(PullState.QUEUED, "a batch that is being verified merges first", 6 * HOUR, moves_alone=True)
    if pr.fork and not facts.settings.verify_forks:
        reason = f"{facts.base.name} has moved, and a fork's code is not run here; update it, or set verify_forks"
        return Wait(PullState.BLOCKED, reason, patience=HOUR)
    if screen.trouble:
        return Wait(PullState.SCREENING, screen.trouble, patience=0, common_cause="verify")
    reason = f"it is being verified together with {facts.base.name} as it is now"
    return Wait(PullState.SCREENING, reason, patience=6 * HOUR, moves_alone=True, common_cause="verify")


def is_tested_on_tip(pr: PullRequest, facts: Facts, tip_since: float) -> bool:
    record = facts.record(pr)
    was_updated = record.updated_from and record.update_onto == facts.base.tip and record.update_requested_at is None
    if was_updated and not facts.checks_are_batched:  # a batch's pass is of more than main and this head
        return True
    required = [check for name in facts.required for check in pr.checks.named(name) if check.state == "success"]
    for check in required:
        run = pr.checks.run_of(check)
        if tested_base := run.tested_base if run else pr.checks.tested_base:
            on_tip = tested_base == facts.base.tip
        elif run:  # a run for a push tests the branch without main
            on_tip = run.event != "push" and run.created_at > tip_since
        else:
            on_tip = (pr.checks.first_seen_at or 0) > tip_since
        if not on_tip:
            return False
    return bool(required)
