"""Reports count in UTC days, so that the box and the action agree."""

from datetime import date, datetime, timedelta, timezone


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
