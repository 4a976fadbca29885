"""Adds what only the box knows. Only numbers and the fleet's own words for causes are taken from the store."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from statistics import fmean

from squid_bot.api.history import RUN_ENDED, Past, Sample, by_signal
from squid_bot.clock import DAY, HOUR
from squid_bot.report.dates import date_of, start_of
from squid_bot.report.model import FleetDay, Metrics


def add_fleet_days(metrics: Metrics, past: Past, window: Sequence[date], now: float) -> None:
    """A day of which this store knows nothing stays as it is, since another machine may have filled it in."""
    since = start_of(window[0])
    events = {
        kind: Counter(date_of(event.at) for event in past.events(kind, since))
        for kind in (RUN_ENDED, "issue-merged", "repair", "reverted")
    }
    worked: dict[date, float] = defaultdict(float)
    for hour, seconds in past.seconds_worked(since, now).items():
        worked[date_of(hour)] += seconds / HOUR
    pressure = defaultdict(list)
    for sample in past.hourly_pressure(since):
        pressure[date_of(sample.at)].append(sample)
    spells = list(_red_spells(past, now))
    for when in window:
        start = start_of(when)
        red = sum(max(0, min(end, start + DAY) - max(begin, start)) for begin, end in spells)
        if red or when in worked or when in pressure or any(when in days for days in events.values()):
            fleet = _scored(past, start, pressure[when])
            fleet.worked_hours, fleet.main_red_hours = round(worked[when], 4), round(red / HOUR, 4)
            fleet.repairs, fleet.reverts = events["repair"][when], events["reverted"][when]
            metrics.day(when).fleet, metrics.day(when).reading.fleet_at = fleet, now


def _scored(past: Past, start: float, pressure: Sequence[Sample]) -> FleetDay:
    card, signals = past.scorecard(start, start + DAY), by_signal(pressure)
    return FleetDay(
        merges=card.merges,
        runs=card.runs,
        agent_hours=round(card.agent_hours, 4),
        idle_hours={cause: round(hours, 4) for cause, hours in card.idle_hours.items()},
        spend_usd=card.spend_usd,
        spend_is_estimated=card.spend_is_estimated,
        runs_of_unknown_cost=card.runs_of_unknown_cost,
        pressure_mean={signal: round(fmean(hours), 2) for signal, hours in signals.items()},
        pressure_worst_hour={signal: max(hours) for signal, hours in signals.items()},
    )


def _red_spells(past: Past, now: float) -> Iterator[tuple[float, float]]:
    recoveries = past.events("main-green")
    yield from ((event.at - (event.data.get("seconds") or 0), event.at) for event in recoveries)
    last_recovery = recoveries[-1].id if recoveries else 0
    if unmended := [event for event in past.events("main-red") if event.id > last_recovery]:
        yield unmended[0].at, now
