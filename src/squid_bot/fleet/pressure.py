"""Records how loaded the box is, once a minute."""

from squid_bot.box.status import read_box
from squid_bot.clock import DAY, MINUTE, Clock
from squid_bot.config.supervisor import HostSettings
from squid_bot.outlook import Outlook
from squid_bot.store.database import Database
from squid_bot.store.pressure import PressureLog, Sample


class PressureSampler:
    def __init__(self, database: Database, settings: HostSettings, clock: Clock) -> None:
        self._log = PressureLog(database)
        self._settings = settings
        self._clock = clock
        self._thinned_at = float("-inf")

    def take_turn(self) -> Outlook:
        now, box = self._clock.now(), read_box(self._settings).readings
        load = 100 * box.load[0] / box.cores if box.load else None
        signals = {"cpu": box.cpu_pressure, "memory": box.memory_pressure, "io": box.io_pressure, "load": load}
        self._log.add(Sample(int(now), {name: round(share, 2) for name, share in signals.items() if share is not None}))
        if now - self._thinned_at >= DAY:
            self._thinned_at = now
            self._log.thin(now)
        return Outlook(wake_at=now + MINUTE)
