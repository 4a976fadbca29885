"""One report, from the earlier metrics to the files."""

from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from msgspec.structs import replace

from squid_bot.api.history import History, OverBudget, Past, Rationed
from squid_bot.errors import Refused, ServiceError, UsageError
from squid_bot.files import write_atomically
from squid_bot.report import archive
from squid_bot.report.archive import DASHBOARD, METRICS, WEEKLY
from squid_bot.report.branch import DashboardBranch
from squid_bot.report.collector import Collector, Track
from squid_bot.report.dates import date_of, days_ending, moment
from squid_bot.report.fleet_days import add_fleet_days
from squid_bot.report.model import Metrics
from squid_bot.report.weekly import DAYS_NEEDED, weekly_report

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
        self._refuse_to_overwrite(DASHBOARD, *[WEEKLY] * self._weekly)
        branch, overview = self._request.branch, self._history.overview()
        if branch and branch.name == overview.default_branch:
            raise UsageError(f"{branch.name} is the default branch; publish to one of its own, such as dashboard")
        metrics = self._earlier()
        self._apply_request(metrics)
        metrics.updated, metrics.open_prs = moment(self._now), overview.open_prs
        add_fleet_days(metrics, self._past, self._window, self._now)
        try:
            cut_short = self._collect(metrics, track)
        finally:  # whatever stopped it, the next report goes on from here
            self._write(METRICS, archive.encode(metrics))
        files = branch.publish(metrics, self._files) if branch else self._files(metrics)
        paths = [self._write(name, content) for name, content in files.items()]
        return Report(metrics, self._window[-1], paths, cut_short)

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
        from squid_bot.report.dashboard.page import draw  # matplotlib is optional, and slow to import

        files = {METRICS: archive.encode(metrics), DASHBOARD: draw(metrics, self._window[-self._request.days :])}
        return files | ({WEEKLY: weekly_report(metrics, self._window[-1]).encode()} if self._weekly else {})

    def _write(self, name: str, content: bytes) -> Path:
        path = self._request.out / name
        write_atomically(path, content)
        path.chmod(0o644)  # it is meant to be served
        return path
