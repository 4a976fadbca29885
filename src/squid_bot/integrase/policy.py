"""When a pull request merges. Pure: the same facts always give the same decisions."""

from collections.abc import Callable, Sequence

from squid_bot.clock import DAY, HOUR, MINUTE
from squid_bot.forge import labels
from squid_bot.forge.model import PullRequest
from squid_bot.integrase import approval_rules, check_rules, failure_rules
from squid_bot.integrase.decisions import MERGEABILITY_UNKNOWN, WAITING_ON_MAIN, Decision, Merge, Release, Wait
from squid_bot.integrase.facts import Facts, fixes_main
from squid_bot.text import listing

REFUSAL_RETRY_SECONDS = 6 * HOUR


def wrong_base(pr: PullRequest, facts: Facts) -> Wait | None:
    if pr.base != facts.base.name:
        return Wait("wrong-base", f"aimed at {pr.base}, and only {facts.base.name} is merged into", patience=3 * DAY)
    return None


def unreadable(pr: PullRequest, facts: Facts) -> Wait | None:
    if pr.checks.unreadable:
        return Wait("unreadable", f"could not be read whole: {pr.checks.unreadable}", HOUR, moves_alone=True)
    return None


def enqueued(pr: PullRequest, facts: Facts) -> Wait | None:
    if pr.enqueued:
        return Wait("enqueued", "in the repository's merge queue", 6 * HOUR, moves_alone=True)
    return None


def red_main(pr: PullRequest, facts: Facts) -> Wait | None:
    if facts.main_failures and not fixes_main(pr):
        failing = listing(check.name for check in facts.main_failures)
        return Wait(WAITING_ON_MAIN, f"{facts.base.name} is red: {failing} failed", 6 * HOUR, facts.main_is_running)
    return None


def too_many_unverified(pr: PullRequest, facts: Facts) -> Wait | None:
    if facts.unverified_merges >= facts.settings.max_unverified_merges and not fixes_main(pr):
        reason = f"{facts.base.name} has no result yet for its last {facts.unverified_merges} merges"
        return Wait("main-unverified", reason, patience=2 * HOUR, moves_alone=True)
    return None


def refused_by_forge(pr: PullRequest, facts: Facts) -> Wait | None:
    record = facts.record(pr)
    if pr.obstacle:
        return Wait("blocked", pr.obstacle, patience=10 * MINUTE)
    if record.refusal and facts.now < record.refused_at + REFUSAL_RETRY_SECONDS:
        return Wait("blocked", record.refusal, patience=0)
    return None


def mergeability_unknown(pr: PullRequest, facts: Facts) -> Wait | None:
    if pr.mergeable is None:
        reason = "the forge is still working out whether it merges cleanly"
        return Wait(MERGEABILITY_UNKNOWN, reason, HOUR, moves_alone=True, until=facts.now + 30)
    return None


RULES: tuple[Callable[[PullRequest, Facts], Decision | None], ...] = (
    wrong_base,
    approval_rules.held,
    unreadable,
    approval_rules.unapproved,
    enqueued,
    failure_rules.conflicting,
    failure_rules.failed_checks,
    check_rules.running_checks,
    approval_rules.unreviewed,
    check_rules.draft,
    check_rules.nothing_required,
    check_rules.unproven_checks,
    approval_rules.changes_requested,
    approval_rules.review_missing,
    approval_rules.unmet_dependency,
    red_main,
    too_many_unverified,
    refused_by_forge,
    mergeability_unknown,
)


def decide(pr: PullRequest, facts: Facts) -> Decision:
    """What to do with one pull request: the first rule that objects, else a merge."""
    for rule in RULES:
        if decision := rule(pr, facts):
            return decision
    return Merge("every required check passed")


def plan(prs: Sequence[PullRequest], facts: Facts) -> list[tuple[PullRequest, Decision]]:
    """A decision for each, in the order to apply them: repairs of main, then the oldest first."""
    decided = [(pr, decide(pr, facts)) for pr in sorted(prs, key=lambda pr: (not fixes_main(pr), pr.number))]
    in_flight = sum(_in_flight(pr, decision) for pr, decision in decided)
    planned = []
    for pr, decision in decided:
        if isinstance(decision, Release):
            if in_flight >= facts.settings.max_in_flight and not fixes_main(pr):
                decision = Wait("queued", f"{in_flight} released drafts are still being checked", patience=DAY)
            else:
                in_flight += 1
        planned.append((pr, decision))
    return planned


def _in_flight(pr: PullRequest, decision: Decision) -> bool:
    return not pr.draft and pr.ready_at is not None and decision.state == "checking"


def is_ours_to_judge(pr: PullRequest, fleet_prs: Sequence[int]) -> bool:
    return pr.number in fleet_prs or any(name.startswith(labels.PREFIX) for name in pr.labels)
