"""How a run of an agent ended, whichever program it was."""

from typing import Literal

from msgspec import Struct

# `done` only says that it ran to its end. Whether it did anything is judged by the diff.
OutcomeKind = Literal[
    "done",
    "usage_limit",
    "logged_out",
    "offline",
    "overloaded",
    "over_budget",
    "timed_out",
    "killed",
    "failed",
    "refused",
    "interrupted",  # by the owner, to steer it or to take it over
]
# These are about the agent's service or account, so the issue is not to blame.
SERVICE_TROUBLE = ("usage_limit", "logged_out", "offline", "overloaded")


class Cost(Struct, frozen=True):
    usd: float
    tokens: int = 0
    estimated: bool = False  # from tokens and configured prices
    cumulative: bool = False  # includes the session's earlier runs

    def beyond(self, session_usd: float) -> float:
        """This run's part, given what the session had cost before it."""
        return self.usd - session_usd if self.cumulative and self.usd >= session_usd else self.usd


class Window(Struct, frozen=True):
    """How much of a subscription's allowance is used."""

    share: float
    resets_at: float


class Outcome(Struct, frozen=True):
    kind: OutcomeKind
    detail: str = ""
    message: str = ""  # the agent's last words
    resets_at: float | None = None  # of a usage limit
    cost: Cost | None = None
    session: str | None = None  # the id to resume
    had_no_reply: bool = False  # its events show that its model never answered
    windows: tuple[Window, ...] = ()
    may_have_crashed: bool = False  # it did if it has also emptied a file
    spoiled: bool = False  # its files are half of something, so the next run must not build on them
    refused_writes: tuple[str, ...] = ()  # files that its own program would not let it change
    hint: str = ""  # what the sandbox withheld that it complained of
