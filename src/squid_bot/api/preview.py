"""The night ahead: the order of the queue, what in it looks alike or will collide, and its likely cost. No model."""

import statistics
from collections.abc import Sequence

from squid_bot.api.recap import bill_of_issue
from squid_bot.api.status import StatusQueries
from squid_bot.api.views import Forecast, Lookalike, Preview, PreviewEntry
from squid_bot.clock import DAY
from squid_bot.fleet.repository import Repository
from squid_bot.promoter.collisions import shared_with
from squid_bot.promoter.lookalikes import MOST_COMPARED, lookalikes
from squid_bot.store.states import IssueState
from squid_bot.store.store import Store
from squid_bot.store.work import IssueRecord

RECENT_SECONDS = 30 * DAY  # of a merge that a queued issue may repeat
ISSUES_REMEMBERED = 50


def preview(repository: Repository, status: StatusQueries) -> Preview:
    store, now = repository.store, repository.clock.now()
    items = [item for item in _as_they_would_go(status.issues()[0]) if not item.state.is_parked]
    new = [item for item in items if not item.is_begun]
    ended = sorted(
        (it for it in store.items.all() if not it.live and it.role == "work"), key=lambda it: it.ended_at or 0
    )
    recent = [it for it in ended if it.state == IssueState.MERGED and (it.ended_at or 0) > now - RECENT_SECONDS]
    pairs = lookalikes([*recent[-MOST_COMPARED:], *items[:MOST_COMPARED]])
    return Preview(
        order=[
            _entry(it, items[:place][-MOST_COMPARED:])
            for place, it in enumerate(items)
            if it.state == IssueState.QUEUED
        ],
        lookalikes=[Lookalike(it.issue, other.issue, other.title, not other.live) for other, it in pairs if it.live],
        forecast=_forecast(store, ended, len(new)),
        max_day_usd=repository.config.promoter.max_day_usd,
        spent_today=status.spent_today(),
    )


def _as_they_would_go(items: Sequence[IssueRecord]) -> list[IssueRecord]:
    """In rounds: those that can launch now, then those that the first round frees, and last those that nothing will."""
    placed: dict[int | str, IssueRecord] = {item.issue: item for item in items if not _is_held_up(item)}
    while freed := [it for it in items if it.issue not in placed and it.awaits and placed.keys() >= set(it.awaits)]:
        placed |= {item.issue: item for item in freed}
    return [*placed.values(), *(item for item in items if item.issue not in placed)]


def _is_held_up(item: IssueRecord) -> bool:
    return item.state == IssueState.QUEUED and bool(item.reason)


def _entry(item: IssueRecord, ahead: Sequence[IssueRecord]) -> PreviewEntry:
    rivals = (other for other in reversed(ahead) if other.issue not in item.awaits)
    turns = (f"takes turns with #{other.issue} on {shared}" for other in rivals if (shared := shared_with(item, other)))
    return PreviewEntry(item.issue, item.title, item.reason if _is_held_up(item) else "", next(turns, ""))


def _forecast(store: Store, ended: Sequence[IssueRecord], issues: int) -> Forecast | None:
    """Dropped issues count too, as tonight will have some. The range is two standard errors of the sum."""
    whole = [item for item in ended if item.parent is None][-ISSUES_REMEMBERED:]
    bills = (bill_of_issue(store, item.issue) for item in whole)
    costs = [bill.usd for bill in bills if bill.runs and not bill.runs_of_unknown_cost]
    if not costs:
        return None
    mean = statistics.mean(costs)
    spread = statistics.stdev(costs) if len(costs) > 1 else mean / 2
    margin = 2 * spread * (issues + issues**2 / len(costs)) ** 0.5  # of the night itself, and of so short a history
    total = mean * issues
    return Forecast(len(costs), round(total, 2), round(max(0, total - margin), 2), round(total + margin, 2))
