"""The loop in `up` that records how loaded the host is."""

from collections.abc import Callable

from squid_bot.box.status import BoxStatus
from squid_bot.clock import DAY, MINUTE, Clock
from squid_bot.outlook import Outlook
from squid_bot.store.database import Database
from squid_bot.store.pressure import PressureLog, Sample


class PressureSampler:
    """It never asks to be woken: a pass costs requests, and even an idle fleet makes several passes an hour."""

    name = "pressure"

    def __init__(self, database: Database, read_box: Callable[[], BoxStatus], clock: Clock) -> None:
        self._log = PressureLog(database)
        self._read_box = read_box
        self._clock = clock
        self._sampled_at = self._thinned_at = float("-inf")

    def tick(self) -> Outlook:
        now, awake = self._clock.now(), self._clock.awake()
        if awake - self._sampled_at >= MINUTE:
            self._sampled_at = awake
            self._log.add(Sample(int(now), self._read()))
        if awake - self._thinned_at >= DAY:
            self._thinned_at = awake
            self._log.thin(now)
        return Outlook()

    def _read(self) -> dict[str, float]:
        now = self._read_box().readings
        load = 100 * now.load[0] / now.cores if now.load else None
        signals = {"cpu": now.cpu_pressure, "memory": now.memory_pressure, "io": now.io_pressure, "load": load}
        return {signal: round(percent, 2) for signal, percent in signals.items() if percent is not None}
