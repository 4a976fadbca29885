"""Time, passed in so that tests never sleep through a policy. Instants are seconds since the epoch, so UTC."""

import re
import time

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
_UNITS = {"m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}


class Clock:
    def now(self) -> float:
        return time.time()

    def awake(self) -> float:
        """A counter of seconds that stands still while the machine is suspended."""
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class SleepMeter:
    """How long the machine has been suspended, by the gap that opens between the two clocks."""

    SHORTEST_SECONDS = 10  # less is a clock being corrected

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._gap = clock.now() - clock.awake()

    def slept(self) -> float:
        """Since the last `take`."""
        slept = self._clock.now() - self._clock.awake() - self._gap
        return slept if slept >= self.SHORTEST_SECONDS else 0

    def take(self) -> float:
        slept = self.slept()
        self._gap += slept
        return slept


def local_time(instant: float, pattern: str = "%b %d %H:%M") -> str:
    return time.strftime(pattern, time.localtime(instant))


def duration(seconds: float) -> str:
    """A rough length of time for people: `45 s`, `12 min`, `3 h`, `2 days`."""
    for unit, name in ((DAY, "days"), (HOUR, "h"), (MINUTE, "min")):
        if seconds >= 2 * unit:
            return f"{seconds / unit:.0f} {name}"
    return f"{seconds:.0f} s"


def seconds_in(text: str) -> float:
    """A length of time as people type it."""
    if not (found := re.fullmatch(r"(\d{1,4}(?:\.\d+)?) ?([mhdw])", text.strip().lower())):
        raise ValueError(f"{text!r} is not a time such as 90m, 24h, 7d or 2w")
    return float(found[1]) * _UNITS[found[2]]


def start_of_day(instant: float, days_later: int = 0) -> float:
    """Midnight in this machine's time zone."""
    year, month, day = time.localtime(instant)[:3]
    return time.mktime((year, month, day + days_later, 0, 0, 0, 0, 0, -1))
