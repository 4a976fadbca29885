"""The morning digest: the recap of what happened since the last one, then each figure with its change."""

import math
from contextlib import suppress
from datetime import datetime, timedelta

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from squid_bot.api.operator import Operator
from squid_bot.api.recap import in_words
from squid_bot.api.views import Recap
from squid_bot.clock import DAY, duration
from squid_bot.config.comms import Comms
from squid_bot.config.schema import Command
from squid_bot.errors import Refused
from squid_bot.phone.letters import Letter, LetterQueue
from squid_bot.phone.ntfy import MESSAGE_BYTES
from squid_bot.phone.programs import output_of
from squid_bot.redaction import redact
from squid_bot.text import counted, listing, one_line

MOST_OF_EACH = 40
LATENESS_BYTES = 50  # for the words that a late message gets in front


class Figure(Struct, frozen=True):
    name: str
    value: float | None  # None if it could not be read
    change: float | None  # since the last digest that had it
    detail: str = ""


class DailyRecap(Struct, frozen=True):
    since: float
    until: float
    figures: list[Figure]
    counters: list[Figure]
    recap: Recap

    def text(self) -> str:
        return _text(self.recap, in_words(self.recap), self._ending(with_details=True))

    def message(self) -> str:
        whole = in_one_message(self.recap, self._ending(with_details=True))
        return whole if _fits(whole) else in_one_message(self.recap, self._ending(with_details=False))

    def _ending(self, with_details: bool) -> str:
        figures = (it if with_details else replace(it, detail="") for it in (*self.figures, *self.counters))
        return "\n".join([f"In the last {duration(self.until - self.since)}:", *map(_line, figures)])


def title_of(recap: Recap, repository: str) -> str:
    return f"{recap.headline} ({repository})"


def in_one_message(recap: Recap, ending: str) -> str:
    """The lists are cut until it fits, as the server would otherwise cut its end."""
    for most_of_each in range(MOST_OF_EACH, 0, -1):
        if _fits(text := _text(recap, in_words(recap, most_of_each), ending)):
            return text
    return _text(recap, [(f"{heading}: {len(lines)}", []) for heading, lines in in_words(recap)], ending)


def _text(recap: Recap, sections: list[tuple[str, list[str]]], ending: str) -> str:
    paragraphs = ("\n".join([heading, *(f"• {line}" for line in lines)]) for heading, lines in sections)
    return "\n\n".join([recap.headline, *paragraphs, ending])


def _fits(text: str) -> bool:
    """As it will be sent: masked, and with JSON's escapes."""
    return len(msgspec.json.encode(redact(text))) <= MESSAGE_BYTES - LATENESS_BYTES


class _Last(Struct, frozen=True):
    first_seen_at: float | None = None  # so that a first start at noon sends no morning digest
    sent_at: float | None = None
    figures: dict[str, float] = field(default_factory=dict)
    counters: dict[str, float] = field(default_factory=dict)


class Recaps:
    def __init__(self, operator: Operator, outbox: LetterQueue, skips_quiet_days: bool = False) -> None:
        self._skips_quiet_days = skips_quiet_days
        self._operator = operator
        self._outbox = outbox
        self._last = operator.notebook.cell("last-digest", _Last)

    def send_if_due(self) -> None:
        """A morning that the machine slept through is made up for, once."""
        last, now = self._last.get(), self._operator.clock.now()
        start = last.sent_at or last.first_seen_at
        if start is None:
            self._last.put(_Last(first_seen_at=now))
        elif self._operator.config.comms.digest_at != "off" and start < _latest_morning(
            self._operator.config.comms, now
        ):
            digest = self.compose()
            is_quiet = not (in_words(digest.recap) or digest.recap.bill.runs or digest.counters)
            self.send(digest, silently=is_quiet and self._skips_quiet_days)

    def send(self, digest: DailyRecap, silently: bool = False) -> None:
        with self._operator.notebook.transaction():
            last = self._last.get()
            figures, counters = _values(digest.figures), {**last.counters, **_values(digest.counters)}
            self._last.put(_Last(last.first_seen_at, digest.until, figures, counters))
            if not silently:
                self._outbox.post(Letter("digest", title_of(digest.recap, self._operator.name), digest.message()))

    def compose(self) -> DailyRecap:
        last, now = self._last.get(), self._operator.clock.now()
        since = last.sent_at or now - DAY
        figures = [_figure(*row, last.figures) for row in self._rows(since, now)]
        counters = [
            _figure(name, *self._count(command), last.counters)
            for name, command in self._operator.config.comms.counters.items()
        ]
        return DailyRecap(since, now, figures, counters, self._operator.recap(since))

    def _rows(self, since: float, until: float) -> list[tuple[str, float, str]]:
        card, questions = self._operator.past.scorecard(since, until), self._operator.inbox.open()
        unknown = f"{counted(card.runs_of_unknown_cost, 'run')} of unknown cost" if card.runs_of_unknown_cost else ""
        estimated = "estimated" if card.spend_is_estimated else ""
        levels = {level: card.levels[level] for level in ("full", "targeted", "lint") if level in card.levels}
        return [
            ("Merges", card.merges, listing(f"{n} {verdict}" for verdict, n in card.verdicts.items())),
            ("Spend in USD", card.spend_usd, listing(filter(None, [estimated, unknown]))),
            ("Runs", card.runs, listing(f"{n} {outcome.replace('_', ' ')}" for outcome, n in card.outcomes.items())),
            (
                "Runs whose agent claims to have checked",
                sum(levels.values()),
                listing(f"{n} {level}" for level, n in levels.items()),
            ),
            ("Open questions", len(questions), listing((one_line(f"{q.id}. {q.question}", 80) for q in questions), 3)),
            (
                "Idle worker-hours",
                round(sum(card.idle_hours.values()), 1),
                listing(f"{hours:.1f} {cause.replace('-', ' ')}" for cause, hours in card.idle_hours.items()),
            ),
        ]

    def _count(self, command: Command) -> tuple[float | None, str]:
        """The number on the last line that it prints, or why there is none."""
        try:
            line = output_of(command, self._operator.folder).strip().rpartition("\n")[2]
        except Refused as failure:
            return None, str(failure)
        with suppress(ValueError):
            if math.isfinite(value := float(line)):
                return value, ""
        return None, f"it printed {one_line(line, 40)!r}, not a number"


def _latest_morning(settings: Comms, now: float) -> float:
    hour, minute = map(int, settings.digest_at.split(":"))
    today = datetime.fromtimestamp(now, settings.zone()).replace(
        hour=hour, minute=minute, second=0, microsecond=0, fold=0
    )
    return (today if today.timestamp() <= now else today - timedelta(days=1)).timestamp()


def _figure(name: str, value: float | None, detail: str, before: dict[str, float]) -> Figure:
    return Figure(name, value, value - before[name] if value is not None and name in before else None, detail)


def _values(figures: list[Figure]) -> dict[str, float]:
    return {figure.name: figure.value for figure in figures if figure.value is not None}


def _line(figure: Figure) -> str:
    value = "unknown" if figure.value is None else _number(figure.value)
    change = "" if figure.change is None else f" ({_number(figure.change, '+')})"
    return f"{figure.name}: {value}{change}" + (f"; {figure.detail}" if figure.detail else "")


def _number(value: float, sign: str = "") -> str:
    """Two decimals at most, unless that would show a small number as nothing."""
    return f"{value:{sign}.2g}" if 0 < abs(value) < 0.01 else f"{value:{sign},.2f}".rstrip("0").rstrip(".")
