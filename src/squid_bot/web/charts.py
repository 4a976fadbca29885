"""The dashboard's figures and panels, from the metrics that `squid-bot report` also keeps."""

import threading
from base64 import b64encode
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from squid_bot.api.operator import Operator
from squid_bot.report.figures import Span
from squid_bot.report.model import date_of, days_ending
from squid_bot.report.reporter import Reporter, Request
from squid_bot.report.summaries import Headline, fleet_headlines, forge_headlines

MOST_REQUESTS = 150  # so that a look at the charts leaves the fleet its quota. The next look goes on
_MEASURING = defaultdict[Path, threading.Lock](threading.Lock)


@dataclass(frozen=True)
class Charts:
    headlines: list[Headline]
    pictures: dict[str, str]  # by title. They are data: addresses, as an <img> cannot send the token
    notes: list[str]
    drawn_at: float


def draw(operator: Operator, days: int) -> Charts:
    from squid_bot.report.dashboard import draw_each, notes_on  # matplotlib is slow to import

    now, request = operator.clock.now(), Request(operator.name, operator.paths.root / "report", days)
    with _MEASURING[request.out]:
        metrics, _ = Reporter(request, operator.past.on_the_forge(MOST_REQUESTS), operator.past, now).measure()
    span = Span(metrics, days_ending(date_of(now), days))
    pictures = {title: f"data:image/svg+xml;base64,{b64encode(svg).decode()}" for title, svg in draw_each(span).items()}
    return Charts([*forge_headlines(span), *fleet_headlines(span)], pictures, notes_on(span), now)
