"""When a pull request merges. Pure: the same facts always give the same decisions."""

from collections.abc import Callable, Sequence

from squid_bot.clock import DAY, HOUR, MINUTE
from squid_bot.forge import labels
from squid_bot.forge.model import PullRequest
from squid_bot.integrase import approval_rules, check_rules, failure_rules, matrix_rules, screening_rules
from squid_bot.integrase.decisions import Decision, Dequeue, Merge, Release, Wait
from squid_bot.integrase.facts import Facts, fixes_main
from squid_bot.store.pulls import Refusal
from squid_bot.store.states import PullState
from squid_bot.text import listing

REFUSAL_RETRY_SECONDS = 6 * HOUR
LOOK_AGAIN_SECONDS = 30  # for what ends without any sign that `poll` could notice


def wrongly_enqueued(pr: PullRequest, facts: Facts) -> Dequeue | None:
    """The queue would merge it whatever has been said against it by then."""
    if not (pr.enqueued and facts.record(pr).was_enqueued) or pr.checks.unreadable:
        return None
    rules = (
        *(approval_rules.held, approval_rules.unapproved, approval_rules.unreviewed),
        *(approval_rules.changes_requested, approval_rules.unmet_dependency, red_main),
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
    if facts.failing_on_main and not fixes_main(pr):
        reason = f"{facts.base.name} is red: {listing(facts.failing_on_main)} failed"
        return Wait(PullState.WAITING_ON_MAIN, reason, 6 * HOUR, facts.main_is_running, common_cause="main")
    return None


def unreadable_main(pr: PullRequest, facts: Facts) -> Wait | None:
    """What is hidden could be a failure."""
    if why := next(filter(None, (commit.unreadable for commit in facts.base.commits)), None):
        reason, until = f"{facts.base.name} could not be read whole: {why}", facts.now + 2 * LOOK_AGAIN_SECONDS
        return Wait(PullState.UNREADABLE, reason, HOUR, moves_alone=True, until=until, common_cause="main")
    return None


def too_many_unverified(pr: PullRequest, facts: Facts) -> Wait | None:
    if facts.screen is None and facts.unverified_merges >= facts.settings.max_unverified_merges and not fixes_main(pr):
        reason = f"{facts.base.name} has no result yet for its last {facts.unverified_merges} merges"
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
    approval_rules.held,
    unreadable,
    matrix_rules.not_started,
    approval_rules.unapproved,
    enqueued,
    failure_rules.conflicting,
    failure_rules.failed_checks,
    screening_rules.blamed,
    check_rules.running_checks,
    approval_rules.unreviewed,
    check_rules.draft,
    check_rules.nothing_required,
    check_rules.unproven_checks,
    matrix_rules.unproven,
    approval_rules.changes_requested,
    approval_rules.review_missing,
    approval_rules.unmet_dependency,
    red_main,
    unreadable_main,
    too_many_unverified,
    blocked_by_forge,
    screening_rules.unscreened,
    mergeability_unknown,
)


def decide(pr: PullRequest, facts: Facts) -> Decision:
    """What to do with one pull request: the first rule that objects, else a merge."""
    decision = next(filter(None, (rule(pr, facts) for rule in RULES)), Merge("every required check passed"))
    refusal = facts.record(pr).refused
    if refusal and refusal.action == decision.state and facts.now < refusal.at + REFUSAL_RETRY_SECONDS:
        return after_refusal(refusal)
    return decision


def after_refusal(refusal: Refusal) -> Wait:
    """A write that the forge declined is not pressed: the owner hears why."""
    until, cause = refusal.at + REFUSAL_RETRY_SECONDS, "token" if refusal.of_token else None
    return Wait(PullState.BLOCKED, refusal.reason, patience=0, until=until, common_cause=cause)


def plan(prs: Sequence[PullRequest], facts: Facts, in_flight: int = 0) -> list[tuple[PullRequest, Decision]]:
    """A decision for each, in the order to apply them. `in_flight` counts other released drafts still being checked."""
    turn = {link.number: place for place, link in enumerate(facts.screen.cleared if facts.screen else ())}
    in_order = sorted(prs, key=lambda pr: (turn.get(pr.number, len(turn)), not fixes_main(pr), pr.number))
    decided = [(pr, decide(pr, facts)) for pr in in_order]
    in_flight += sum(is_in_flight(pr, decision.state) for pr, decision in decided)
    planned = []
    for pr, decision in decided:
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


def is_labelled(pr: PullRequest) -> bool:
    return any(name.startswith(labels.PREFIX) for name in pr.labels)
