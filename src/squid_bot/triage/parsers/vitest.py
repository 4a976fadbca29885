"""Vitest."""

from squid_bot.triage.logs.output import Output
from squid_bot.triage.parsers.report import (
    Problem,
    ToolReport,
    any_of,
    as_argument,
    every,
    gist,
    grouped,
    javascript_place,
    up_to,
)

_FAILED = r" ?FAIL +(?:\|[^|]+\| +|[^\s/]+  +)?([^>\[]+?\.[cm]?[jt]sx?|\S+\.[cm]?[jt]sx?)(?: > (.+)| \[ .+ \])$"
_TRACE = r"\s*❯ |\s*\d+\| "  # noqa: RUF001


def parse(output: Output) -> ToolReport:
    problems: list[Problem] = []
    lines: list[str] = []
    for number, found in reversed(list(output.grep("FAIL", _FAILED))):
        if not problems or problems[-1].line != number + 1:  # tests listed together share the error below them
            lines = output.below(number, rf"⎯{{3}}|{_FAILED}")
        file, name = found[1], found[2] or ""
        test, selector = f"{file} > {name}" if name else file, (file, name.replace(" > ", " "))
        problems.append(Problem(number, gist(up_to(_TRACE, lines), 5), javascript_place(lines), test, selector, lines))
    problems.reverse()
    for number, _ in output.grep("⎯ Un", r"⎯+ (?:Unhandled (?:Rejection|Error)|Uncaught Exception) ⎯"):
        lines = output.below(number, "⎯{3}")
        problems.append(Problem(number, gist(up_to(_TRACE, lines), 2), javascript_place(lines)))
    folder = next((found[1] for _, found in output.grep("RUN", r" ?RUN +v[\w.-]+ (.+)")), None)
    return ToolReport(problems, _repro, folder)


def _repro(tests: list[tuple[str, ...]]) -> str:
    # Before version 3, a test's full name starts with a space.
    return every(
        ["npx", "vitest", "run", as_argument(file), *(["-t", f"^ ?{any_of(names)[1:]}"] if all(names) else [])]
        for file, names in grouped(tests).items()
    )
