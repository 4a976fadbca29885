"""Reads when a usage limit ends from the words in which agent programs say it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from squid_bot.clock import DAY, HOUR, MINUTE

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_EPOCH = re.compile(r"\|(\d{10})\b")
_AFTER = re.compile(
    r"(?:again in|resets? (?:after|in)) ((?:[\d.]{1,9} ?[dhms][a-z]{0,6}[ ,]{0,2}){1,4})", re.IGNORECASE
)
_ON_THE_CLOCK = re.compile(
    r"(?:resets?|again)(?: at)? "
    r"(?:(?P<month>[a-z]{3})[a-z]{0,6} (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?:(?P<year>\d{4}),? )?)?"
    r"(?:at )?(?P<hour>\d\d?)(?::(?P<minute>\d\d))?\s?(?P<half>[ap])m\b(?: \((?P<zone>[\w/+-]{1,40})\))?",
    re.IGNORECASE,
)
_CYCLE_END = re.compile(r"ends on (\d\d?)/(\d\d?)/(\d{4})")


def reset_instant(text: str, now: float) -> float | None:
    """A time with no zone is UTC, which is the zone that such programs are run in."""
    if found := _EPOCH.search(text):
        return float(found[1])
    with suppress(ValueError, ZoneInfoNotFoundError):
        if found := _AFTER.search(text):
            units = {"d": DAY, "h": HOUR, "m": MINUTE, "s": 1}
            return now + sum(float(n) * units[unit] for n, unit in re.findall(r"([\d.]+) ?([dhms])", found[1].lower()))
        if found := _ON_THE_CLOCK.search(text):
            zone = ZoneInfo(found["zone"]) if found["zone"] else timezone.utc
            # The text drops the seconds, so the limit can last to the end of that minute.
            ends = (candidate.timestamp() + MINUTE for candidate in _candidates(found, zone, now))
            return next((end for end in ends if end > now), None)
        if found := _CYCLE_END.search(text):
            return datetime(int(found[3]), int(found[1]), int(found[2]), tzinfo=timezone.utc).timestamp()
    return None


def _candidates(found: re.Match[str], zone: tzinfo, now: float) -> Iterator[datetime]:
    """The instants that the words could mean, earliest first."""
    today = datetime.fromtimestamp(now, zone)
    hour = int(found["hour"]) % 12 + 12 * (found["half"].lower() == "p")
    at_time = today.replace(hour=hour, minute=int(found["minute"] or 0), second=0, microsecond=0)
    if not found["month"]:
        yield from (at_time, at_time + timedelta(days=1))
        return
    month = _MONTHS.index(found["month"].lower()) + 1
    year = int(found["year"] or today.year + (month < today.month))
    yield at_time.replace(year=year, month=month, day=int(found["day"]))
