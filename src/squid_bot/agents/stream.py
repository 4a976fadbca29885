"""What the adapters of model agents share: a command with overrides, and a stream of JSON events."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from squid_bot.agents.agent import Agent, Ended, Invocation, cut_short, tail
from squid_bot.agents.outcome import Cost, Outcome, OutcomeKind, Window
from squid_bot.agents.resets import reset_instant
from squid_bot.config.schema import Command
from squid_bot.text import one_line, parsed_json

Event = dict[str, Any]
_SESSION_ID = re.compile(r"\w[\w.-]{0,127}")
# In order. Only a final error is matched against these, never what the agent said or did.
_ERROR_WORDS: tuple[tuple[OutcomeKind, str], ...] = (
    ("overloaded", r"retry (in|after) \d+(\.\d+)?m?s|per min"),
    ("usage_limit", r"hit your .{0,20}limit|usage limit|out of extra usage|exhausted your"),
    ("over_budget", r"maximum budget|max(imum)? (session |number of )?turns"),
    ("logged_out", r"\b401\b|unauthori[sz]ed|authenticat|api[ _]key|not logged in|sign(ing)? in again|access token"),
    ("logged_out", r"missing environment variable|credit balance|billing|no longer supported"),
    ("offline", r"connection (failed|refused|error)|fetch failed|E(CONNREFUSED|CONNRESET|NOTFOUND|AI_AGAIN|TIMEDOUT)"),
    ("offline", r"waiting for network|unable to connect|stream disconnected|request timed out"),
    ("overloaded", r"\b(429|50[023]|529)\b|overloaded|capacity|high demand|resource has been exhausted"),
)


@dataclass
class StreamState:
    """What the events have said so far."""

    finished: bool = False  # the final event came
    error: str | None = None
    error_kind: OutcomeKind | None = None  # where the program names it, rather than leaving it to the words
    message: str = ""
    session: str | None = None
    resets_at: float | None = None
    cost: Cost | None = None
    windows: tuple[Window, ...] = ()
    replies: dict[str, Cost] = field(default_factory=dict)  # for an estimate, when the final event never comes


class StreamAgent(Agent):
    is_model = True
    default_program: ClassVar[str]

    @abstractmethod
    def arguments(self, invocation: Invocation, extra: list[str]) -> list[str]:
        """`extra` holds the model and the owner's own arguments."""

    @abstractmethod
    def take(self, event: Event, seen: StreamState) -> None: ...

    @abstractmethod
    def describe(self, event: Event) -> Iterable[str]:
        """Nothing for an event that a person need not see."""

    @property
    def program(self) -> str:
        return str(Path(self.settings.program).expanduser()) if self.settings.program else self.default_program

    def command(self, invocation: Invocation) -> Command:
        model = ["--model", self.settings.model] if self.settings.model else []
        return self.settings.command or (self.program, *self.arguments(invocation, [*model, *self.settings.args]))

    def outcome(self, ended: Ended) -> Outcome:
        seen = self._read(ended.output)
        kind, detail = self._verdict(seen, ended)
        resets_at = (seen.resets_at or reset_instant(detail, ended.at)) if kind == "usage_limit" else None
        replies = seen.replies.values()
        estimate = Cost(sum(c.usd for c in replies), sum(c.tokens for c in replies), True) if replies else None
        session = seen.session if _SESSION_ID.fullmatch(str(seen.session or "")) else None
        return Outcome(
            kind, one_line(detail, 300), seen.message, resets_at, seen.cost or estimate, session, seen.windows
        )

    def _read(self, output: Path) -> StreamState:
        seen = StreamState()
        with output.open("rb") as lines:
            for event in filter(None, map(_parse, lines)):
                try:
                    self.take(event, seen)
                except (KeyError, TypeError, ValueError, AttributeError):
                    continue  # formats drift between releases; without its final event a run is unfinished anyway
        return seen

    def _verdict(self, seen: StreamState, ended: Ended) -> tuple[OutcomeKind, str]:
        if seen.error is not None:
            return seen.error_kind or classify(seen.error), seen.error
        if seen.finished or (self.settings.command and ended.exit_code == 0):
            return "done", "it finished"
        if cut := cut_short(ended.exit_code):
            return cut.kind, cut.detail
        complaint = " ".join(tail(ended.errors).splitlines()[-4:])
        return classify(complaint), complaint or f"it exited {ended.exit_code} without a result"

    def readable(self, line: str) -> Iterator[str]:
        if (event := _parse(line)) is None:
            yield line
            return
        try:
            yield from (text for described in self.describe(event) for text in described.splitlines())
        except (KeyError, TypeError, AttributeError):
            yield one_line(line, 200)

    def priced(self, fresh: int, cached: int, output: int, cumulative: bool = False) -> Cost:
        prices = self.settings.prices
        usd = (fresh * prices.input + cached * prices.cached_input + output * prices.output) / 1e6
        return Cost(usd, fresh + cached + output, estimated=True, cumulative=cumulative)


def classify(error: str) -> OutcomeKind:
    return next((kind for kind, words in _ERROR_WORDS if re.search(words, error[:2000], re.IGNORECASE)), "failed")


def tool_line(name: str, arguments: Event) -> str:
    subject = next((arguments[key] for key in ("command", "file_path", "path", "pattern") if key in arguments), "")
    return one_line(f"→ {name} {subject}", 200)


def _parse(line: str | bytes) -> Event | None:
    try:
        event = parsed_json(line)
    except ValueError:
        return None
    return event if isinstance(event, dict) else None
