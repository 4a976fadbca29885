"""Jest."""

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
    nearest_before,
    up_to,
)

SEPARATOR = " › "  # noqa: RUF001
_WHOLE_FILE = "Test suite failed to run"
_FILE = r" ?FAIL +(?:[^\s/]+ +(?=\S+/))?(.+?\.[cm]?[jt]sx?)(?: \(.*\))?$"
_TEST = r" {1,2}● (?!Console$|Validation |Deprecation |Cannot log after|process\.exit)(.+)"
_END = r" {0,2}● | ?(?:FAIL|PASS) |Test Suites: |Summary of all failing"


def parse(output: Output) -> ToolReport:
    files = [(number, found[1]) for number, found in output.grep("FAIL", _FILE)]
    problems = []
    for number, found in output.grep("●", _TEST):
        lines = output.below(number, _END)
        place = javascript_place(lines)
        file = nearest_before(files, number) or (place or "").rpartition(":")[0]
        name = "" if found[1] == _WHOLE_FILE else found[1]
        message = gist(up_to(r"\s*(?:(?:> *)?\d+ \||at .*:\d+)", lines), 6) or gist(lines)
        test = SEPARATOR.join(filter(None, [file, name]))
        selector = (file, name.replace(SEPARATOR, " ")) if file else ()
        problems.append(Problem(number, message, place, test or found[1], selector, lines))
    return ToolReport(problems, _repro)


def _repro(tests: list[tuple[str, ...]]) -> str:
    return every(
        ["npx", "jest", "--runTestsByPath", as_argument(file), *(["-t", any_of(names)] if all(names) else [])]
        for file, names in grouped(tests).items()
    )
