"""When a pull request merges, and who must want it to. Pure: the same facts always give the same decisions."""

import hashlib
from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from squid_bot.clock import DAY, HOUR, MINUTE
from squid_bot.config.schema import Shepherd
from squid_bot.forge import labels
from squid_bot.forge.model import Base, Check, CommitChecks, Label, PullRequest, Reference
from squid_bot.forge.references import absence_of, spelled
from squid_bot.integrase import check_rules, matrix_rules, update_line
from squid_bot.integrase.decisions import Decision, Dequeue, Merge, Release, UpdateBranch, Wait
from squid_bot.integrase.facts import Facts, fixes_main
from squid_bot.store.pulls import PullRecord, Refusal
from squid_bot.store.states import IssueState, PullState
from squid_bot.text import counted, listing

AWAITS_APPROVAL = "its latest push awaits its evidence and its review"
NOT_LABELLED = f"not labelled {labels.MERGE}"

REFUSAL_RETRY_SECONDS = 6 * HOUR  # if nothing that can be seen has changed
PASSING_REFUSAL_SECONDS = 2 * MINUTE
LOOK_AGAIN_SECONDS = 30  # for what ends without any sign that `poll` could notice


def is_labelled(pr: PullRequest) -> bool:
    return any(name.startswith(labels.PREFIX) for name in pr.labels)


def held(pr: PullRequest, facts: Facts) -> Wait | None:
    if labels.HOLD in pr.labels:
        return Wait(PullState.HELD, f"held by the label {labels.HOLD}", patience=3 * DAY)
    if pr.converted and not (pr.converted.ours and facts.record(pr).redrafting) and not _approved_anew(pr, facts):
        return Wait(PullState.HELD, f"{pr.converted.by} converted it to a draft; mark it ready to go on", 3 * DAY)
    return None


def _approved_anew(pr: PullRequest, facts: Facts) -> bool:
    """Since it was converted to a draft, and by a person. On the fleet's own, the label may be the fleet's."""
    label = pr.labels.get(labels.MERGE)
    if label is None or pr.converted is None or pr.number in facts.fleet:
        return False
    return bool(label.by_writer) and not _is_a_bot(label.by) and (label.at or 0) > pr.converted.at


def _is_a_bot(login: str | None) -> bool:
    return (login or "").endswith("[bot]")


def unapproved(pr: PullRequest, facts: Facts) -> Wait | None:
    """People's pull requests. The fleet's own are repaired before they are approved: see `unreviewed`."""
    if pr.number not in facts.fleet and (flaw := flaw_in_approval(pr, facts)):
        return Wait(PullState.UNAPPROVED, flaw, patience=DAY if labels.MERGE in pr.labels else None)
    return None


def unreviewed(pr: PullRequest, facts: Facts) -> Wait | None:
    if pr.number in facts.fleet and (flaw := flaw_in_approval(pr, facts) or facts.objections.get(pr.number)):
        return Wait(
            PullState.UNREVIEWED, flaw, patience=None if facts.fleet[pr.number].state != IssueState.IN_PR else DAY
        )
    return None


def flaw_in_approval(pr: PullRequest, facts: Facts) -> str | None:
    """Why this very head is not approved."""
    label, carried = pr.labels.get(labels.MERGE), facts.record(pr).inherits_approval
    item = facts.fleet.get(pr.number)
    if item and item.approved_head != pr.head and not (carried and item.approved_head == facts.record(pr).updated_from):
        return AWAITS_APPROVAL
    if label is None:
        return NOT_LABELLED
    if label.by_writer is None:
        return f"cannot tell who set {labels.MERGE}; someone with write access should set it again"
    if not label.by_writer:
        who = "a bot that trusted_bots does not list" if _is_a_bot(label.by) else "who has no write access"
        return f"{labels.MERGE} was set by {label.by}, {who}"
    if pr.fork and not (carried or pr.is_older_than_its_approval):
        return f"this fork's head may be newer than {labels.MERGE}; look it over and set the label again"
    return None


def changes_requested(pr: PullRequest, facts: Facts) -> Wait | None:
    if pr.review == "changes_requested":
        return Wait(PullState.CHANGES_REQUESTED, "a reviewer asks for changes", patience=3 * DAY)
    return None


def review_missing(pr: PullRequest, facts: Facts) -> Wait | None:
    if pr.review == "required":
        reason = f"the repository requires an approving review, from someone other than {pr.author or 'its author'}"
        return Wait(PullState.REVIEW_REQUIRED, reason, patience=12 * HOUR)
    return None


def unmet_dependency(pr: PullRequest, facts: Facts) -> Wait | None:
    if cycle := _cycle_through(pr.number, facts):
        return Wait(
            PullState.DEPENDENCY_CYCLE, "these depend on each other: " + " → ".join(f"#{n}" for n in cycle), patience=0
        )
    for reference in facts.dependencies.get(pr.number, ()):
        depends = f"depends on {spelled(reference)}"
        match facts.dependency_states.get(reference):
            case "merged":
                continue
            case "closed":
                return Wait(PullState.DEPENDENCY_CLOSED, f"{depends}, which was closed without merging", patience=0)
            case "missing":
                return Wait(PullState.DEPENDENCY_CLOSED, f"{depends}, which {absence_of(reference)}", patience=0)
        return Wait(PullState.DEPENDENCY, f"{depends}, which has not merged", patience=3 * DAY)
    return None


def _cycle_through(start: int, facts: Facts) -> list[Reference]:
    paths: list[list[Reference]] = [[start]]
    seen = set()
    while paths:
        path = paths.pop()
        for number in facts.dependencies.get(path[-1], ()):
            if number == start:
                return [*path, start]
            if number not in seen:
                seen.add(number)
                paths.append([*path, number])
    return []


def wrongly_enqueued(pr: PullRequest, facts: Facts) -> Dequeue | None:
    """The queue would merge it whatever has been said against it by then."""
    if not (pr.enqueued and facts.record(pr).was_enqueued) or pr.checks.unreadable:
        return None
    rules = (
        *(held, unapproved, unreviewed),
        *(changes_requested, unmet_dependency, red_main),
    )
    return next((Dequeue(objection.reason) for rule in rules if (objection := rule(pr, facts))), None)


def wrong_base(pr: PullRequest, facts: Facts) -> Wait | None:
    if pr.base != facts.base.name:
        return Wait(
            PullState.WRONG_BASE, f"aimed at {pr.base}, and only {facts.base.name} is merged into", patience=3 * DAY
        )
    return None


def unreadable(pr: PullRequest, facts: Facts) -> Wait | None:
    if pr.checks.unreadable:
        reason = f"could not be read whole: {pr.checks.unreadable}"
        return Wait(PullState.UNREADABLE, reason, HOUR, moves_alone=True, until=facts.now + 2 * LOOK_AGAIN_SECONDS)
    return None


def enqueued(pr: PullRequest, facts: Facts) -> Wait | None:
    if pr.enqueued:
        return Wait(PullState.ENQUEUED, "in the repository's merge queue", 6 * HOUR, moves_alone=True)
    return None


def red_main(pr: PullRequest, facts: Facts) -> Wait | None:
    if facts.failing_on_main and not (fixes_main(pr) or _is_an_undo_that_cures(pr, facts)):
        main, names = facts.base.name, listing(facts.failing_on_main)
        reason = f"{main} is red: {names} failed"
        if facts.main_is_in_doubt:
            reason = f"{names} failed on {main}, which may be chance"
        return Wait(PullState.WAITING_ON_MAIN, reason, 6 * HOUR, facts.main_is_running, common_cause="main")
    return None


def _is_an_undo_that_cures(pr: PullRequest, facts: Facts) -> bool:
    """Taking a merge back is the owner's own remedy for a red main."""
    item = facts.fleet.get(pr.number)
    results = ({check.state for check in pr.checks.named(name)} for name in facts.failing_on_main)
    return item is not None and item.role == "undo" and all(states == {"success"} for states in results)


def unreadable_main(pr: PullRequest, facts: Facts) -> Wait | None:
    """What is hidden could be a failure."""
    if why := next(filter(None, (commit.unreadable for commit in facts.base.commits)), None):
        reason, until = f"{facts.base.name} could not be read whole: {why}", facts.now + 2 * LOOK_AGAIN_SECONDS
        return Wait(PullState.UNREADABLE, reason, HOUR, moves_alone=True, until=until, common_cause="main")
    return None


def too_many_unverified(pr: PullRequest, facts: Facts) -> Wait | None:
    if facts.screen is None and facts.unverified_merges >= facts.settings.max_unverified_merges and not fixes_main(pr):
        reason = f"{facts.base.name} has no result yet for its last {counted(facts.unverified_merges, 'merge')}"
        return Wait(PullState.MAIN_UNVERIFIED, reason, patience=2 * HOUR, moves_alone=True, common_cause="main")
    return None


def blocked_by_forge(pr: PullRequest, facts: Facts) -> Wait | None:
    record = facts.record(pr)
    if pr.obstacle:  # the forge's word on this can lag behind the last check
        fresh = record.state != PullState.BLOCKED or facts.now < record.since + LOOK_AGAIN_SECONDS
        return Wait(
            PullState.BLOCKED, pr.obstacle, 10 * MINUTE, until=facts.now + LOOK_AGAIN_SECONDS / 2 if fresh else None
        )
    if record.was_enqueued:
        return Wait(PullState.BLOCKED, "it was taken out of the merge queue; its page says why", patience=0)
    return None


def method_switched_off(pr: PullRequest, facts: Facts) -> Wait | None:
    if facts.merge_method in facts.base.merge_methods or pr.goes_by_queue:
        return None
    allowed = " or ".join(facts.base.merge_methods) or "none"
    reason = f"merge_method is {facts.merge_method}, and {facts.base.name} allows {allowed}; change either"
    return Wait(PullState.BLOCKED, reason, patience=0, common_cause="method")


def yielding(pr: PullRequest, facts: Facts) -> Wait | None:
    """To merge now would undo the work of the agent that is resolving another's conflict."""
    is_ahead = facts.record(pr).first_in_line or fixes_main(pr)
    if pr.number in facts.yielding and not is_ahead:
        return Wait(PullState.YIELDING, facts.yielding[pr.number], DAY, until=facts.now + 10 * MINUTE)
    return None


def mergeability_unknown(pr: PullRequest, facts: Facts) -> Wait | None:
    if pr.mergeable is None:
        record, reason = facts.record(pr), "the forge is still working out whether it merges cleanly"
        waited = facts.now - record.since if record.state == PullState.MERGEABILITY_UNKNOWN else 0
        until = facts.now + min(1 + waited, LOOK_AGAIN_SECONDS / 2)
        return Wait(PullState.MERGEABILITY_UNKNOWN, reason, HOUR, moves_alone=True, until=until)
    return None


RULES: tuple[Callable[[PullRequest, Facts], Decision | None], ...] = (
    wrongly_enqueued,
    wrong_base,
    held,
    unreadable,
    matrix_rules.not_started,
    unapproved,
    enqueued,
    check_rules.conflicting,
    check_rules.failed_checks,
    check_rules.blamed,
    check_rules.running_checks,
    unreviewed,
    check_rules.draft,
    check_rules.nothing_required,
    check_rules.unproven_checks,
    matrix_rules.unproven,
    changes_requested,
    review_missing,
    unmet_dependency,
    red_main,
    unreadable_main,
    too_many_unverified,
    blocked_by_forge,
    method_switched_off,
    yielding,
    update_line.behind,
    check_rules.unscreened,
    mergeability_unknown,
)


def decide(pr: PullRequest, facts: Facts) -> Decision:
    """What to do with one pull request: the first rule that objects, else a merge."""
    decision = next(filter(None, (rule(pr, facts) for rule in RULES)), Merge("every required check passed"))
    refusal = facts.record(pr).refused
    if refusal and refusal.action == decision.state and refusal.circumstances == circumstances(pr, facts):
        return after_refusal(refusal) if facts.now < _retry_at(refusal) else decision
    return decision


def joins_the_batch(pr: PullRequest, decision: Decision, facts: Facts) -> bool:
    """Whether it lacks nothing but the first run of its checks, for which a batch's trial can stand."""
    if not facts.checks_are_batched or decision.state != PullState.CHECKING or pr.draft or fixes_main(pr):
        return False
    if any(run.attempt > 1 for run in pr.checks.runs):
        return False
    passed = CommitChecks(pr.head, tuple(Check(name, "success") for name in facts.required))
    return decide(replace(pr, checks=passed), facts).state in (PullState.SCREENING, PullState.SCREENED, Merge.state)


def circumstances(pr: PullRequest, facts: Facts) -> str:
    """Stands for all that a forge's refusal could rest on, as far as it can be seen."""
    rules = replace(facts.base, commits=())
    relevant = (facts.settings, rules, pr.checks.checks, pr.title, pr.body, pr.review, pr.must_update, pr.goes_by_queue)
    return hashlib.sha256(msgspec.json.encode(relevant, order="deterministic")).hexdigest()[:12]


def after_refusal(refusal: Refusal) -> Wait:
    """A write that the forge declined is not pressed: the owner hears why."""
    until, cause = _retry_at(refusal), "token" if refusal.of_token else None
    patience = 30 * MINUTE if refusal.passing else 0
    return Wait(PullState.BLOCKED, refusal.reason, patience, refusal.passing, until, cause)


def _retry_at(refusal: Refusal) -> float:
    return refusal.at + (PASSING_REFUSAL_SECONDS if refusal.passing else REFUSAL_RETRY_SECONDS)


def plan(prs: Sequence[PullRequest], facts: Facts, in_flight: int = 0) -> list[tuple[PullRequest, Decision]]:
    """A decision for each, in the order to apply them. `in_flight` counts other released drafts still being checked."""
    turn = {link.number: place for place, link in enumerate(facts.screen.cleared if facts.screen else ())}
    in_order = sorted(prs, key=lambda pr: (turn.get(pr.number, len(turn)), not fixes_main(pr), pr.number))
    decided = [(pr, decide(pr, facts)) for pr in in_order]
    in_flight += sum(is_in_flight(pr, decision.state) for pr, decision in decided)
    planned, first_in_line = list[tuple[PullRequest, Decision]](), None
    for pr, decision in decided:
        if isinstance(decision, UpdateBranch) and decision.to_merge:
            decision = update_line.behind_another(first_in_line, facts) if first_in_line else decision
            first_in_line = first_in_line or pr.number
        if isinstance(decision, Release):
            if in_flight >= facts.settings.max_in_flight and not fixes_main(pr):
                decision = Wait(PullState.QUEUED, f"{in_flight} released drafts are still being checked", patience=DAY)
            else:
                in_flight += 1
        planned.append((pr, decision))
    return planned


def is_in_flight(pr: PullRequest, state: PullState) -> bool:
    is_checked = state in (PullState.RELEASED, PullState.CHECKING, PullState.RETRIGGERED)
    return not pr.draft and pr.ready_at is not None and is_checked


def refusal_of(pr: PullRequest, settings: Shepherd, base: Base, now: float) -> str | None:
    """What the policy would have said about a pull request that has already merged.

    Had it been labelled, with main green: main's state at the time can no longer be read.
    """
    labelled = {labels.MERGE: Label(by_writer=True, at=now)}
    as_it_was = replace(pr, state="open", labels=labelled, mergeable=True, obstacle=None, enqueued=False)
    record = PullRecord(pr.number, pr.title, pr.head, head_seen_at=0)
    green_main = Base(base.name, (CommitChecks(base.tip),), base.required)
    facts = Facts(now, settings, green_main, {pr.number: record})
    decision = decide(replace(as_it_was, ready_at=None, awaited=(), must_update=False), facts)
    return None if isinstance(decision, Merge) else decision.reason
