"""A digest as text, for a terminal, a comment or a brief."""

from collections.abc import Sequence

from msgspec.structs import replace

from squid_bot.redaction import for_strangers
from squid_bot.text import one_line
from squid_bot.triage.model import Digest, Failure
from squid_bot.triage.wording import clipped, safe

MAX_BYTES = 4000  # for one check
SHOWN_TESTS = 10
_HEADING_BYTES = 40
_REPRO_BYTES = 1600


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
    return names + [f"and {more} more"] * (more > 0)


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
    return [line for shown in kept for line in shown] + ["…"] * (not whole)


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
