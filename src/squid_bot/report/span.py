"""The figures of a run of days."""

from collections import Counter
from collections.abc import Sequence
from datetime import date

from squid_bot.report.estimates import Estimate, added, estimate_in, wait_quantile
from squid_bot.report.model import Day, Metrics, Tally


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
