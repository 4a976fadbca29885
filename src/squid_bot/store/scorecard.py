"""What the fleet delivered and spent in a span of time."""

from collections import Counter
from typing import Any

from msgspec import Struct

from squid_bot.clock import HOUR
from squid_bot.store.ledger import Event
from squid_bot.store.store import Store

RUN_ENDED = "run-ended"  # the ledger's event; its data has agent, task, outcome, seconds, usd, budget, estimated, level


class HostScore(Struct, frozen=True):
    runs: int
    agent_hours: float
    spend_usd: float
    runs_of_unknown_cost: int


class Scorecard(Struct, frozen=True):
    since: float
    until: float
    merges: int
    runs: int
    outcomes: dict[str, int]
    levels: dict[str, int]  # of verification, as the runs' handoffs claim them
    spend_usd: float
    spend_is_estimated: bool
    runs_of_unknown_cost: int
    usd_per_merge: float | None
    agent_hours: float
    slot_use: float | None  # the share of the workers' time in which they ran, 0 to 1
    idle_hours: dict[str, float]  # worker-hours by cause, the largest first
    hosts: dict[str, HostScore]  # empty on one machine
    verdicts: dict[str, int]  # of the merges' evidence


def charge_of(run: dict[str, Any]) -> float:
    """Against the day's cap. Where its cost is unknown, that is all it could have spent."""
    return float(run["usd"] if run["usd"] is not None else run.get("budget") or 0)


def spent_since(store: Store, since: float) -> float:
    return sum((charge_of(event.data) for event in store.ledger.of_kind(RUN_ENDED, since)), 0.0)


def scorecard(store: Store, since: float, until: float) -> Scorecard:
    runs = [event.data for event in _events(store, RUN_ENDED, since, until)]
    merged = _events(store, "issue-merged", since, until)
    merges, receipts = len(merged), (store.receipts.on(str(event.number)) for event in merged)
    spend = sum(run["usd"] or 0 for run in runs)
    hours = store.timesheet.between(since // HOUR * HOUR, until)
    worked = sum(hour.worked for hour in hours)
    idle = sum((Counter(hour.idle) for hour in hours), Counter[str]())
    return Scorecard(
        since=since,
        until=until,
        merges=merges,
        runs=len(runs),
        outcomes=dict(Counter(run["outcome"] for run in runs)),
        levels=dict(Counter(run["level"] for run in runs if run["level"])),
        spend_usd=round(spend, 4),
        spend_is_estimated=any(run["estimated"] for run in runs),
        runs_of_unknown_cost=sum(run["usd"] is None for run in runs),
        usd_per_merge=round(spend / merges, 4) if merges else None,
        agent_hours=sum(run["seconds"] for run in runs) / HOUR,
        slot_use=worked / (worked + idle.total()) if worked or idle else None,
        idle_hours={cause: seconds / HOUR for cause, seconds in idle.most_common()},
        verdicts=dict(Counter(str(found[-1].verdict) if found else "unproven" for found in receipts)),
        hosts={host: _score_of(host, runs) for host in sorted({run["host"] for run in runs if run.get("host")})},
    )


def _score_of(host: str, runs: list[dict[str, Any]]) -> HostScore:
    own = [run for run in runs if run.get("host") == host]
    hours, spend = sum(run["seconds"] for run in own) / HOUR, sum(run["usd"] or 0 for run in own)
    return HostScore(len(own), hours, round(spend, 4), sum(run["usd"] is None for run in own))


def _events(store: Store, kind: str, since: float, until: float) -> list[Event]:
    return [event for event in store.ledger.of_kind(kind, since) if event.at < until]
