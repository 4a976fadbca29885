"""One report, from the earlier metrics to the files."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean

from msgspec.structs import replace

from squid_bot.api.history import RUN_ENDED, History, OverBudget, Past, Rationed, Sample, by_signal
from squid_bot.clock import DAY, HOUR
from squid_bot.errors import Refused, ServiceError, UsageError
from squid_bot.files import write_atomically
from squid_bot.report import archive
from squid_bot.report.archive import DASHBOARD, METRICS, WEEKLY, DashboardBranch
from squid_bot.report.collector import Collector, Track
from squid_bot.report.model import FleetDay, Metrics, date_of, days_ending, moment, start_of
from squid_bot.report.summaries import DAYS_NEEDED, weekly_report

# How a file shows that an earlier report wrote it. metrics.json is known by being read.
_OUR_MARKS = {DASHBOARD: b"<dc:title>Dashboard of ", WEEKLY: b"\n**The limit that cost most:**"}


@dataclass(frozen=True)
class Request:
    repo: str
    out: Path
    days: int = 30
    weekly: bool = False
    title: str | None = None  # None keeps the earlier one
    prefixes: dict[str, tuple[str, ...]] = field(default_factory=dict)  # those to change
    branch: DashboardBranch | None = None  # to publish to


@dataclass(frozen=True)
class Report:
    metrics: Metrics
    today: date
    paths: list[Path]
    cut_short: ServiceError | None  # by a limit on requests


class Reporter:
    def __init__(self, request: Request, history: History, past: Past, now: float) -> None:
        self._request = request
        self._history = history
        self._past = past
        self._now = now
        self._weekly = request.weekly or request.branch is not None

    def run(self, track: Track = lambda days, _: days) -> Report:
        if find_spec("matplotlib") is None:
            raise UsageError("the dashboard is drawn with matplotlib; install squid-bot with its `report` extra")
        self._refuse_to_overwrite(DASHBOARD, *([WEEKLY] if self._weekly else []))
        branch = self._request.branch
        metrics, cut_short = self.measure(track)
        files = branch.publish(metrics, self._files) if branch else self._files(metrics)
        paths = [self._write(name, content) for name, content in files.items()]
        return Report(metrics, self._window[-1], paths, cut_short)

    def measure(self, track: Track = lambda days, _: days) -> tuple[Metrics, ServiceError | None]:
        """Brings metrics.json up to date. Also returns the limit on requests that cut it short, if one did."""
        branch, overview = self._request.branch, self._history.overview()
        if branch and branch.name == overview.default_branch:
            raise UsageError(f"{branch.name} is the default branch; publish to one of its own, such as dashboard")
        metrics = self._earlier()
        self._apply_request(metrics)
        metrics.updated, metrics.open_prs = moment(self._now), overview.open_prs
        add_fleet_days(metrics, self._past, self._window, self._now)
        try:
            return metrics, self._collect(metrics, track)
        finally:  # whatever stopped it, the next report goes on from here
            self._write(METRICS, archive.encode(metrics))

    def _refuse_to_overwrite(self, *names: str) -> None:
        for path in (self._request.out / name for name in names):
            if path.exists() and _OUR_MARKS[path.name] not in path.read_bytes():
                raise Refused(f"{path} was not written by a report, and was left as it is; move it, or change --out")

    @cached_property
    def _window(self) -> list[date]:
        return days_ending(date_of(self._now), max(self._request.days, DAYS_NEEDED if self._weekly else 0))

    def _earlier(self) -> Metrics:
        request, path = self._request, self._request.out / METRICS
        request.out.mkdir(parents=True, exist_ok=True)
        metrics = archive.decode(path.read_bytes(), str(path), request.repo) if path.exists() else Metrics(days={})
        published = request.branch.read() if request.branch else None
        return archive.joined(published, metrics) if published else metrics

    def _apply_request(self, metrics: Metrics) -> None:
        request = self._request
        metrics.repo, metrics.title = request.repo, metrics.title if request.title is None else request.title
        if (prefixes := replace(metrics.prefixes, **request.prefixes)) != metrics.prefixes:
            metrics.prefixes = prefixes
            for day in metrics.days.values():
                day.reading.merged_at = 0

    def _collect(self, metrics: Metrics, track: Track) -> ServiceError | None:
        try:
            Collector(self._history, metrics, self._now, track).collect(self._window)
        except ServiceError as error:
            if isinstance(error, OverBudget | Rationed) or error.retry_at:
                return error
            raise
        return None

    def _files(self, metrics: Metrics) -> dict[str, bytes]:
        from squid_bot.report.dashboard import draw  # matplotlib is optional, and slow to import

        files = {METRICS: archive.encode(metrics), DASHBOARD: draw(metrics, self._window[-self._request.days :])}
        return files | ({WEEKLY: weekly_report(metrics, self._window[-1]).encode()} if self._weekly else {})

    def _write(self, name: str, content: bytes) -> Path:
        path = self._request.out / name
        write_atomically(path, content)
        path.chmod(0o644)  # it is meant to be served
        return path


def add_fleet_days(metrics: Metrics, past: Past, window: Sequence[date], now: float) -> None:
    """Adds what only the box knows. Only numbers and the fleet's own words for causes are taken from the store.

    A day of which this store knows nothing stays as it is, since another machine may have filled it in.
    """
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
