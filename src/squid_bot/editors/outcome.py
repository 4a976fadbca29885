"""How a run of an editor ended, whichever program it was."""

from typing import Literal

from msgspec import Struct

# `done` only says that it ran to its end. Whether it did anything is judged by the diff.
OutcomeKind = Literal["done", "failed", "timed_out", "killed"]


class Outcome(Struct, frozen=True):
    kind: OutcomeKind
    detail: str = ""
