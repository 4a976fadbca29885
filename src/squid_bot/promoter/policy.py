"""What to do next with one issue. Pure."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from squid_bot.agents.runner import RunState
from squid_bot.clock import DAY, HOUR, MINUTE
from squid_bot.config.schema import PromoterSettings, Review
from squid_bot.evidence.wording import objections_of
from squid_bot.forge.labels import MERGE
from squid_bot.forge.model import Issue, PullRequest
from squid_bot.forge.references import spelled
from squid_bot.git.clone import Fit
from squid_bot.promoter import decisions
from squid_bot.promoter.decisions import Ask, Decision, Queue, Stay
from squid_bot.store.pulls import PullRecord
from squid_bot.store.questions import APPROVAL, Choice, Question
from squid_bot.store.receipts import Receipt
from squid_bot.store.requests import Request
from squid_bot.store.states import IssueState, WaitsFor
from squid_bot.store.work import IssueRecord, Run, Task
from squid_bot.text import counted, listing
from squid_bot.triage.model import Digest, render

if TYPE_CHECKING:
    from squid_bot.evidence.stage import Plan

SENT_BACK = "The owner sent this back. See what the maintainers have said."
GO_AHEAD = Choice("retry", "Go ahead", "launch it without what it depends on")
CLOSE = Choice("close", "Close it", "close the issue, as there is nothing to do")
# Moving an issue between tiers can take two steps, and it has no label in between.
UNLABELLED_RUN_SECONDS = 30  # then its run is stopped, to go on if the label comes back
UNLABELLED_SECONDS = HOUR  # then it is dropped
_NO_FAULT = (WaitsFor.CHECKS, WaitsFor.REVIEW, WaitsFor.MAIN, WaitsFor.NOTHING)
_MAY_BE_ASSIGNED = (IssueState.IN_PR, IssueState.SPLIT, IssueState.TAKEN)
VERDICT_SECONDS = MINUTE  # how long a review waits for integrase's first word on a head
CHECKS_SECONDS = 30 * MINUTE  # and for running checks, whose failure would waste it


@dataclass(frozen=True)
class PartsFacts:
    waiting: tuple[int, ...] = ()
    lost: tuple[int, ...] = ()  # dropped, or undone


@dataclass(frozen=True)
class IssueFacts:
    """All that is known about one item, in this turn."""

    item: IssueRecord
    now: float
    issue: Issue | None = None  # None once it is closed or no longer queued, unless its pull request has merged
    pr: PullRequest | None = None
    verdict: PullRecord | None = None  # integrase's, if it is about the current head
    run_state: RunState | None = None
    question: Question | None = None
    review: Review = "checks"
    head_moved: bool = False  # by someone else's push
    only_took_in_main: bool = False  # that push was a branch update
    feedback: str = ""  # a writer's new request for changes
    protected: tuple[str, ...] = ()  # the protected paths that the pull request touches
    fit: Fit | None = None  # of the pull request onto main, by the owner's git
    plan: "Plan | None" = None  # for the evidence of a head that is not yet approved
    receipt: Receipt | None = None  # once that has been gathered
    reviewer: str = ""  # the agent that last reviewed it
    branch_deleted: bool = False  # and its pull request is closed
    merge_undone: bool = False  # its pull request merged, and main no longer has that change
    is_closed: bool = False  # the issue is
    request: Request | None = None  # to take it, or to give it back
    parts: PartsFacts = PartsFacts()
    main_recovered_at: float = 0
    is_new_conflict: bool = False  # main has moved into its way since any run last tried to resolve it


def decide(seen: IssueFacts, settings: PromoterSettings) -> Decision:
    item = seen.item
    if ending := _ending(seen):
        return decisions.StopRun(ending.reason) if seen.run_state == "running" else ending
    if seen.request and item.state != IssueState.RUNNING:
        return decisions.HandOver(seen.request)
    if item.state == IssueState.TAKEN:
        return Stay(item.reason)
    if seen.branch_deleted and item.state != IssueState.RUNNING:
        return Ask(f"the branch of PR #{item.pr} was deleted, which closed it", Task(), lost_its_pull_request=True)
    if item.unlabelled_at is not None:
        return _while_unlabelled(seen, seen.now - item.unlabelled_at)
    if item.state == IssueState.RUNNING:
        return _while_running(seen)
    return _after_peoples_words(seen) or _by_itself(seen, settings)


def _after_peoples_words(seen: IssueFacts) -> Decision | None:
    pr = seen.pr
    if pr and seen.feedback:
        owners_words = seen.question.note if seen.question else ""  # which would lapse with the question
        note = f"{seen.feedback}\n\n{owners_words}".strip()
        return Queue(f"changes to PR #{pr.number} were asked for", _with_feedback(seen), note=note)
    if seen.question and seen.question.answer and seen.question.answer.key != APPROVAL:
        return decisions.ApplyAnswer(seen.question)  # only an approval is for one head, and lapses with a push
    if step := _steered(seen):
        return step
    if pr and seen.head_moved and (step := _after_a_push(seen)):
        return step
    if pr and _approved_by_label(seen, pr):
        return decisions.Approve(f"{pr.labels[MERGE].by} set {MERGE}", pr.labels[MERGE].by)
    return decisions.ApplyAnswer(seen.question) if seen.question and seen.question.answer else None


def _by_itself(seen: IssueFacts, settings: PromoterSettings) -> Decision:
    item, pr = seen.item, seen.pr
    if pr and item.state == IssueState.IN_PR:
        return (
            _onto_main(seen, pr, settings)
            or _repair(seen, pr, settings)
            or _evidence(seen, pr, settings)
            or _review(seen, pr)
        )
    if item.is_split:
        return _about_parts(seen, settings)
    return _about_dependencies(seen) or _after_main_recovered(seen) or _while_waiting(seen)


def _steered(seen: IssueFacts) -> Decision | None:
    """A run that is queued hears the note when it begins. Otherwise there must be one."""
    item, task = seen.item, seen.item.task
    is_on_its_way = item.state == IssueState.QUEUED and task.kind != "review"
    is_too_late = bool(item.parts)  # they have all merged, so it becomes a follow-up
    if not item.steering or is_on_its_way or is_too_late or not item.is_begun:
        return None
    if item.pr is None:
        return Queue("you steered it", Task("plan") if item.is_split else task)
    task = task if item.state == IssueState.ASKING and task.kind != "review" else Task("fix")
    feedback = "\n\n".join([task.feedback.removeprefix(SENT_BACK), *item.steering]).strip()
    return Queue("you steered it", replace(task, feedback=feedback))


def _about_parts(seen: IssueFacts, settings: PromoterSettings) -> Decision:
    item, parts, is_asking = seen.item, seen.parts, seen.item.state == IssueState.ASKING
    if not item.parts:
        if item.is_plan_approved or (settings.plans == "auto" and not item.parent):
            return decisions.MakeParts()
        reason = f"it is itself a part of #{item.parent}" if item.parent else "its plan awaits your approval"
        return Stay(item.reason) if is_asking else Ask(reason, Task("plan", feedback=SENT_BACK))
    if parts.lost:
        reason = f"{listing(f'#{number}' for number in parts.lost)} ended without being merged"
        return Stay(reason) if is_asking and reason == item.reason else Ask(reason, item.task)
    if not parts.waiting:
        return decisions.Finish("no part of it remains")
    reason = "waits for " + listing((f"#{number}" for number in parts.waiting), len(parts.waiting))
    return decisions.AwaitParts(reason) if is_asking else Stay(reason)


def is_stuck_on_checks(item: IssueRecord) -> bool:
    task = item.task
    return item.state == IssueState.ASKING and task.kind == "fix" and bool(task.digest) and not task.continues


def _after_main_recovered(seen: IssueFacts) -> Decision | None:
    """What no agent could fix may have been main's fault."""
    item, fit = seen.item, seen.fit
    if not (is_stuck_on_checks(item) and fit and fit.behind and seen.main_recovered_at > item.head_seen_at):
        return None
    reason = "the base branch has recovered, so it is checked again"
    return Queue(reason, Task("resolve")) if fit.merged.conflicts else decisions.TakeInMain(reason)


def _while_waiting(seen: IssueFacts) -> Decision:
    if seen.item.task.kind == "revert" and not seen.item.reason:
        return decisions.Revert()
    return decisions.AwaitChecks("needs no fix after all") if _fix_is_needless(seen) else Stay(seen.item.reason)


def _ending(seen: IssueFacts) -> decisions.Finish | decisions.Drop | None:
    if seen.pr and seen.pr.state == "merged":
        return decisions.Finish(f"merged as PR #{seen.pr.number}", undone=seen.merge_undone)
    if seen.question and seen.question.is_answered_with_a_drop:
        return decisions.Drop("the owner dropped it", unqueue=True)
    if seen.question and seen.question.answer == CLOSE:
        return decisions.Drop("the owner closed it", unqueue=True, close=True)
    if seen.pr and seen.pr.state == "closed" and not seen.branch_deleted:
        return decisions.Drop(f"PR #{seen.pr.number} was closed", unqueue=True)
    since = seen.item.unlabelled_at
    if seen.issue is None and (since is None or seen.now >= since + UNLABELLED_SECONDS):
        why = ", as a repair is once the base branch is green" if seen.item.role == "repair" else ""
        return decisions.Drop(f"it was closed{why}" if seen.is_closed else "it lost its label")
    # Teams assign an issue to whoever reviews its pull request.
    if seen.issue and seen.issue.assignees and seen.item.state not in _MAY_BE_ASSIGNED:
        return decisions.Drop(f"it was assigned to {seen.issue.assignees[0]}", handed_over=True)
    return None


def _while_unlabelled(seen: IssueFacts, seconds: float) -> Decision:
    if seen.item.state != IssueState.RUNNING:
        return Stay(seen.item.reason)
    if seen.run_state == "running" and seconds >= UNLABELLED_RUN_SECONDS:
        return decisions.StopRun("it lost its label")
    return _while_running(seen)


def _about_dependencies(seen: IssueFacts) -> Decision | None:
    item = seen.item
    if item.state == IssueState.QUEUED and item.undone:
        numbers = listing(map(spelled, item.undone))
        return Ask(f"it depends on {numbers}, which was closed without being done", item.task)
    if seen.question and GO_AHEAD in seen.question.choices and not item.undone:
        return Queue("its dependencies have changed", item.task)
    return None


def _while_running(seen: IssueFacts) -> Decision:
    match seen.run_state:
        case "unstarted":
            return decisions.StartRun()
        case "ended":
            return decisions.Collect()
    if seen.feedback:
        return decisions.Steer(seen.feedback)
    if seen.item.steering or seen.request:
        return decisions.StopRun("you took it over" if seen.request else "you steered it", is_an_interruption=True)
    return decisions.WatchRun(seen.item.reason)


def is_owed_a_run(item: IssueRecord) -> bool:
    """Someone asked for a change, or a run is half done. No push and no later request makes that go away."""
    asked_for = item.task.feedback not in ("", SENT_BACK) or (item.state == IssueState.QUEUED and item.task.feedback)
    return item.state != IssueState.IN_PR and bool(asked_for or item.task.continues or item.task.given)


def _with_feedback(seen: IssueFacts) -> Task:
    task = seen.item.task if is_owed_a_run(seen.item) and seen.item.task.kind != "review" else Task("fix")
    return replace(task, feedback=f"{task.feedback}\n\n{seen.feedback}".strip())


def _after_a_push(seen: IssueFacts) -> Decision | None:
    if not is_owed_a_run(seen.item):
        return (
            decisions.Approve("it only took in the base branch")
            if seen.only_took_in_main
            else decisions.AwaitChecks("has a new head")
        )
    # An approval is for the head that the owner was asked about.
    return Ask(seen.item.reason, seen.item.task, may_approve=True) if _offers_approval(seen) else None


def _offers_approval(seen: IssueFacts) -> bool:
    return seen.question is not None and any(choice.key == APPROVAL for choice in seen.question.choices)


def _approved_by_label(seen: IssueFacts, pr: PullRequest) -> bool:
    label = pr.labels.get(MERGE)
    asked_at = seen.question.asked_at if seen.question and _offers_approval(seen) else None
    return bool(label and label.by_writer and asked_at and (label.at or 0) > asked_at)


def _fix_is_needless(seen: IssueFacts) -> bool:
    """Someone reran the check and it passed, or main moved and the conflict went."""
    task = seen.item.task
    untouched = task.digest and not (task.continues or task.evidence or seen.item.steering)
    return bool(untouched and seen.verdict and seen.verdict.state.waits_for in _NO_FAULT)


def _onto_main(seen: IssueFacts, pr: PullRequest, settings: PromoterSettings) -> Decision | None:
    """For when the forge's own merge would not be the edit applied to today's main."""
    fit = seen.fit
    if fit and fit.dropped:
        reason = f"the base branch has dropped {fit.dropped[:8]}, on which PR #{pr.number} was built"
        if not fit.merged.conflicts:
            return decisions.TakeInMain(reason)
        task = Task("resolve" if seen.item.has_foreign_commits else "redo")
        return within_fix_budget(seen.item, task, reason, settings, seen.now)
    if fit and fit.behind and pr.mergeable is False and not fit.merged.conflicts:
        return decisions.TakeInMain("the forge sees a conflict that your merge drivers resolve")
    return None


def _repair(seen: IssueFacts, pr: PullRequest, settings: PromoterSettings) -> Decision | None:
    verdict = seen.verdict
    if verdict is None or verdict.state.waits_for != WaitsFor.AGENT:
        return None
    conflicts = pr.mergeable is False or bool(seen.fit and seen.fit.merged.conflicts)
    task = Task("resolve" if conflicts else "fix", verdict.digest, verdict.report)
    reason = f"PR #{pr.number} needs a fix: {verdict.reason}"
    if seen.is_new_conflict:  # losing a race is nobody's fault
        return Queue(reason, task)
    return within_fix_budget(seen.item, task, reason, settings, seen.now)


def has_tried_to_resolve(runs: Iterable[Run], main: str) -> bool:
    return any(run.task.kind == "resolve" and run.start.base == main for run in runs)


def within_fix_budget(
    item: IssueRecord, task: Task, reason: str, settings: PromoterSettings, now: float
) -> Queue | Ask:
    if sum(started > now - DAY for started in item.fix_runs) < settings.max_fix_runs:
        return Queue(reason, task)
    spent = f"{reason}, and it has had its {counted(settings.max_fix_runs, 'fix run')} for the day"
    return Ask(spent, task, may_approve=bool(task.feedback))


def _evidence(seen: IssueFacts, pr: PullRequest, settings: PromoterSettings) -> Decision | None:
    """The agent gets one run for each rule that objects. It may explain, and only the owner may overrule."""
    receipt = seen.receipt
    if seen.plan and receipt is None:
        return (seen.plan.needs_a_job and _checks_first(seen, pr)) or decisions.Measure()
    if receipt is None or receipt.verdict != "objected":
        return None
    if receipt.digest:  # a plain failure, which its checks would find too
        report = render(msgspec.json.decode(receipt.digest, type=Digest))
        task = Task("fix", receipt.digest, report, evidence=objections_of(receipt))
        return within_fix_budget(seen.item, task, f"PR #{pr.number} needs a fix: its tests fail", settings, seen.now)
    task, rules = Task("fix", evidence=objections_of(receipt)), {finding.rule for finding in receipt.objections}
    reason = f"the evidence objects to PR #{pr.number}: {listing((finding.gist for finding in receipt.objections), 3)}"
    attempt = within_fix_budget(seen.item, task, reason, settings, seen.now)
    may_be_meant = seen.item.role == "undo"  # a revert takes tests out too, and an agent must not put them back
    if isinstance(attempt, Queue) and not (may_be_meant or rules <= set(seen.item.objections_told)):
        return replace(attempt, told=tuple(sorted(rules)))
    return Ask(reason, task, may_waive=True)


def _review(seen: IssueFacts, pr: PullRequest) -> Decision:
    item = seen.item
    if item.approved_head == pr.head:
        return Stay(item.reason)
    reviewed = item.reviewed_head == pr.head
    if not seen.protected and (seen.review == "checks" or (reviewed and seen.review == "agent")):
        return decisions.Approve(
            *("its review passed", seen.reviewer) if reviewed else ("it needs only green checks", "checks")
        )
    if wait := _checks_first(seen, pr):
        return wait
    if seen.review == "agent" and not reviewed:
        return Queue(f"PR #{pr.number} needs its review", Task("review"))
    reason = (
        f"it changes {listing(seen.protected)}, which needs your approval"
        if seen.protected
        else "it awaits your review"
    )
    return Ask(reason, Task("fix", feedback=SENT_BACK), may_approve=True)


def _checks_first(seen: IssueFacts, pr: PullRequest) -> Stay | None:
    """Neither tokens nor the owner's time are spent on a head that its checks may yet reject."""
    since = seen.item.head_seen_at
    if seen.verdict is None and seen.now < since + VERDICT_SECONDS:
        return Stay("its checks come first", until=since + VERDICT_SECONDS)
    if pr.checks.running and seen.now < since + CHECKS_SECONDS:
        return Stay("its checks come first", until=since + CHECKS_SECONDS)
    return Stay(seen.verdict.reason) if seen.verdict and seen.verdict.state.waits_for != WaitsFor.REVIEW else None
