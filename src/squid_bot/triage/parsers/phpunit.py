"""PHPUnit."""

import shlex

from squid_bot.triage.logs.output import Output
from squid_bot.triage.parsers.report import Problem, ToolReport, escaped, first_match, gist, nearest_before, up_to

_FRAME = r"(?!vendor/)(\S+\.php:\d+)$"


def parse(output: Output) -> ToolReport:
    lists = [(n, found[1]) for n, found in output.grep("There w", r"There (?:was|were) \d+ (\w+)")]
    problems = []
    for number, found in output.grep("::", r"\d+\) (([\w\\]+::\w+).*)"):
        if (nearest_before(lists, number) or "").startswith(("failure", "error")):
            lines = output.below(number, r"\d+\) |FAILURES!|ERRORS!|--$")
            frame = first_match(_FRAME, lines)
            message = gist(up_to(r"\S+\.php:\d+$", lines), 6)
            problems.append(Problem(number, message, frame[1] if frame else None, found[1], (found[2],), lines))
    return ToolReport(problems, _repro)


def _repro(tests: list[tuple[str, ...]]) -> str:
    return shlex.join(["vendor/bin/phpunit", "--filter", f"/^({'|'.join(escaped(test) for (test,) in tests)})\\b/"])
