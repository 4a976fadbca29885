"""What has merged, what is being taken back, and what agents have proposed. These stay for good."""

from typing import Literal

from msgspec import Struct


class Merge(Struct, frozen=True):
    pr: int
    issue: int | None  # None for a person's pull request, which is recorded only if it is undone
    title: str
    commit: str  # on main
    at: float
    head: str = ""
    onto: str | None = None  # main before it, where the forge says
    doubt: str = ""  # of its reviewer
    undone_at: float | None = None
    undone_how: str = ""  # such as "by PR #9"
    undone_because: str = ""


class Undo(Struct, frozen=True):
    """The owner's wish to take merges back. An issue of its own carries it through checks and screening."""

    issue: int
    prs: tuple[int, ...]  # the newest merge first
    reopens: int | None
    reason: str = ""


class Proposal(Struct, frozen=True):
    """Something else that an agent noticed. Nothing comes of it unless the owner says so."""

    id: int
    text: str
    noticed_on: int  # an issue
    at: float
    state: Literal["open", "accepted", "declined"] = "open"
    issue: int | None = None  # that was made of it
