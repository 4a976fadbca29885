"""Reads, writes and joins copies of `metrics.json`."""

import codecs
from typing import Any

import msgspec
from msgspec.structs import replace

from squid_bot.errors import UsageError
from squid_bot.report.model import FORMAT, Day, DayReading, Metrics
from squid_bot.text import one_line

FILES = METRICS, DASHBOARD, WEEKLY = "metrics.json", "dashboard.svg", "report.md"


def decode(content: bytes, where: str, repo: str) -> Metrics:
    """`where` names the file in messages."""
    try:
        raw = msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8))
        metrics = msgspec.convert(_upgraded(raw, where), Metrics)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(
            f"{where} is damaged ({one_line(str(error), 200)}) and was left as it is. "
            "Restore a copy, or move it away to start afresh."
        ) from None
    if metrics.repo and metrics.repo.lower() != repo.lower():
        raise UsageError(
            f"{where} is about {one_line(metrics.repo, 140)}, not {repo}, and was left as it is. "
            "Give each repository its own, or correct `repo` in it after a rename."
        )
    return metrics


def _upgraded(raw: Any, where: str) -> Any:
    match raw:
        case {"format": int(number)} if number > FORMAT:
            raise UsageError(f"{where} was written by a newer squid-bot and was left as it is. Upgrade squid-bot.")
        case {"days": dict(days)}:
            for day in days.values():
                match day:
                    case {"detail": {"reruns": {"by_workflow": dict(tallies)}}}:  # a bare count is accepted too
                        tallies |= {name: {"runs": count} for name, count in tallies.items() if isinstance(count, int)}
    return raw


def encode(metrics: Metrics) -> bytes:
    """Indented for people, except for each day's `reading`, which is long and only for the next report."""
    plain = msgspec.to_builtins(replace(metrics, format=FORMAT, days=dict(sorted(metrics.days.items()))))
    readings = [msgspec.json.encode(day["reading"]) for day in plain["days"].values()]
    for day in plain["days"].values():
        day["reading"] = None
    *parts, last = msgspec.json.format(msgspec.json.encode(plain), indent=1).split(b'"reading": null')
    return b"".join(part + b'"reading": ' + it for part, it in zip(parts, readings, strict=True)) + last + b"\n"


def joined(ours: Metrics, theirs: Metrics) -> Metrics:
    """Each part of each day from whichever read it later, so that neither writer erases the other."""
    newer = max(ours, theirs, key=lambda metrics: metrics.updated.timestamp() if metrics.updated else 0)
    days = theirs.days | ours.days
    days |= {when: _joined_day(ours.days[when], theirs.days[when]) for when in ours.days.keys() & theirs.days.keys()}
    return replace(newer, days=days)


def _joined_day(*days: Day) -> Day:
    merges = max(days, key=lambda day: (day.merged is not None, day.reading.merged_at))
    runs = max(days, key=lambda day: (day.runs is not None, day.reading.runs_at))
    fleet = max(days, key=lambda day: (day.fleet is not None, day.reading.fleet_at))
    times = (merges.reading.merged_at, runs.reading.runs_at, fleet.reading.fleet_at)
    reading = DayReading(*times, runs.reading.fingerprint, runs.reading.sample)
    incomplete = merges.incomplete or runs.incomplete
    return Day(merges.merged, merges.merged_by_class, runs.runs, runs.detail, fleet.fleet, incomplete, reading)
