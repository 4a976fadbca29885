"""One result of an examination by `doctor`."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    subject: str
    status: Literal["ok", "warning", "fault"]
    detail: str
    fix: str = ""
