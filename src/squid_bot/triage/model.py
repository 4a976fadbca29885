"""A digest: what failed on one head, why, and how to see it fail again. As text, it suits a terminal or a brief."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.redaction import for_strangers, redact
from squid_bot.text import one_line, printable

TriageClass = Literal["real", "infra", "flake", "main", "dirty"]
MERGE_CHECK = "merge"  # stands for a conflict
CAUSE_UNKNOWN = "it does not say why it failed"  # begins the reason of a failure that may or may not be main's

MAX_BYTES = 4000  # for one check
SHOWN_TESTS = 10
_HEADING_BYTES = 40
_REPRO_BYTES = 1600

# What differs between two runs of the same failure. Small numbers stay: `1 != 2` is not `1 != 3`.
_INCIDENTAL = re.compile(
    r"0x[0-9a-fA-F]+|\b[0-9a-f][0-9a-f-]{11,63}\b|\b\d{5,20}\b|\b\d{1,9}(?:\.\d{1,9})? ?(?:[mµn]?s|sec(?:ond)?s?)\b"
    r"|\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d(?:[.,]\d+)?|/tmp/\S+|(?<=[A-Za-z]):\d+(?::\d+)?|\(\d+,\d+\)|:\[\d+,\d+\]|line \d+"
)


class Failure(Struct, frozen=True):
    check: str
    conclusion: str | None
    triage: TriageClass
    reason: str
    url: str | None = None
    run_id: int | None = None
    job_id: int | None = None
    tests: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    repro: str | None = None
    needs_owner: bool = False  # infra that no rerun can cure: a billing block, or a run that awaits approval
    more_tests: int = 0  # failed tests beyond those in `tests`
    repro_omits: int = 0  # failed tests that `repro` has no room for
    step: str | None = None  # the name of the step that failed, when the forge knows it


class Digest(Struct, frozen=True):
    number: int | None
    head_sha: str | None
    failed: tuple[Failure, ...]


def render(digest: Digest) -> str:
    heading = [f"#{digest.number} HEAD {(digest.head_sha or '')[:8]}"] if digest.number else []
    body = [line for failure in digest.failed for line in _lines(failure)] or ["  nothing failed"]
    return "\n".join([*heading, *body])


def render_for_posting(digest: Digest) -> str:
    """Without the paths of logs on this box, which a reader on the forge could not open."""
    failed = tuple(replace(it, url=None) if (it.url or "").startswith("/") else it for it in digest.failed)
    return for_strangers(render(replace(digest, failed=failed)))


def _lines(failure: Failure) -> list[str]:
    """The errors get whatever room the rest leaves."""
    top = [
        f"  check: {_field(failure.check, 150)} ({_field(str(failure.conclusion), 30)})",
        *([f"  step: {_field(failure.step, 100)}"] if failure.step else []),
        f"  triage: {failure.triage} ({_field(failure.reason, 250)})",
    ]
    bottom = [*_repro(failure), *([f"  full log: {_field(failure.url, 250)}"] if failure.url else [])]
    room = MAX_BYTES - _HEADING_BYTES - _size([*top, *bottom])
    tests = _section("failed tests", _tests(failure, room * 2 // 3))
    return [*top, *tests, *_section("error", _errors(failure.errors, room - _size(tests))), *bottom]


def _tests(failure: Failure, room: int) -> list[str]:
    shown = failure.tests[:SHOWN_TESTS]
    more = len(failure.tests) + failure.more_tests - len(shown)
    names = [_field(test, 400) for test in shown]
    if _size(names) + 4 * len(names) + 50 > room:
        names = [clipped(name, (room - 50) // len(names) - 5) for name in names]
    return names + ([f"and {more} more"] if more > 0 else [])


def _errors(errors: Sequence[str], room: int) -> list[str]:
    """Each error's first line comes before any error's details."""
    entries = [safe(error).split("\n") for error in errors]
    kept: list[list[str]] = [[] for _ in entries]
    room -= _size(["  error:", "    …"])
    for depth in range(max(map(len, entries), default=0)):
        for lines, shown in zip(entries, kept, strict=True):
            if depth < len(lines) and len(shown) == depth:
                line = ("  " if depth else "") + clipped(lines[depth], 500 if any(kept) else min(500, room - 5))
                if (cost := _size([line]) + 4) <= room:
                    shown.append(line)
                    room -= cost
    whole = all(len(shown) == len(lines) for lines, shown in zip(entries, kept, strict=True))
    return [line for shown in kept for line in shown] + ([] if whole else ["…"])


def _repro(failure: Failure) -> list[str]:
    title = f"local repro (leaves out {failure.repro_omits} of the tests)" if failure.repro_omits else "local repro"
    lines = _section(title, safe(failure.repro or "").splitlines())
    return lines if _size(lines) <= _REPRO_BYTES else ["  local repro: too long to show; see --json"]


def _section(title: str, entries: list[str]) -> list[str]:
    return [f"  {title}:", *(f"    {entry}" for entry in entries)] if entries else []


def _field(text: str, limit: int) -> str:
    return clipped(one_line(safe(text)), limit)


def _size(lines: Sequence[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)


def shape(message: str) -> str:
    """The message without its line numbers, times, addresses and ids."""
    return " ".join(_INCIDENTAL.sub("#", message).split())


def safe(text: str) -> str:
    """Escapes go first, or one in the middle of a token would hide it."""
    return redact(printable(text))


def clipped(text: str, limit: int) -> str:
    """At most `limit` bytes. The middle goes, since a long error often ends with its cause."""
    data = text.encode()
    if len(data) <= limit:
        return text
    tail = (limit - 5) // 3
    return f"{data[: limit - 5 - tail].decode(errors='ignore')} … {data[len(data) - tail :].decode(errors='ignore')}"
