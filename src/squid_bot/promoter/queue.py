"""Which labelled issues may launch, and in what order. Pure."""

from collections.abc import Collection, Iterable, Sequence

from squid_bot.forge.labels import dependencies_in
from squid_bot.forge.model import Issue
from squid_bot.store.work import Item
from squid_bot.text import listing


def tier_of(issue: Issue, tiers: Sequence[str]) -> int:
    """The most urgent tier that a writer chose."""
    trusted = (rank for rank, name in enumerate(tiers) if name in issue.labels and issue.labels[name].by_writer)
    return next(trusted, len(tiers) - 1)


def approved_at(issue: Issue, tiers: Sequence[str]) -> float | None:
    """When someone with write access last queued it."""
    return max(
        (label.at or 0 for name, label in issue.labels.items() if name in tiers and label.by_writer), default=None
    )


def has_approved_text(issue: Issue, tiers: Sequence[str]) -> bool:
    approved, edited = approved_at(issue, tiers), issue.edited_by_stranger_at
    return approved is not None and (edited is None or edited < approved)


def is_new_work(issue: Issue, known: Item | None, tiers: Sequence[str]) -> bool:
    """A merged issue can stay open and labelled for a moment, so only a newer label brings it back."""
    if issue.assignees or (known and known.live):
        return False
    return known is None or known.state == "dropped" or (approved_at(issue, tiers) or 0) > (known.ended_at or 0)


def obstacle(issue: Issue, tiers: Sequence[str], unfinished: Collection[int]) -> str:
    """Why an issue that was never launched must not be yet. Empty if it may."""
    if approved_at(issue, tiers) is None:
        return "its label was not set by someone with write access"
    if not has_approved_text(issue, tiers):
        return "its text was changed after it was labelled; read it, then label it again"
    if issue.open_prs:
        return f"PR #{issue.open_prs[0]} is already open for it"
    if waiting := [f"#{number}" for number in dependencies_in(issue.body) if number in unfinished]:
        return f"depends on {listing(waiting)}"
    return ""


def in_order(items: Iterable[Item]) -> list[Item]:
    """Work on open pull requests first, then interrupted runs, then by tier, then by age."""
    return sorted(items, key=lambda item: (item.pr is None, item.task.continues is None, item.tier, item.issue))
