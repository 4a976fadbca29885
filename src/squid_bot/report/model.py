"""The contents of `metrics.json`. None means not known. Every added field needs a default, so that old files open.

Reports count in UTC days, so that the box and the action agree.
"""

from datetime import date, datetime, timedelta, timezone
from typing import Annotated

from msgspec import Meta, Struct, field

FORMAT = 1
Count = Annotated[int, Meta(ge=0, le=10**12)]
Amount = Annotated[float, Meta(ge=0, le=10**15)]


class Prefixes(Struct, frozen=True):
    """Of the branches that tell where a pull request came from."""

    bot: tuple[str, ...] = ("squid/",)
    agent: tuple[str, ...] = ("claude/", "codex/", "copilot/", "cursor/", "devin/")


class Origins(Struct):
    bot: Count = 0
    agent: Count = 0
    automation: Count = 0
    other: Count = 0


class RunCounts(Struct):
    total: Count = 0
    success: Count = 0
    failure: Count = 0
    cancelled: Count = 0
    skipped: Count = 0
    unfinished: Count = 0


class Tally(Struct):
    """Of runs that had more than one attempt."""

    runs: Count = 0
    passed: Count = 0
    failed_again: Count = 0


class Reruns(Tally):
    by_workflow: dict[str, Tally] = field(default_factory=dict)
    delay_min: Amount = 0  # from each such run's creation to the start of its last attempt


class Measured(Struct, array_like=True):
    """A run whose jobs were read."""

    id: int
    attempt: int
    workflow: str
    lasted_min: Amount
    runner_min: Amount
    waits: list[Amount]  # of each job, in seconds
    chance: Annotated[float, Meta(ge=0, le=1)] = 0  # of being in the day's sample; 0 when it is not


class Detail(Struct):
    wait_median: Amount | None = None  # seconds
    wait_p90: Amount | None = None
    runner_min_est: Amount | None = None
    queue_min_est: Amount | None = None  # the longest wait in each run, added up
    sampled: bool = False
    intervals: dict[str, tuple[Amount, Amount]] = field(default_factory=dict)  # 95%, of the above, when sampled
    reruns: Reruns = field(default_factory=Reruns)


class FleetDay(Struct):
    """What only the box knows."""

    merges: Count = 0
    runs: Count = 0
    agent_hours: Amount = 0
    worked_hours: Amount = 0  # by the timesheet, so that with `idle_hours` it adds up to the time that there was
    idle_hours: dict[str, Amount] = field(default_factory=dict)
    spend_usd: Amount = 0
    spend_is_estimated: bool = False
    runs_of_unknown_cost: Count = 0
    main_red_hours: Amount = 0
    repairs: Count = 0
    reverts: Count = 0
    pressure_mean: dict[str, Amount] = field(default_factory=dict)  # percent, by signal
    pressure_worst_hour: dict[str, Amount] = field(default_factory=dict)


class DayReading(Struct):
    """When each part of a day was read, and what spares the next report from reading it again."""

    merged_at: float = 0
    runs_at: float = 0
    fleet_at: float = 0
    fingerprint: int | None = None  # of the runs that the estimates are about; None while they are owed
    sample: list[Measured] = field(default_factory=list)


class Day(Struct):
    merged: Count | None = None
    merged_by_class: Origins = field(default_factory=Origins)
    runs: RunCounts | None = None
    detail: Detail | None = None
    fleet: FleetDay | None = None
    incomplete: bool = False  # it was read before it ended
    reading: DayReading = field(default_factory=DayReading)


class Metrics(Struct, kw_only=True):
    format: int = FORMAT
    repo: str = ""
    title: str = ""
    updated: datetime | None = None
    open_prs: Count | None = None
    prefixes: Prefixes = Prefixes()
    days: dict[date, Day]

    def day(self, when: date) -> Day:
        """Adds it if it is new."""
        return self.days.setdefault(when, Day())


def moment(instant: float) -> datetime:
    return datetime.fromtimestamp(int(instant), timezone.utc)


def date_of(instant: float) -> date:
    return moment(instant).date()


def start_of(day: date) -> float:
    return datetime(day.year, day.month, day.day, tzinfo=timezone.utc).timestamp()


def days_ending(last: date, count: int) -> list[date]:
    """Oldest first."""
    return [last - timedelta(back) for back in reversed(range(count))]


def short(day: date) -> str:
    return f"{day:%b} {day.day}"
