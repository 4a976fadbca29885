"""What has happened on a forge, for reports. Apart from `Forge`, because it only reads and its requests are counted."""

from collections.abc import Iterator
from typing import Protocol

from msgspec import Struct

from squid_bot.errors import ServiceError
from squid_bot.forge.model import Check


class OverBudget(ServiceError):
    """This reader has made as many requests as it was allowed."""


class MergedPull(Struct, frozen=True):
    number: int
    title: str
    branch: str
    head: str
    merged_at: float
    updated_at: float  # never before `merged_at`
    author: str = ""
    by_bot: bool = False
    fork: bool = False


class PastRun(Struct, frozen=True):
    """A workflow run, as of its latest attempt."""

    id: int
    workflow: str
    attempt: int
    conclusion: str | None  # in the forge's own words; None until it has finished
    created_at: float
    started_at: float  # of that attempt
    ended_at: float


class Overview(Struct, frozen=True):
    default_branch: str | None
    open_prs: int


class History(Protocol):
    @property
    def requests(self) -> int | None:
        """How many have been made. None where reading costs nothing."""

    def overview(self) -> Overview: ...

    def merged(self, since: float = 0) -> Iterator[MergedPull]:
        """Those merged at `since` or later, read as they are needed, the most recently updated first.

        One that is updated while the list is being read may come last.
        """

    def runs(self, since: float, until: float) -> list[PastRun]:
        """Every run created from `since` up to but not at `until`."""

    def jobs(self, run_id: int) -> list[Check]:
        """Each execution in each attempt, once."""


def last_merged(history: History, count: int) -> list[MergedPull]:
    """The newest first."""
    newest: list[MergedPull] = []
    for pull in history.merged():
        if len(newest) == count and all(pull.updated_at < kept.merged_at for kept in newest):
            break
        newest = sorted([*newest, pull], key=lambda it: (it.merged_at, it.number), reverse=True)[:count]
    return newest
