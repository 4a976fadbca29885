"""Which of a pull request's paths need the owner's approval."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase


def protected_among(paths: Iterable[str], patterns: Sequence[str]) -> tuple[str, ...]:
    return tuple(path for path in paths if any(_matches(path.casefold(), pattern.casefold()) for pattern in patterns))


def _matches(path: str, pattern: str) -> bool:
    """At any depth, and a folder's name covers what is in it, or a link in its place."""
    stem = pattern.removesuffix("/*").strip("/")
    return any(fnmatchcase(f"/{path}", form) for form in (f"*/{stem}", f"*/{stem}/*"))
