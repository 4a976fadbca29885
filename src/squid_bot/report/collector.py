"""Brings the metrics up to date from a forge's history, the most useful requests first.

The metrics are changed in place, and are sound after each request, so whatever stops a pass loses nothing.
"""

import hashlib
import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from statistics import fmean

from msgspec.structs import replace

from squid_bot.api.history import Check, History, MergedPull, PastRun
from squid_bot.clock import DAY, MINUTE
from squid_bot.errors import NotFound
from squid_bot.report.figures import detail_of
from squid_bot.report.model import (
    Day,
    Detail,
    Measured,
    Metrics,
    Origins,
    Prefixes,
    Reruns,
    RunCounts,
    Tally,
    date_of,
    start_of,
)

Track = Callable[[Sequence[date], str], Iterable[date]]  # shows progress through the days of a stage

SETTLES_AFTER = DAY  # from a day's end; most reruns have happened by then
RERUN_LIMIT = 31 * DAY  # GitHub allows none later
SAMPLE_SIZE = 24  # runs a day, and one in every `RUNS_FOR_EACH_SAMPLED` on a busier day
RUNS_FOR_EACH_SAMPLED = 25
LEAST_SAMPLE = 9
SMALL_DAY = 60  # runs; it is measured whole when requests are to spare
REFRESH_REQUESTS = 50  # a refresh does no optional work beyond this

FAILED = ("failure", "timed_out", "startup_failure")

LEAST_BY_LUCK = 4  # only runs that might not have been drawn say anything of those that were not
FLOOR = 0.25  # of the mean cost, added to each run's weight: short runs wait in the queue too


class Collector:
    def __init__(self, history: History, metrics: Metrics, now: float, track: Track = lambda days, _: days) -> None:
        self._history = history
        self._metrics = metrics
        self._now = now
        self._track = track
        self._listed: dict[date, list[PastRun]] = {}

    def collect(self, window: Sequence[date]) -> None:
        newest_first = sorted(window, reverse=True)
        due = [when for when in newest_first if self._is_due(when)]
        backfilling = sum(self._day(when).reading.fingerprint is None for when in due) > 2
        self._count_merges(window)
        # Counting comes first because it is cheap. Days that only lack estimates wait for their turn to be measured.
        for when in self._track([when for when in due if not self._settled(when)], "Counting runs"):
            self._count_runs(when)
        for when in self._track(due, "Measuring jobs"):
            self._bring_up_to_date(when)
        self._use_spare_requests(newest_first, math.inf if backfilling else REFRESH_REQUESTS)
        self._drop_old_samples()

    def _day(self, when: date) -> Day:
        return self._metrics.day(when)

    def _settled(self, when: date) -> bool:
        return self._day(when).reading.runs_at >= start_of(when) + DAY + SETTLES_AFTER

    def _is_due(self, when: date) -> bool:
        return not self._settled(when) or self._day(when).reading.fingerprint is None

    def _count_merges(self, window: Sequence[date]) -> None:
        due = [when for when in window if self._day(when).reading.merged_at < start_of(when) + DAY + SETTLES_AFTER]
        merged = defaultdict(list)
        for pull in self._history.merged(start_of(min(due))) if due else ():
            merged[date_of(pull.merged_at)].append(pull)
        for when in due:
            day = self._day(when)
            day.merged, day.merged_by_class = len(merged[when]), count_origins(merged[when], self._metrics.prefixes)
            day.reading.merged_at = self._now

    def _count_runs(self, when: date) -> None:
        day, start = self._day(when), start_of(when)
        runs = self._history.runs(start, start + DAY)
        # GitHub deletes old runs. What was counted of a whole day beforehand is then the better record.
        if day.runs and len(runs) < day.runs.total and not day.incomplete:
            day.reading.runs_at, day.reading.fingerprint = self._now, day.reading.fingerprint or 0
            return
        self._listed[when] = runs
        day.runs, day.detail = count_runs(runs), replace(day.detail or Detail(), reruns=count_reruns(runs))
        day.reading.runs_at, day.incomplete = self._now, self._now < start + DAY
        if day.reading.fingerprint != fingerprint(runs):
            day.reading.fingerprint = None

    def _bring_up_to_date(self, when: date) -> None:
        if self._day(when).reading.runs_at != self._now or (when not in self._listed and self._is_due(when)):
            self._count_runs(when)
        if self._day(when).reading.fingerprint is None:
            self._measure(when, self._sample_size(when))

    def _sample_size(self, when: date) -> int:
        runs = len(self._listed[when])
        if self._history.requests is None:
            return runs
        elapsed = min(1, (self._now - start_of(when)) / DAY)  # today's sample grows with the day
        return max(LEAST_SAMPLE, round(SAMPLE_SIZE * elapsed), runs // RUNS_FOR_EACH_SAMPLED)

    def _measure(self, when: date, size: int) -> None:
        day, runs = self._day(when), {run.id: run for run in self._costly(when)}
        if len(self._unmeasured(when)) <= 2:  # so a day that was measured whole stays exact after a rerun
            size = max(size, len(runs))
        others = (run for other, it in self._metrics.days.items() if other != when for run in it.reading.sample)
        widths = widths_of(others)
        pilots = pilot_runs(list(runs.values()), widths, size // 3)
        widths |= widths_of([self._measured(day, run) for run in pilots])
        costs = expected_costs(runs.values(), widths)
        chances = dict.fromkeys((run.id for run in pilots), 1.0)
        chances |= draw_sample({run: cost for run, cost in costs.items() if run not in chances}, size - len(pilots))
        sample = [self._measured(day, runs[run]) for run in chances]
        for measured in day.reading.sample:
            measured.chance = chances.get(measured.id, 0)
        day.detail = detail_of(sample, costs, count_reruns(self._listed[when]))
        day.reading.fingerprint = fingerprint(self._listed[when])

    def _costly(self, when: date) -> list[PastRun]:
        return [run for run in self._listed[when] if run.conclusion not in (None, "skipped")]

    def _unmeasured(self, when: date) -> list[PastRun]:
        known = {(run.id, run.attempt) for run in self._day(when).reading.sample}
        return [run for run in self._costly(when) if (run.id, run.attempt) not in known]

    def _measured(self, day: Day, run: PastRun) -> Measured:
        sample = day.reading.sample
        if known := next((it for it in sample if (it.id, it.attempt) == (run.id, run.attempt)), None):
            return known
        try:
            measured = measurement(run, self._history.jobs(run.id))
        except NotFound:  # deleted since it was listed
            measured = measurement(run, [])
        sample[:] = [*(it for it in sample if it.id != run.id), measured]
        return measured

    def _use_spare_requests(self, window: Sequence[date], allowance: float) -> None:
        """Makes small days exact, and reads settled days again in turn, since a late rerun changes its run's day."""
        for when in self._track(list(self._listed), "Completing small days"):
            self._complete(when, allowance)
        changeable = [when for when in window if self._now - start_of(when) < RERUN_LIMIT]
        for when in sorted(changeable, key=lambda when: self._day(when).reading.runs_at):
            day = self._day(when)
            pages = (day.runs.total if day.runs else 0) // 100 + 1
            if day.reading.runs_at < self._now and self._affords(pages + LEAST_SAMPLE, allowance):
                self._bring_up_to_date(when)
                self._complete(when, allowance)

    def _complete(self, when: date, allowance: float) -> None:
        owed = len(self._unmeasured(when)) if when in self._listed else 0
        if owed and len(self._listed[when]) <= SMALL_DAY and self._affords(owed, allowance):
            self._measure(when, SMALL_DAY)

    def _affords(self, requests: int, allowance: float) -> bool:
        return self._history.requests is None or self._history.requests + requests <= allowance

    def _drop_old_samples(self) -> None:
        for when, day in self._metrics.days.items():
            if self._now - start_of(when) > RERUN_LIMIT + DAY:
                day.reading.sample = []


def origin_of(pull: MergedPull, prefixes: Prefixes) -> str:
    if pull.branch.startswith(prefixes.bot) and not pull.fork:
        return "bot"
    if pull.branch.startswith(prefixes.agent):
        return "agent"
    return "automation" if pull.by_bot else "other"


def count_origins(pulls: Iterable[MergedPull], prefixes: Prefixes) -> Origins:
    return Origins(**Counter(origin_of(pull, prefixes) for pull in pulls))


def count_runs(runs: Sequence[PastRun]) -> RunCounts:
    ended = Counter(run.conclusion for run in runs)
    failures = sum(ended[word] for word in FAILED)
    return RunCounts(len(runs), ended["success"], failures, ended["cancelled"], ended["skipped"], ended[None])


def count_reruns(runs: Sequence[PastRun]) -> Reruns:
    repeated = [run for run in runs if run.attempt > 1]
    workflows = sorted({run.workflow for run in repeated})
    by_workflow = {name: _tally([run for run in repeated if run.workflow == name]) for name in workflows}
    delay = sum(max(0, run.started_at - run.created_at) for run in repeated) / MINUTE
    whole = _tally(repeated)
    return Reruns(whole.runs, whole.passed, whole.failed_again, by_workflow, round(delay, 2))


def _tally(runs: Sequence[PastRun]) -> Tally:
    counts = count_runs(runs)
    return Tally(counts.total, counts.success, counts.failure)


def fingerprint(runs: Sequence[PastRun]) -> int:
    return zlib.crc32(repr(sorted((run.id, run.attempt, run.conclusion or "") for run in runs)).encode())


def lasted_min(run: PastRun) -> float:
    """The list gives only the last attempt's length."""
    return max(1, run.ended_at - run.started_at) * run.attempt / MINUTE


def measurement(run: PastRun, jobs: Iterable[Check]) -> Measured:
    seconds, waits = 0.0, []
    for job in jobs:
        if job.state != "skipped" and job.started_at is not None and job.completed_at is not None:
            seconds += max(0, job.completed_at - job.started_at)
            if job.created_at is not None and job.created_at <= job.started_at:
                waits.append(round(job.started_at - job.created_at, 1))
    return Measured(run.id, run.attempt, run.workflow, round(lasted_min(run), 3), round(seconds / MINUTE, 4), waits)


def widths_of(measured: Iterable[Measured]) -> dict[str, float]:
    """For each workflow, the runners that it keeps busy: about 1 for a linter, and 20 for a matrix of 20."""
    groups: dict[str, list[Measured]] = defaultdict(list)
    for run in measured:
        if run.runner_min and run.lasted_min:
            groups[run.workflow].append(run)
    return {name: sum(r.runner_min for r in runs) / sum(r.lasted_min for r in runs) for name, runs in groups.items()}


def pilot_runs(runs: Sequence[PastRun], widths: Mapping[str, float], most: int) -> list[PastRun]:
    """The longest run of each workflow whose width is not yet known, the busiest workflows first."""
    unknown: dict[str, list[PastRun]] = defaultdict(list)
    for run in runs:
        if run.workflow not in widths:
            unknown[run.workflow].append(run)
    busiest = sorted(unknown.values(), key=lambda group: sum(map(lasted_min, group)), reverse=True)
    return [max(group, key=lasted_min) for group in busiest[:most]]


def expected_costs(runs: Iterable[PastRun], widths: Mapping[str, float]) -> dict[int, float]:
    usual = fmean(widths.values()) if widths else 1
    return {run.id: lasted_min(run) * widths.get(run.workflow, usual) for run in runs}


def draw_sample(costs: Mapping[int, float], size: int) -> dict[int, float]:
    """The ids of `size` runs or a few more, each with the chance that it had. Each costs a request to measure.

    Cost is heavy-tailed, so this is priority sampling: a run's chance grows with its expected cost, and the dearest are
    certain. A run's luck comes from its id, so a later report draws mostly the same runs and need not read them again.
    """
    if len(costs) <= size:
        return dict.fromkeys(costs, 1.0)
    floor = FLOOR * fmean(costs.values())
    ranked = sorted((((cost + floor) / _luck(run), run) for run, cost in costs.items()), reverse=True)
    threshold = ranked[size][0]
    chances = {run: min(1.0, (costs[run] + floor) / threshold) for _, run in ranked[:size]}
    return chances if sum(chance < 1 for chance in chances.values()) >= LEAST_BY_LUCK else draw_sample(costs, size + 1)


def _luck(run_id: int) -> float:
    """Uniform above 0 and up to 1."""
    return (int.from_bytes(hashlib.sha256(str(run_id).encode()).digest()[:6], "big") + 1) / 2**48
