"""What the adapters of model agents share: a command with overrides, and a stream of JSON events."""

import os
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from msgspec.structs import replace

from squid_bot.agents.agent import NOT_RUN, Agent, Capping, Ended, Invocation, Meter, cut_short
from squid_bot.agents.clouds import Cloud, access_to, switched_on
from squid_bot.agents.outcome import SERVICE_TROUBLE, Cost, Outcome, OutcomeKind, Window
from squid_bot.agents.resets import reset_instant
from squid_bot.config.schema import Command
from squid_bot.files import tail
from squid_bot.jobs.logs import new_lines
from squid_bot.jobs.sandbox.policy import Access
from squid_bot.text import one_line, parsed_json

Event = dict[str, Any]
_SESSION_ID = re.compile(r"\w[\w.-]{0,127}")
# In order. Only a final error is matched against these, never what the agent said or did.
_ERROR_WORDS: tuple[tuple[OutcomeKind, str], ...] = (
    ("overloaded", r"retry (in|after) \d+(\.\d+)?m?s|per min"),
    ("usage_limit", r"hit your .{0,20}limit|usage limit|out of extra usage|exhausted your"),
    (
        "logged_out",
        r"out of credits|spend(ing)? (cap|limit)|plan, upgrade|insufficient.(quota|credits|balance)|\b402\b",
    ),
    ("over_budget", r"maximum budget|max(imum)? (session |number of )?turns"),
    ("logged_out", r"\b401\b|unauthori[sz]ed|authenticat|api[ _]key|not logged in|sign(ing)? in again|access token"),
    ("logged_out", r"missing environment variable|credit balance|billing|no longer supported"),
    ("logged_out", r"load .{0,20}credentials|security token|sso session|invalid_grant"),
    ("offline", r"connection (failed|refused|error)|fetch failed|E(CONNREFUSED|CONNRESET|NOTFOUND|AI_AGAIN|TIMEDOUT)"),
    ("offline", r"waiting for network|unable to connect|stream disconnected|request timed out"),
    (
        "overloaded",
        r"\b(408|429|50[0234]|52\d)\b|gateway time|overloaded|capacity|high demand|resource has been exhausted",
    ),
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
    has_replied: bool = False
    refused_writes: tuple[str, ...] = ()

    @property
    def spent(self) -> Cost | None:
        replies = self.replies.values()
        estimate = Cost(sum(it.usd for it in replies), sum(it.tokens for it in replies), True) if replies else None
        return self.cost or estimate


class StreamAgent(Agent):
    is_model = True
    default_program: str
    cloud_switches: ClassVar[Mapping[str, Cloud]] = {}  # the variable by which its users choose each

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

    @property
    def capping(self) -> Capping:
        return "on an estimate"

    def usage_logs(self, find_own: Callable[[str], Path], session: str) -> Iterable[Path]:
        """Files of further events, for a program whose output shows no usage until the end."""
        return ()

    def take_logged(self, event: Event, logged: StreamState) -> None:
        """An event from one of those."""

    def settled_variables(self) -> Mapping[str, str]:
        """The owner's environment as the program will have it, with what its own settings add."""
        return os.environ

    def _clouds(self) -> list[Cloud]:
        return switched_on(self.cloud_switches, self.settled_variables())

    def passed_variables(self) -> tuple[str, ...]:
        return (*super().passed_variables(), *(pattern for cloud in self._clouds() for pattern in cloud.variables))

    def credentials(self) -> Access:
        return access_to(self._clouds(), self.settled_variables())

    def flaw_in_login(self) -> str | None:
        lacking = [cloud.name for cloud in self._clouds() if not cloud.has_a_login(self.settled_variables())]
        return f"it is set to use {lacking[0]}, and no variable or file holds a login for that" if lacking else None

    def meter(self, output: Path, outbox: Path, find_own: Callable[[str], Path]) -> Meter:
        seen, logged, events = StreamState(), StreamState(), _NewEvents()
        logs: list[Path] = []

        def read() -> Cost | None:
            events.feed(output, lambda event: self.take(event, seen))
            if not logs and _SESSION_ID.fullmatch(str(seen.session or "")):
                logs.extend(self.usage_logs(find_own, str(seen.session)))
            for log in logs:
                events.feed(log, lambda event: self.take_logged(event, logged))
            return seen.spent or (logged.spent and replace(logged.spent, cumulative=True))

        return read

    def command(self, invocation: Invocation) -> Command:
        model = ["--model", self.settings.model] if self.settings.model else []
        return self.settings.command or (self.program, *self.arguments(invocation, [*model, *self.settings.args]))

    def outcome(self, ended: Ended) -> Outcome:
        seen = StreamState()
        _NewEvents().feed(ended.output, lambda event: self.take(event, seen), is_complete=True)
        kind, detail = self._verdict(seen, ended)
        was_turned_away = kind in SERVICE_TROUBLE and not seen.has_replied
        never_began = ended.exit_code in NOT_RUN or (seen == StreamState() and not self.settings.command)
        return Outcome(
            kind=kind,
            detail=one_line(detail, 300),
            message=seen.message,
            resets_at=(seen.resets_at or reset_instant(detail, ended.at)) if kind == "usage_limit" else None,
            cost=seen.spent or (Cost(0) if was_turned_away or never_began else None),
            session=seen.session if _SESSION_ID.fullmatch(str(seen.session or "")) else None,
            had_no_reply=self._shows_its_replies(seen) and not (seen.has_replied or seen.spent),
            windows=seen.windows,
            refused_writes=seen.refused_writes,
        )

    def _shows_its_replies(self, seen: StreamState) -> bool:
        """A command of the owner's own may print no events at all."""
        return seen.session is not None or not self.settings.command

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


class _NewEvents:
    """Reads files of JSON lines as they grow."""

    def __init__(self) -> None:
        self._positions: dict[Path, int] = {}

    def feed(self, path: Path, take: Callable[[Event], None], is_complete: bool = False) -> None:
        with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            file.seek(self._positions.setdefault(path, 0))
            for line in new_lines(file, is_complete):
                # Formats drift between releases. Without its final event a run is unfinished anyway.
                with suppress(KeyError, TypeError, ValueError, AttributeError):
                    take(_parse(line) or {})
            self._positions[path] = file.tell()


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
