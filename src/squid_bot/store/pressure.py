"""How loaded the host has been. Recent samples are kept as they are, and older ones as a mean for each hour."""

from collections.abc import Sequence
from itertools import groupby
from statistics import fmean

from msgspec import Struct

from squid_bot.clock import DAY, HOUR
from squid_bot.store.database import Database
from squid_bot.store.table import Table

KEEP_SAMPLES = 2 * DAY
KEEP_HOURS = 400 * DAY


class Sample(Struct, frozen=True):
    at: int
    percent: dict[str, float]  # for cpu, memory, io and load; a sensor that the machine lacks is absent


class PressureLog:
    def __init__(self, database: Database) -> None:
        self._transaction = database.transaction
        self._samples = Table(database, "pressure_sample", Sample, key=lambda sample: sample.at)
        self._hours = Table(database, "pressure_hour", Sample, key=lambda sample: sample.at)

    def add(self, sample: Sample) -> None:
        self._samples.put(sample)

    def hourly(self, since: float) -> list[Sample]:
        with self._transaction():  # or an hour that is thinned between the two reads would vanish
            return [*self._hours.since(int(since)), *_by_hour(self._samples.since(int(since)))]

    def thin(self, now: float) -> None:
        with self._transaction():
            old = [sample for sample in self._samples.all() if sample.at < (now - KEEP_SAMPLES) // HOUR * HOUR]
            for hour in _by_hour(old):
                self._hours.put(hour)
            for sample in old:
                self._samples.delete(sample.at)
            for hour in self._hours.all():
                if hour.at < now - KEEP_HOURS:
                    self._hours.delete(hour.at)


def by_signal(samples: Sequence[Sample]) -> dict[str, list[float]]:
    signals = dict.fromkeys(signal for sample in samples for signal in sample.percent)
    return {signal: [it.percent[signal] for it in samples if signal in it.percent] for signal in signals}


def _by_hour(samples: Sequence[Sample]) -> list[Sample]:
    return [
        Sample(start, {signal: round(fmean(values), 2) for signal, values in by_signal(list(group)).items()})
        for start, group in groupby(samples, key=lambda sample: sample.at // HOUR * HOUR)
    ]
