"""Which labelled issues may launch, and in what order. Pure."""

from collections.abc import Container, Iterable, Mapping, Sequence

from squid_bot.forge.labels import FIXES_MAIN
from squid_bot.forge.model import Issue, Reference
from squid_bot.promoter.collisions import put_off
from squid_bot.store.right_of_way import Verdicts, resolves_held_back
from squid_bot.store.states import IssueState
from squid_bot.store.work import IssueRecord, Role
from squid_bot.text import listing

WORKING_LABEL = "squid:working"  # tells a teammate to leave the issue alone
LESSONS_LABEL = "squid:lessons"


def tier_of(issue: Issue, tiers: Sequence[str]) -> int:
    """The most urgent tier that a writer chose."""
    trusted = (rank for rank, name in enumerate(tiers) if name in issue.labels and issue.labels[name].by_writer)
    return next(trusted, len(tiers) - 1)


def role_of(issue: Issue) -> Role:
    trusted = [name for name, label in issue.labels.items() if label.by_writer]
    return "repair" if FIXES_MAIN in trusted else "lessons" if LESSONS_LABEL in trusted else "work"


def approved_at(issue: Issue, tiers: Sequence[str]) -> float | None:
    """When someone with write access last queued it."""
    return max(
        (label.at or 0 for name, label in issue.labels.items() if name in tiers and label.by_writer), default=None
    )


def has_approved_text(issue: Issue, tiers: Sequence[str]) -> bool:
    approved, edited = approved_at(issue, tiers), issue.edited_by_stranger_at
    return approved is not None and (edited is None or edited < approved)


def obstacle(issue: Issue, tiers: Sequence[str], unmet: Mapping[Reference, str]) -> str:
    """Why an issue that was never launched must not be yet. Empty if it may. `unmet` words each unmet dependency."""
    if approved_at(issue, tiers) is None:
        return "its label was not set by someone with write access"
    if not has_approved_text(issue, tiers):
        return "its text was changed after it was labelled; read it, then label it again"
    if issue.open_prs:
        return f"PR #{issue.open_prs[0]} is already open for it"
    if waiting := ["itself" if it == issue.number else words for it, words in unmet.items()]:
        return f"depends on {listing(waiting)}"
    return ""


def in_order(items: Iterable[IssueRecord]) -> list[IssueRecord]:
    """Repairs of main, then work on open pull requests, then interrupted runs, then by tier, then by age."""
    return sorted(items, key=lambda it: (it.role != "repair", it.pr is None, it.run is None, it.tier, it.issue))


def may_launch(item: IssueRecord, now: float) -> bool:
    is_queued = item.state == IssueState.QUEUED and item.unlabelled_at is None
    needs_no_such_run = item.task.kind == "revert" or (item.task.kind == "review" and bool(item.steering))
    return is_queued and not (item.reason or needs_no_such_run) and item.not_before <= now


def taking_turns(
    items: Sequence[IssueRecord], verdicts: Verdicts, now: float, launching: Container[int] = ()
) -> dict[int, str]:
    """Those that could launch, but wait for other work on the same files. Each has its reason."""
    ready = [item for item in items if may_launch(item, now) and item.issue not in launching]
    return put_off(ready, items, launching) | resolves_held_back(items, verdicts, now, launching)


def stranded(items: Sequence[IssueRecord]) -> list[IssueRecord]:
    """Queued issues that nothing in the fleet's hands will free, once the owner is the only one who could."""
    waiting: dict[Reference, IssueRecord] = {
        item.issue: item for item in items if item.state == IssueState.QUEUED and item.reason
    }
    hopeful: set[Reference] = {item.issue for item in items if item.issue not in waiting}
    hopeful |= {part for item in items for part in item.parts if part not in waiting}  # or its parent asks
    while freed := {n for n, it in waiting.items() if n not in hopeful and it.awaits and hopeful.issuperset(it.awaits)}:
        hopeful |= freed
    left = [item for number, item in waiting.items() if number not in hopeful]
    is_all_still = all(item.state.is_parked or item.issue in waiting for item in items)
    return [item for item in left if is_all_still or "(which " in item.reason or _is_in_a_cycle(item, waiting)]


def _is_in_a_cycle(item: IssueRecord, waiting: Mapping[Reference, IssueRecord]) -> bool:
    reached = list(item.awaits)
    for number in reached:
        reached += [other for other in (waiting[number].awaits if number in waiting else ()) if other not in reached]
    return item.issue in reached
