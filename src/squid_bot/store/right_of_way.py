"""Who goes first where two edits meet in one file. Pure, and shared by launching and merging.

A conflict is resolved only once the pull requests ahead of it have merged, and until it has merged too, no other of the
fleet's changes those files. So each is resolved once.
"""

from collections.abc import Container, Mapping, Sequence

from squid_bot.clock import HOUR
from squid_bot.store.pulls import PullRecord
from squid_bot.store.states import IssueState, WaitsFor
from squid_bot.store.work import IssueRecord
from squid_bot.text import listing, one_line

TURN_SECONDS = 2 * HOUR  # the longest that one waits for another
Verdicts = Mapping[int, PullRecord]  # by pull request


def resolves_held_back(
    items: Sequence[IssueRecord], verdicts: Verdicts, now: float, launching: Container[int] = ()
) -> dict[int, str]:
    """Why each of these issues' conflicts is not resolved yet."""
    waiting = [it for it in items if _awaits_resolving(it) and it.issue not in launching]
    ahead = [it for it in items if it.issue in launching or _claims(it, verdicts, now) or _is_on_course(it, verdicts)]
    return {
        item.issue: f"its conflict in {files} is resolved once PR #{other.pr} has merged"
        for item in waiting
        if now < item.not_before + TURN_SECONDS
        for other in reversed(ahead)
        if other.pr and other is not item and (files := _in_common(item.contested, other.files))
    }


def merges_held_back(items: Sequence[IssueRecord], verdicts: Verdicts, now: float) -> dict[int, str]:
    """Why each of these pull requests lets another merge first. An older claim beats a newer one."""
    claims = [item for item in items if _claims(item, verdicts, now)]
    return {
        item.pr: f"PR #{other.pr} merges first, as its conflict in {files} has been taken in hand"
        for other in claims
        for item in items
        if item.pr and (item not in claims or (other.claimed_at, other.issue) < (item.claimed_at, item.issue))
        if (files := _in_common(other.contested, item.files))
    }


def _awaits_resolving(item: IssueRecord) -> bool:
    return item.state == IssueState.QUEUED and item.task.kind == "resolve" and not item.task.continues


def _claims(item: IssueRecord, verdicts: Verdicts, now: float) -> bool:
    """From the start of the run that resolves it, for as long as it is on its way."""
    is_being_resolved = item.state == IssueState.RUNNING and item.task.kind in ("resolve", "redo")
    return now < item.claimed_at + TURN_SECONDS and (is_being_resolved or _is_on_course(item, verdicts))


def _is_on_course(item: IssueRecord, verdicts: Verdicts) -> bool:
    """It will merge without another edit, and without a person."""
    is_in_review = item.task.kind == "review" and item.state in (IssueState.QUEUED, IssueState.RUNNING)
    verdict = verdicts.get(item.pr or 0)
    is_stopped = (
        verdict is not None
        and verdict.head == item.seen_head
        and (verdict.conflicted or verdict.state.waits_for in (WaitsFor.AGENT, WaitsFor.PERSON))
    )
    return (item.state == IssueState.IN_PR or is_in_review) and item.unlabelled_at is None and not is_stopped


def _in_common(contested: Sequence[str], files: Sequence[str]) -> str:
    return one_line(listing(sorted(set(contested).intersection(files)), 3), 200)
