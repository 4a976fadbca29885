"""Rules about who wants a pull request merged, and who does not."""

from squid_bot.clock import DAY, HOUR
from squid_bot.forge import labels
from squid_bot.forge.model import PullRequest
from squid_bot.integrase.decisions import Wait
from squid_bot.integrase.facts import Facts
from squid_bot.store.states import IssueState, PullState


def held(pr: PullRequest, facts: Facts) -> Wait | None:
    if labels.HOLD in pr.labels:
        return Wait(PullState.HELD, f"held by the label {labels.HOLD}", patience=3 * DAY)
    return None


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
        return "this head has not been reviewed yet"
    if label is None:
        return f"not labelled {labels.MERGE}"
    if label.by_writer is None:
        return f"cannot tell who set {labels.MERGE}; someone with write access should set it again"
    if not label.by_writer:
        return f"{labels.MERGE} was set by {label.by}, who has no write access"
    pushed_at = pr.checks.first_seen_at
    if pr.fork and not carried and (pushed_at is None or label.at is None or label.at <= pushed_at):
        return f"this fork's head may be newer than {labels.MERGE}; look it over and set the label again"
    return None


def changes_requested(pr: PullRequest, facts: Facts) -> Wait | None:
    if pr.review == "changes_requested":
        return Wait(PullState.CHANGES_REQUESTED, "a reviewer asks for changes", patience=3 * DAY)
    return None


def review_missing(pr: PullRequest, facts: Facts) -> Wait | None:
    if pr.review == "required":
        return Wait(PullState.REVIEW_REQUIRED, "the repository requires an approving review", patience=12 * HOUR)
    return None


def unmet_dependency(pr: PullRequest, facts: Facts) -> Wait | None:
    if cycle := _cycle_through(pr.number, facts):
        return Wait(
            PullState.DEPENDENCY_CYCLE, "these depend on each other: " + " → ".join(f"#{n}" for n in cycle), patience=0
        )
    for number in facts.dependencies.get(pr.number, ()):
        match facts.dependency_states.get(number):
            case "merged":
                continue
            case "closed":
                return Wait(
                    PullState.DEPENDENCY_CLOSED, f"depends on #{number}, which was closed without merging", patience=0
                )
            case "missing":
                return Wait(PullState.DEPENDENCY_CLOSED, f"depends on #{number}, which does not exist", patience=0)
        return Wait(PullState.DEPENDENCY, f"depends on #{number}, which has not merged", patience=3 * DAY)
    return None


def _cycle_through(start: int, facts: Facts) -> list[int]:
    paths, seen = [[start]], set()
    while paths:
        path = paths.pop()
        for number in facts.dependencies.get(path[-1], ()):
            if number == start:
                return [*path, start]
            if number not in seen:
                seen.add(number)
                paths.append([*path, number])
    return []
