"""The bridge's vocabulary: two sides, and a version of a file on one of them."""

import hashlib
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from msgspec import Struct

T = TypeVar("T")
Side = Literal["upstream", "local"]
Kind = Literal["file", "executable", "symlink"]

SIDES: tuple[Side, Side] = ("upstream", "local")
OTHER: dict[Side, Side] = {"upstream": "local", "local": "upstream"}
WHERE: dict[Side, str] = {"upstream": "upstream", "local": "here"}
GIT_MODES: dict[Kind, str] = {"file": "100644", "executable": "100755", "symlink": "120000"}


@dataclass(frozen=True, order=True)
class Both(Generic[T]):
    """One value for each side. Pull and push are the same code, with the sides swapped."""

    upstream: T
    local: T

    def __getitem__(self, side: Side) -> T:
        return self.upstream if side == "upstream" else self.local

    @classmethod
    def of(cls, side: Side, value: T, other: T) -> "Both[T]":
        return cls(value, other) if side == "upstream" else cls(other, value)


class Version(Struct, frozen=True):
    """A file's content, or a symlink's target. A file that is not there is None."""

    content: bytes
    kind: Kind = "file"

    @property
    def is_text(self) -> bool:
        return self.kind != "symlink" and b"\0" not in self.content


def fingerprint(version: Version | None) -> str:
    return hashlib.sha256(version.content).hexdigest()[:16] if version else "absent"


def lines_of(version: Version | None) -> dict[str, bytes]:
    """The lines of a text that are not blank, each by a short fingerprint."""
    lines = map(bytes.strip, version.content.splitlines()) if version and version.is_text else ()
    return {hashlib.sha256(line).hexdigest()[:8]: line for line in lines if line}
