"""What a parser returns, and the helpers that most of them need."""

import re
import shlex
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Problem(NamedTuple):
    line: int  # where the output shows it
    message: str  # may span a few lines
    place: str | None = None  # file:line
    test: str | None = None
    selector: tuple[str, ...] = ()  # what the parser's `repro` needs to run this test
    context: Sequence[str] = ()  # all that the tool printed about it
    is_summary: bool = False  # a build tool's last word, whose cause may have been printed earlier


class ToolReport(NamedTuple):
    problems: list[Problem]
    repro: Callable[[list[tuple[str, ...]]], str] | None = None  # from selectors to a shell command
    folder: str | None = None  # where that command runs, if the tool said so


def gist(lines: Iterable[str], limit: int = 4) -> str:
    """The first few lines that say something."""
    return "\n".join([line.strip() for line in lines if re.search(r"\w", line)][:limit])


def first_match(pattern: str, lines: Iterable[str]) -> re.Match[str] | None:
    return next(filter(None, map(re.compile(pattern).match, lines)), None)


def up_to(pattern: str, lines: Sequence[str]) -> Sequence[str]:
    stops = re.compile(pattern).match
    return lines[: next((offset for offset, line in enumerate(lines) if stops(line)), len(lines))]


def nearest_before(marks: Sequence[tuple[int, T]], number: int) -> T | None:
    """Of marks in the order of their lines."""
    position = bisect_right(marks, number, key=lambda mark: mark[0])
    return marks[position - 1][1] if position else None


def nearest_after(marks: Sequence[tuple[int, T]], number: int) -> T | None:
    position = bisect_right(marks, number, key=lambda mark: mark[0])
    return marks[position][1] if position < len(marks) else None


def grouped(selectors: Iterable[tuple[str, ...]]) -> dict[str, list[str]]:
    """From (file, name) pairs to the names in each file."""
    groups: dict[str, list[str]] = {}
    for group, name in selectors:
        groups.setdefault(group, []).append(name)
    return groups


def escaped(name: str) -> str:
    """For any tool's regular expressions. `re.escape` also escapes spaces, which some of them refuse."""
    return re.sub(r"[\\^$.*+?()\[\]{}|]", r"\\\g<0>", name)


def any_of(names: Iterable[str]) -> str:
    return f"^({'|'.join(map(escaped, dict.fromkeys(names)))})$"


def with_slashes(path: str) -> str:
    """A path from a Windows runner, for the shell that runs the repro."""
    return path.replace("\\", "/")


def as_argument(path: str) -> str:
    """A path that no program can take for an option."""
    return f"./{path}" if path.startswith("-") else path


def every(commands: Iterable[Sequence[str]]) -> str:
    """One shell command that runs them all, and fails if any does."""
    lines = list(map(shlex.join, commands))
    return lines[0] if len(lines) == 1 else f"(s=0; {' '.join(f'{line} || s=1;' for line in lines)} exit $s)"
