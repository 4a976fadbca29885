"""The figures of a run of days. From a sample of runs each has its 95% interval; with every run, they are exact."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from itertools import accumulate
from typing import NamedTuple

from squid_bot.report.model import Day, Detail, Measured, Metrics, Reruns, Tally


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def exact(self) -> bool:
        return self.low == self.high

    def times(self, factor: float) -> "Estimate":
        return Estimate(*(figure * factor for figure in self))


def estimate_in(detail: Detail | None, name: str) -> Estimate | None:
    if detail is None or (value := getattr(detail, name)) is None:
        return None
    return Estimate(value, *detail.intervals.get(name, (value, value)))


def added(parts: Sequence[Estimate]) -> Estimate:
    """Days are sampled independently, so their errors add as squares."""
    value = sum(part.value for part in parts)
    below = math.hypot(*(part.value - part.low for part in parts))
    return Estimate(value, value - below, value + math.hypot(*(part.high - part.value for part in parts)))


def detail_of(sample: Sequence[Measured], costs: Mapping[int, float], reruns: Reruns) -> Detail:
    """`costs` holds the expected cost of each of the day's runs, in the sample or not."""
    figures = {
        "wait_median": wait_quantile(sample, 0.5),
        "wait_p90": wait_quantile(sample, 0.9),
        "runner_min_est": _total(sample, [run.runner_min for run in sample], costs),
        "queue_min_est": _total(sample, [max(run.waits, default=0) / 60 for run in sample], dict.fromkeys(costs, 1)),
    }
    detail = Detail(sampled=len(sample) < len(costs), reruns=reruns)
    for name, figure in figures.items():
        if figure:
            setattr(detail, name, round(figure.value, 2))
            if detail.sampled:
                detail.intervals[name] = (round(figure.low, 2), round(figure.high, 2))
    return detail


def _total(sample: Sequence[Measured], values: Sequence[float], guides: Mapping[int, float]) -> Estimate:
    """What was measured, plus the other runs' guides, scaled by how the sample's values compare with its guides."""
    known = sum(values)
    rest = sum(guides[run] for run in guides.keys() - {run.id for run in sample})
    if not rest:
        return Estimate(known, known, known)
    odds = [1 / run.chance - 1 for run in sample]  # how many unmeasured runs each stands for
    stood_for = sum(odd * guides[run.id] for odd, run in zip(odds, sample, strict=True))
    ratio = sum(odd * value for odd, value in zip(odds, values, strict=True)) / stood_for
    errors = [value - ratio * guides[run.id] for run, value in zip(sample, values, strict=True)]
    margin, unseen = _margin(sample, errors) * max(1, rest / stood_for), ratio * rest
    # Costs are skewed, so the truth is more often far above than far below. The term is that of a log scale.
    skew = margin**2 / (2 * unseen) if unseen else 0
    return Estimate(known + unseen, known + max(0, unseen - margin), known + unseen + margin + skew)


def wait_quantile(sample: Sequence[Measured], share: float) -> Estimate | None:
    """Of the jobs' waits. The interval is Woodruff's, and takes the jobs of one run to wait alike.

    Their real likeness could narrow it, but too few runs lie beyond a p90 to measure that.
    """
    waits = sorted((wait, 1 / run.chance) for run in sample for wait in run.waits)
    if not waits:
        return None
    reached = list(accumulate(weight for _, weight in waits))

    def at(level: float) -> float:
        return waits[min(len(waits) - 1, bisect_left(reached, level * reached[-1] - 1e-9))][0]

    errors = (math.sqrt(share * (1 - share)) * len(run.waits) for run in sample)
    margin = _margin(sample, errors) / reached[-1]
    return Estimate(at(share), at(share - margin), at(share + margin))


def _margin(sample: Sequence[Measured], errors: Iterable[float]) -> float:
    variance = sum((1 - run.chance) * (error / run.chance) ** 2 for run, error in zip(sample, errors, strict=True))
    freedom = max(1, sum(run.chance < 1 for run in sample) - 1)
    student = 1.96 + 2.37 / freedom + 2.82 / freedom**2  # t at 97.5%, by its series
    return student * math.sqrt(variance * (freedom + 1) / freedom)


class Span:
    def __init__(self, metrics: Metrics, dates: Sequence[date]) -> None:
        self.dates = dates
        self.days = [metrics.days.get(when) or Day() for when in dates]
        self.fleet = [day.fleet for day in self.days if day.fleet]
        self._reruns = [day.detail.reruns for day in self.days if day.detail]

    @property
    def unread(self) -> int:
        """The days that lack counts."""
        return sum(day.merged is None or day.runs is None for day in self.days)

    @property
    def unmeasured(self) -> int:
        return sum(estimate_in(day.detail, "runner_min_est") is None for day in self.days)

    @property
    def sampled(self) -> bool:
        return any(day.detail.sampled for day in self.days if day.detail)

    @property
    def merged(self) -> int:
        return sum(day.merged or 0 for day in self.days)

    @property
    def merged_by_fleet(self) -> int:
        return sum(day.merged_by_class.bot for day in self.days)

    @property
    def runs(self) -> int:
        return sum(day.runs.total for day in self.days if day.runs)

    @property
    def pass_rate(self) -> float | None:
        """Of the runs that passed or failed."""
        counts = [day.runs for day in self.days if day.runs]
        return _ratio(sum(runs.success for runs in counts), sum(runs.success + runs.failure for runs in counts))

    @property
    def reruns(self) -> Tally:
        return _sum_of(self._reruns)

    @property
    def reruns_by_workflow(self) -> dict[str, Tally]:
        """The most first."""
        names = sorted({name for reruns in self._reruns for name in reruns.by_workflow})
        tallies = {name: _sum_of([it.by_workflow.get(name, Tally()) for it in self._reruns]) for name in names}
        return dict(sorted(tallies.items(), key=lambda item: -item[1].runs))

    @property
    def rerun_delay_min(self) -> float:
        return sum(reruns.delay_min for reruns in self._reruns)

    def wait(self, share: float) -> Estimate | None:
        return wait_quantile([run for day in self.days for run in day.reading.sample if run.chance], share)

    def total(self, name: str) -> Estimate | None:
        """Of one of the detail's figures, over the days that have it."""
        parts = [part for day in self.days if (part := estimate_in(day.detail, name))]
        return added(parts) if parts else None

    @property
    def minutes_per_merge(self) -> Estimate | None:
        merges = sum(day.merged or 0 for day in self.days if estimate_in(day.detail, "runner_min_est"))
        minutes = self.total("runner_min_est")
        return minutes.times(1 / merges) if minutes and merges else None

    def fleet_total(self, name: str) -> float | None:
        return float(sum(getattr(day, name) for day in self.fleet)) if self.fleet else None

    @property
    def idle_hours(self) -> dict[str, float]:
        """By cause, the largest first."""
        return dict(sum((Counter(day.idle_hours) for day in self.fleet), Counter[str]()).most_common())

    @property
    def slot_use(self) -> float | None:
        worked = self.fleet_total("worked_hours") or 0
        return _ratio(worked, worked + sum(self.idle_hours.values()))

    @property
    def spend(self) -> float | None:
        """Unknown when there were runs, and none said what it cost."""
        runs = self.fleet_total("runs")
        return None if runs and runs == self.fleet_total("runs_of_unknown_cost") else self.fleet_total("spend_usd")

    @property
    def usd_per_merge(self) -> float | None:
        """Unknown when no run said what it cost."""
        priced = any(day.runs > day.runs_of_unknown_cost for day in self.fleet)
        return _ratio(self.fleet_total("spend_usd") or 0, self.fleet_total("merges") or 0) if priced else None

    @property
    def spend_caveat(self) -> str:
        if any(day.runs_of_unknown_cost for day in self.fleet):
            return "some runs gave no cost"
        return "partly from token counts" if any(day.spend_is_estimated for day in self.fleet) else ""


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _sum_of(tallies: Sequence[Tally]) -> Tally:
    return Tally(*(sum(getattr(tally, name) for tally in tallies) for name in Tally.__struct_fields__))
