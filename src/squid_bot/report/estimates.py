"""From a sample of runs to figures for all of them, each with its 95% interval. With every run, they are exact."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from squid_bot.report.model import Detail, Measured, Reruns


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
